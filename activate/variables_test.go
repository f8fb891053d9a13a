package activate

import (
	"strings"
	"testing"

	"gpuenv/activate/environ"
	"gpuenv/resolver/lockfile"
	"gpuenv/store"
)

// JAX needs ptxas and libdevice, which must not hide a compiler of the host that worked.
func TestRunTimeCompilerSetsNoBuildVariable(t *testing.T) {
	o := observed("nvcc 12.4.131")
	o.stack.Components[0].JITOnly = true
	o.listings[0].Files = append(o.listings[0].Files, store.File{Path: "nvvm/libdevice/libdevice.10.bc"})
	wantVariables(t, o, map[string]string{
		"XLA_FLAGS": "--xla_gpu_cuda_data_dir=/view", "CUDA_ROOT": "/view",
		"CUDA_HOME": "", "CUDA_PATH": "", "CPATH": "", "NVCC_APPEND_FLAGS": "", "CMAKE_TOOLCHAIN_FILE": "",
	})
	if makePlan(o).layout.Shares[0].Entries[0].Path == "bin/nvcc" {
		t.Error("the view has nvcc")
	}
}

func TestFrameworkGetsTheVariableThatItReads(t *testing.T) {
	for framework, want := range map[string]string{"cupy-cuda12x": "/view", "numba": "/view", "torch": ""} {
		o := observed("cudart 12.4.127")
		o.stack.Frameworks = []lockfile.Framework{{Name: framework}}
		wantVariables(t, o, map[string]string{"CUDA_PATH": want, "CUDA_HOME": "", "TRITON_LIBCUDA_PATH": ""})
	}
}

func TestOrderOfTheSearchPaths(t *testing.T) {
	a := makePlan(observed("cudart 12.4.127")).activation(folders{view: "/view", host: "/host", copied: []string{"/venv"}})
	env := environ.Env{"LD_LIBRARY_PATH": "/slurm"}.With(a.Changes)
	for name, want := range map[string]string{
		"LD_LIBRARY_PATH": "/venv:/view/lib:/host:/slurm",
		"LIBRARY_PATH":    "/view/lib64:/host:/view/lib64/stubs",
	} {
		if env[name] != want {
			t.Errorf("%s is %q, want %q", name, env[name], want)
		}
	}
}

func TestPromptMarkHasNothingThatAShellExpands(t *testing.T) {
	o := observed()
	o.root = "/no/`id` 100%"
	wantVariables(t, o, map[string]string{"GPUENV_PROMPT": "gpuenv:_id__100_"})
	o.root, o.stack.Env = "/no/project", "lab"
	wantVariables(t, o, map[string]string{"GPUENV_PROMPT": "gpuenv:project:lab", envVariable: "lab"})
}

func TestOneOffStackIsLinkedFromTheHomeAndNotTheProject(t *testing.T) {
	link := func(release string) string {
		o := observed(release)
		o.options.once = true
		wantVariables(t, o, map[string]string{onceVariable: "1"})
		return makePlan(o).projectLink()
	}
	first, again, other := link("nvcc 12.4.131"), link("nvcc 12.4.131"), link("nvcc 12.6.85")
	if !strings.HasPrefix(first, "/no/home/once/") || first != again || first == other {
		t.Errorf("the links are %s, %s and, for another stack, %s", first, again, other)
	}
}

func TestCMakeToolchainIncludesTheCallers(t *testing.T) {
	o := observed("nvcc 12.4.131")
	o.caller.cmakeToolchain = "/vcpkg.cmake"
	wantVariables(t, o, map[string]string{"CMAKE_TOOLCHAIN_FILE": "/no/home/cmake/toolchain.cmake"})
	_, layers := activated(o)
	for _, want := range []string{"/vcpkg.cmake", "--disable-new-dtags$<COMMA>-rpath=/no/project/.gpuenv/default/lib"} {
		if text := layers["cmake"].Texts[toolchainFile]; !strings.Contains(text, want) {
			t.Errorf("the toolchain file lacks %s:\n%s", want, text)
		}
	}
}
