package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/pydeps"
)

const realProjects = "../../../shared/frameworks/projects"

// realProject copies one of the real projects into a world that has only the built-in catalog.
func realProject(t *testing.T, name string) *world {
	if _, err := os.Stat(realProjects); err != nil {
		t.Skip("the real projects are not there")
	}
	w := newWorld(t)
	w.check(os.CopyFS(w.dir, os.DirFS(filepath.Join(realProjects, name))))
	w.setenv("GPUENV_INDEX", "")
	w.setenv("GPUENV_OFFLINE", "1")
	return w
}

type listedStack struct {
	Frameworks []struct{ Name, Version, Variant string }
	Components []struct {
		Name, Version string
		Left          []string
	}
}

func (w *world) listedStack() (stack listedStack) {
	w.check(json.Unmarshal([]byte(w.run("gpuenv", "list", "--json")), &stack))
	return stack
}

func (s listedStack) frameworks() string {
	var all []string
	for _, f := range s.Frameworks {
		all = append(all, strings.TrimSpace(f.Name+" "+f.Version+" "+f.Variant))
	}
	return strings.Join(all, ", ")
}

func (s listedStack) versions(component string) (all []string) {
	for _, c := range s.Components {
		if c.Name == component {
			all = append(all, c.Version)
		}
	}
	return all
}

var projectOutcomes = []struct{ name, python, frameworks, cudnn string }{
	{"concordia", "", "torch 2.11.0 cu130, vllm 0.26.0 cu130", "9.19.0.56"},
	{"cosyvoice", "", "onnxruntime-gpu 1.18.0 cuda12, tensorrt-cu12 10.13.3.9 cu12, torch 2.3.1 cu121", "8.9.2.26"},
	{"keras", "", "tensorflow 2.20.0 cu125", "9.29.0.40"},
	{"keras", `from = ["requirements-jax-cuda.txt"]`, "jax 0.12.1 cuda13", "9.29.0.40"},
	{"keras", `from = ["requirements-torch-cuda.txt"]`, "torch 2.14.1 cu130", "9.24.0.43"},
	{"kohya-ss", "", "bitsandbytes 0.50.1, onnxruntime-gpu 1.19.2 cuda12, tensorflow 2.15.0.post1 cu122, torch 2.7.0 cu128", "8.9.7.29 9.7.1.26"},
	{"nanochat", "", "torch 2.9.1 cu128", "9.10.2.21"},
	{"nanochat", "from = ['uv.lock']\nextras = ['cpu']", "", ""},
	{"nanochat", "from = ['pyproject.toml']\nextras = ['gpu']", "torch 2.9.1 cu128", "9.10.2.21"},
	{"octo", "", "tensorflow 2.15.0 cu122", "8.9.7.29"},
	{"openfold", "", "torch 2.5.1 cu124", "9.1.0.70"},
	{"openpi", "", "jax 0.5.3 cuda12, torch 2.7.1 cu126", "9.5.1.17"},
	{"openpi", "from = ['pyproject.toml']\ngroups = ['rlds']", "jax 0.5.3 cuda12, tensorflow 2.15.0 cu122, torch 2.7.1 cu126", "8.9.7.29 9.5.1.17"},
	{"pdf-extract-kit", "", "paddlepaddle-gpu 2.6.2 cu118", "8.6.0.163"},
	{"speaches", "", "ctranslate2 4.5.0 cuda12, onnxruntime-gpu 1.24.4 cuda12, torch 2.8.0 cu128", "9.10.2.21"},
	{"spleeter", "", "tensorflow 2.12.1 cu118", "8.6.0.163"},
	{"spleeter", "from = ['pyproject.toml']", "tensorflow 2.12.1 cu118", "8.6.0.163"},
	{"whisper-asr-webservice", "", "ctranslate2 4.4.0 cuda12, torch 2.7.1 cu126", "8.9.7.29 9.5.1.17"},
	{"whisper-asr-webservice", "from = ['poetry.lock']\nextras = ['cpu']", "ctranslate2 4.4.0 cuda12", "8.9.7.29"},
	{"whisper-webui", "", "ctranslate2 4.8.1 cuda12, torch 2.8.0 cu128", "9.10.2.21"},
}

func TestPublicProjectsLockOffline(t *testing.T) {
	for _, want := range projectOutcomes {
		t.Run(want.name, func(t *testing.T) {
			t.Parallel()
			w := realProject(t, want.name)
			if want.python != "" {
				w.write("gpuenv.toml", "[python]\n"+want.python+"\n")
			}
			w.run("gpuenv", "lock")
			w.run("gpuenv", "lock", "--check")
			stack := w.listedStack()
			if got, cudnn := stack.frameworks(), strings.Join(stack.versions("cudnn"), " "); got != want.frameworks || cudnn != want.cudnn {
				t.Errorf("%s with cuDNN %s\nwant %s with cuDNN %s", got, cudnn, want.frameworks, want.cudnn)
			}
			w.checkNoPinMoved(stack)
		})
	}
}

// checkNoPinMoved wants each locked component at the version that the project's files, or else its frameworks, pin.
func (w *world) checkNoPinMoved(stack listedStack) {
	m, err := manifest.Parse([]byte(w.read("gpuenv.toml")))
	w.check(err)
	project, err := pydeps.Read(os.DirFS(w.dir), m.Envs[0].Python, artifact.X86_64)
	w.check(err)
	found, err := frameworks.Find(project.Packages, nil, artifact.X86_64)
	w.check(err)
	pins := map[string]string{}
	for _, use := range found.Uses {
		for _, need := range use.Builds[0].Needs {
			if !need.Pin.IsZero() {
				pins[need.Component] = need.Pin.String()
			}
		}
	}
	for _, pin := range found.Pins {
		// A wheel that no framework loads is not locked.
		sameMajor := func(v string) bool { return strings.HasPrefix(v, pin.Version.Prefix(1).String()+".") }
		if !pin.Version.IsZero() && slices.ContainsFunc(stack.versions(pin.Component), sameMajor) {
			pins[pin.Component] = pin.Version.String()
		}
	}
	for component, pin := range pins {
		// An archive may have a fourth number that its wheel lacks.
		if !slices.ContainsFunc(stack.versions(component), func(v string) bool { return strings.HasPrefix(v+".", pin+".") }) {
			w.t.Errorf("%s is pinned at %s and locked at %s", component, pin, stack.versions(component))
		}
	}
}

func TestAPublicProjectIsRefusedWithBuildsThatFit(t *testing.T) {
	for _, c := range []struct{ name, from, target, want string }{
		{"cosyvoice", "requirements.txt", `gpus = ["RTX 5090"]`, `requirements\.txt:\d+`},
		{"nanochat", "uv.lock", `gpus = ["GTX 1080"]`, `torch 2\.9\.1\+cu126`},
		{"concordia", "requirements.txt", `driver = "535"`, `vllm.0\.26\.0\+cu129`},
	} {
		w := realProject(t, c.name)
		w.write("gpuenv.toml", fmt.Sprintf("[python]\nfrom = [%q]\n[target]\n%s\n", c.from, c.target))
		w.match(w.exits(1, "gpuenv", "lock").stderr, c.want, `^hint: `)
	}
}

// enlargedLock gives openpi's uv.lock with renamed copies of all its packages, each of them reached from the project.
func enlargedLock(b *testing.B, times int) []byte {
	original, err := os.ReadFile(filepath.Join(realProjects, "openpi", "uv.lock"))
	if err != nil {
		b.Skip("the real projects are not there")
	}
	const root = "source = { editable = \".\" }\ndependencies = [\n"
	packages := bytes.ReplaceAll(original[bytes.Index(original, []byte("[[package]]")):], []byte(`editable = "."`), []byte(`editable = "copy"`))
	for i := 1; i < times; i++ {
		original = bytes.Replace(original, []byte(root), fmt.Appendf(nil, "%s{ name = \"c%d-openpi\" },\n", root, i), 1)
		original = append(original, regexp.MustCompile(`\bname = "`).ReplaceAll(packages, fmt.Appendf(nil, `name = "c%d-`, i))...)
	}
	return original
}

// BenchmarkLockLargeProject times the whole first `gpuenv lock`, and in this process the reading, whose memory grows with the file.
func BenchmarkLockLargeProject(b *testing.B) {
	for _, times := range []int{1, 10} {
		dir, lock := b.TempDir(), enlargedLock(b, times)
		if err := os.WriteFile(filepath.Join(dir, "uv.lock"), lock, 0o644); err != nil {
			b.Fatal(err)
		}
		b.Run(fmt.Sprintf("command/x%d", times), func(b *testing.B) {
			env, stop := baseEnv(b.TempDir(), func(request string) { b.Errorf("a request left loopback: %s", request) })
			defer stop()
			var cpu time.Duration
			for b.Loop() {
				_, _ = os.Remove(filepath.Join(dir, "gpuenv.toml")), os.Remove(filepath.Join(dir, "gpuenv.lock"))
				cmd := exec.Command(gpuenvPath, "lock")
				cmd.Dir, cmd.Env = dir, append(env, "GPUENV_INDEX=", "GPUENV_OFFLINE=1")
				if output, err := cmd.CombinedOutput(); err != nil {
					b.Fatalf("%v\n%s", err, output)
				}
				cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			b.ReportMetric(cpu.Seconds()*1000/float64(b.N), "cpu-ms/op")
		})
		b.Run(fmt.Sprintf("read/x%d", times), func(b *testing.B) {
			b.SetBytes(int64(len(lock)))
			b.ReportAllocs()
			for b.Loop() {
				project, err := pydeps.Read(os.DirFS(dir), manifest.Python{From: []string{"uv.lock"}}, artifact.X86_64)
				if err != nil || len(project.Packages) < 190*times {
					b.Fatalf("%d packages, %v", len(project.Packages), err)
				}
			}
		})
	}
}
