package pydeps

import (
	"slices"
	"testing"
)

func TestWhatANameSays(t *testing.T) {
	for want, names := range map[string][]string{
		"for the GPU": {
			"requirements-gpu.txt", "requirements/cu118.txt", "requirements_py310cu121.txt", "requirementsGPU.txt", "cuda12x",
			"requirements-cuda-amd64.txt", "requirements-cpu-gpu.txt", "requirements-intel-cuda.txt",
		},
		"general": {
			"requirements.txt", "requirements-amd64.txt", "requirements_linux_AMD64.txt", "requirements-intel64.txt", "requirements-x86_64-arm64.txt",
			"requirements-linux-mac.txt", "requirements-no-dev.txt", "requirements-non-windows.txt", "requirements-darwinian.txt",
		},
		"for other machines": {
			"requirements-amd.txt", "requirements-amd-gpu.txt", "requirements-rocm6.2-amd64.txt", "requirements-win_amd64.txt", "requirements-cuda-win32.txt",
			"requirements-arm64.txt", "requirements-ppc64le.txt", "requirements-macosx.txt", "requirementsCPU.txt", "requirements-DirectML.txt",
			"requirements-no-gpu.txt", "requirements_nocuda.txt", "without-cuda", "non-nvidia",
		},
		"on the side": {"requirements-dev.txt", "requirements/test-amd64.txt"},
	} {
		for _, name := range names {
			got := "general"
			switch {
			case isForGPU(name):
				got = "for the GPU"
			case isForOtherMachines(name):
				got = "for other machines"
			case isAuxiliary(name):
				got = "on the side"
			}
			if got != want {
				t.Errorf("%s is taken to be %s, not %s", name, got, want)
			}
		}
	}
}

func TestDiscoverGoesByWhatANameSays(t *testing.T) {
	for files, want := range map[string]string{
		"-- requirements-amd64.txt --\ntorch==2.5.1\n-- requirements-dev.txt --\npytest": "requirements-amd64.txt",
		"torch==2.5.1\n-- requirements-no-gpu.txt --\ntorch":                             "requirements.txt",
	} {
		if got, _, err := Discover(tree(files)); err != nil || !slices.Equal(got.From, []string{want}) {
			t.Errorf("%q gave %v, %v", files, got.From, err)
		}
	}
}
