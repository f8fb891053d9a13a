package pyenv

import (
	"path/filepath"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

const fuzzSite = "lib/python3.11/site-packages/"

// wantInside checks what a redirect relies on: it moves the files that are claimed.
func wantInside(t *testing.T, env *Env, claims []Claim) {
	for _, claim := range claims {
		if !env.Holds(claim.Path) || claim.Path != filepath.Clean(claim.Path) {
			t.Errorf("%q is claimed, and is not a clean path in %s", claim.Path, env.Prefix)
		}
	}
}

func FuzzDistribution(f *testing.F) {
	f.Add("Name: Torch\nVersion: 2.5.1+cu124\nRequires-Dist: nvidia-cudnn-cu12==9.1.0.70\n\nText",
		"torch/lib/a.so.1,sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0\r\n\"a,b.so\",,\n../../../bin/x,,\n../../../../out.so,,\n")
	prefix := f.TempDir()
	env := &Env{Kind: Virtualenv, Prefix: prefix}
	f.Fuzz(func(t *testing.T, metadata, record string) {
		const info = "torch-2.5.1.dist-info"
		site := filepath.Join(prefix, fuzzSite)
		standin.Tree{"METADATA": standin.Text(metadata), "RECORD": standin.Text(record)}.Write(t, filepath.Join(site, info))
		d := env.distribution(site, info)
		if d.Version == "" || strings.Contains(d.String(), "\n") {
			t.Errorf("it is called %q", d)
		}
		all, _ := d.Record()
		wantInside(t, env, all)
		claimed := map[string]bool{}
		for _, claim := range all {
			claimed[claim.Path] = true
		}
		binaries, _ := d.Binaries()
		for _, claim := range binaries {
			if !claimed[claim.Path] {
				t.Errorf("only the quick reader finds %q", claim.Path)
			}
		}
	})
}

func FuzzCondaMeta(f *testing.F) {
	f.Add(`{"depends": ["libcublas >=12.4.5.8,<13.0a0", "cuda-version 12.4.*", "cudnn 9.1 cuda12", "libtorch 2.5.1"],
		"files": ["`+fuzzSite+`torch-2.5.1.dist-info/RECORD", "lib/libtorch_cuda.so", "../out.so"]}`, "cuda: Optional[str] = '12.4'\n")
	prefix := f.TempDir()
	env := &Env{Kind: Conda, Prefix: prefix, Sites: []string{filepath.Join(prefix, fuzzSite)}}
	standin.Distribution{Name: "torch", Version: "2.5.1"}.Install(f, prefix)
	f.Fuzz(func(t *testing.T, record, buildInfo string) {
		standin.Tree{
			"conda-meta/pytorch-2.5.1-cuda_0.json": standin.Text(record),
			fuzzSite + "torch/version.py":          standin.Text(buildInfo),
		}.Write(t, prefix)
		wantInside(t, env, env.condaPackages()["pytorch"].claims())
		if installed := env.Installed(); len(installed) != 1 || installed[0].Name != "torch" {
			t.Errorf("the environment is read as %v", installed)
		}
	})
}
