package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/version"
	"gpuenv/testdata/standin"
)

func TestTheLastBuildForEachCUDAIsKept(t *testing.T) {
	cudnn := func(file, release string, number int, depends string) record {
		return record{Name: "cudnn", File: file, Version: version.MustParse(release), BuildNumber: number, SHA256: artifact.Sum(nil), Depends: []string{"libgcc", depends}}
	}
	var got []string
	for _, r := range latestBuilds([]record{
		cudnn("older", "7.6.5.32", 0, "cudatoolkit 10.1|10.1.*"),
		cudnn("a", "7.6.5.32", 1, "cudatoolkit 10.1|10.1.*"),
		cudnn("b", "7.6.5.32", 1, "cudatoolkit 10.2.*"),
		cudnn("no toolkit", "7.6.5.32", 1, "cudatoolkit 9.0.*"),
		cudnn("c", "8.2.1.32", 0, "cudatoolkit 11.*"),
		cudnn("d", "8.4.1.50", 0, "cudatoolkit >=11.2,<12"),
		cudnn("NVIDIA has it", "8.9.7.29", 0, "cudatoolkit 11.*"),
	}, version.MustParseRange("<8.5")) {
		got = append(got, r.File+" "+r.cuda().String())
	}
	if want := "[a 10.1 b 10.2 c 11 d 11.2]"; fmt.Sprint(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestReleasesAreReadFromTheFiles(t *testing.T) {
	dir, toolkit := t.TempDir(), version.MustParse("11.0.3")
	standin.Files(t, "cusolver=10.6.0.245@11.0.3", "cupti=11.0.221@11.0.3").Write(t, dir)
	lib := filepath.Join(dir, "lib")
	if got, err := measure(lib, toolkit); err != nil || fmt.Sprint(got) != "[cupti=11.0.3 cusolver=10.6.0.245]" {
		t.Errorf("got %s, %v", got, err)
	}
	standin.Object{Soname: "libnvrtc.so.11.2"}.Write(t, filepath.Join(lib, "libnvrtc.so.11.0.221"))
	if _, err := measure(lib, toolkit); err == nil || !strings.Contains(err.Error(), "has the soname libnvrtc.so.11.2") {
		t.Errorf("a soname that the tables lack gives %v", err)
	}
}
