package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/frameworks"
	"gpuenv/testdata/standin"
)

// openSets are requirements that leave a framework's release to the installer. Each names the frameworks that
// must be locked, and their releases are whatever uv gives on the day.
func openSets() []struct{ requirements, frameworks string } {
	return []struct{ requirements, frameworks string }{
		{"torch", "torch"},
		{"vllm", "torch vllm"},
		{"onnxruntime-gpu", "onnxruntime-gpu"},
		{"jax[cuda13]", "jax"},
		{"torch triton>=2", "torch triton"},
		{"torch numba==0.61.0", "numba torch"},
		{"torch xformers==0.0.27", "torch"},
		{"vllm==0.29.0", "torch vllm"},
		{"torch==2.2.2 bitsandbytes", "bitsandbytes torch"},
		{"ultralytics", "torch"},
		{"transformers[torch]", "torch"},
		{"sglang", "torch"},
		{"cudf-cu12", "cupy-cuda12x"},
		{"tensorflow[and-cuda]", "tensorflow"},
		{"faster-whisper", "ctranslate2"},
		{"torchvision<0.21 torchaudio", "torch"},
		{"torch cupy-cuda12x", "cupy-cuda12x torch"},
		{"flax jax[cuda12]<0.7", "jax"},
		{"sentence-transformers onnxruntime-gpu<1.21", "onnxruntime-gpu torch"},
		{"lightning torch<2.8 xformers", "torch"},
	}
}

// TestRealAnswers compares first locks with `uv pip compile`, on the index that uv is set up with.
func TestRealAnswers(t *testing.T) {
	if os.Getenv("GPUENV_TEST_ANSWERS") == "" {
		t.Skip("`make test-answers` runs this")
	}
	needTools(t, "uv")
	sources := t.TempDir()
	writeBuiltinWheelIndex(t, sources)
	for _, set := range openSets() {
		t.Run(set.requirements, func(t *testing.T) {
			w := newWorld(t)
			w.write("requirements.txt", strings.ReplaceAll(set.requirements, " ", "\n"))
			// uv gets the user's own settings and cache. gpuenv itself reads only folders.
			w.env = append(os.Environ(), "GPUENV_HOME="+w.getenv("GPUENV_HOME"), "GPUENV_SYSROOT="+w.getenv("GPUENV_SYSROOT"),
				"GPUENV_INDEX="+sources, "GPUENV_PYPI="+sources+"/simple", "GPUENV_CONDA="+sources, "GPUENV_OFFLINE=", "GPUENV_ASK_UV=")
			w.run("python3", "-m", "venv", "--without-pip", ".venv") // or the packages of the machine's Python would count
			w.write(".python-version", "3.12\n")
			locked := w.exits(0, gpuenvPath, "lock", "--json")
			t.Log(locked.stderr)
			compiled := w.run("uv", "pip", "compile", "-q", "requirements.txt", "--python-version", "3.12", "--python-platform", "x86_64-manylinux_2_35", "--no-annotate")
			var listing struct {
				Frameworks []struct {
					Name, Version string
					Install       []string
				}
			}
			w.check(json.Unmarshal([]byte(locked.stdout), &listing))
			var names []string
			for _, f := range listing.Frameworks {
				if names = append(names, f.Name); !slices.Contains(strings.Fields(compiled), f.Name+"=="+f.Version) {
					t.Errorf("locked %s %s, and uv gives:\n%s", f.Name, f.Version, compiled)
				}
				if strings.Contains(strings.Join(f.Install, " "), "://") {
					t.Errorf("locked a variant of %s that a plain install does not give: %s", f.Name, f.Install[0])
				}
			}
			for name := range strings.FieldsSeq(set.frameworks) {
				if !frameworks.Knows(name) || !slices.Contains(names, name) {
					t.Errorf("locked %q, want %s too", names, name)
				}
			}
			w.run(gpuenvPath, "lock", "--check", "--offline")
		})
	}
}

// writeBuiltinWheelIndex makes an index with no archives, and below it a package index that lists the built-in wheels.
func writeBuiltinWheelIndex(t *testing.T, dir string) {
	pages := map[string]string{}
	builtin := catalog.Builtin()
	for _, name := range builtin.Names() {
		for _, b := range builtin.Builds(name) {
			if wheel, err := artifact.ParseWheelName(b.Archive.Path); err == nil {
				pages[wheel.Project] += fmt.Sprintf("<a href=\"%s#sha256=%s\"></a>\n", b.Archive.Path, b.Archive.Digest)
			}
		}
	}
	tree := standin.Tree{"cuda/redist/index.html": standin.Text("")}
	for project, page := range pages {
		tree["simple/"+project+"/index.html"] = standin.Text(page)
	}
	tree.Write(t, dir)
}
