package catalog

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
)

func TestWheelTable(t *testing.T) {
	c := Builtin()
	if c.EncodeWheels() != wheelTable || strings.Contains(wheelTable, "://") {
		t.Error("the table is not what `make wheels` writes")
	}
	for _, project := range Projects() {
		has := slices.ContainsFunc(c.Builds(project.Component), func(b Build) bool {
			return strings.HasPrefix(b.Archive.Path, strings.ReplaceAll(project.Name, "-", "_")+"-")
		})
		if _, isKnown := nvidia.Lookup(project.Component); !isKnown || has == project.OffPyPI {
			t.Errorf("%+v: the table has it: %t", project, has)
		}
	}
	for _, name := range c.Names() {
		for _, b := range c.Builds(name) {
			isPlaced := b.CUDA >= 11 && nvidia.Named(name).InToolkit() == (len(b.Toolkits) > 0)
			if b.Kind == artifact.KindWheel && (!isPlaced || b.Archive.Size == 0 || b.Archive.Digest == artifact.Digest{}) {
				t.Errorf("incomplete: %+v", b)
			}
		}
	}
}

func TestAddWheels(t *testing.T) {
	toolkit, err := ReadToolkit("Version: 14.0.1.0\nRequires-Dist: nvidia-curand==10.5.0.1.*; extra == 'curand'\nRequires-Dist: nvidia-nvjitlink<15,>=14.0.2\n\nVersion: 1\n")
	if err != nil {
		t.Fatal(err)
	}
	const linux = "-py3-none-manylinux_2_28_x86_64.whl"
	for file, want := range map[string]string{
		"nvidia_curand-10.5.0.1" + linux:              "curand 10.5.0.1 14 [14.0.1]",
		"nvidia_nvjitlink-14.0.2" + linux:             "nvjitlink 14.0.2 14 [14.0.1]",
		"nvidia_cufft_cu12-11.2.1.3" + linux:          "cufft 11.2.1.3 12 [12.4.1]",
		"nvidia_cublas-13.4.9.9" + linux:              "cublas 13.4.9.9 13 [13.2]", // a patch is not numbered after its toolkit
		"nvidia_cuda_nvrtc-13.90.1" + linux:           "nvrtc 13.90.1 13 [13.90]",
		"nvidia_cufft_cu12-11.90.0.1" + linux:         "cufft 11.90.0.1 12 [12.9]",
		"tensorrt_cu13_libs-10.14.1.48.post1" + linux: "tensorrt 10.14.1.48 13 []",

		"nvidia_cublas_cu11-2022.4.8" + linux:                       "",
		"nvidia_cublas-0.0.1.dev5" + linux:                          "",
		"nvidia_nccl_cu12-2.90.0rc1" + linux:                        "",
		"nvidia_nvjitlink_cu11-11.8.1" + linux:                      "",
		"nvidia_nccl_cu12-2.90.1-py3-none-win_amd64.whl":            "",
		"nvidia_nccl_cu12-2.90.1-py3-none-musllinux_1_2_x86_64.whl": "",
		"nvidia_nccl_cu12-2.90.1-../x-none-linux_x86_64.whl":        "",
	} {
		var c Catalog
		c.AddWheels([]artifact.Archive{{Path: file}}, []Toolkit{toolkit})
		var got string
		for _, name := range c.Names() {
			for _, b := range c.Builds(name) {
				got += fmt.Sprint(b.Name, " ", b.Version, " ", b.CUDA, " ", b.Toolkits)
			}
		}
		if got != want {
			t.Errorf("%s gives %q, want %q", file, got, want)
		}
	}
}
