package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// The release and today's binary each make the same calls, on a machine of their own.
func TestPromiseStatusesAndJSON(t *testing.T) {
	eachRelease(t, func(t *testing.T, release pastRelease) {
		then, now := makeTypicalCalls(t, release.binary, release), makeTypicalCalls(t, gpuenvPath, release)
		for _, path := range slices.Sorted(maps.Keys(then)) {
			for kind := range then[path] {
				// A null may become a value, as when a result is corrected.
				if now[path] == nil || !now[path][kind] && kind != jsonNull {
					t.Errorf("%s was %s, and is now %v", path, kind, slices.Sorted(maps.Keys(now[path])))
				}
			}
		}

		printers := []string{"cli/*.go", "activate/doctor/*.go", "store/gc.go", "store/info.go", "store/users.go", "store/verify.go"}
		for _, glob := range printers {
			for _, field := range matchesInFiles(t, release.source, glob, `json:"(\w+)`) {
				if !then.hasField(field) {
					t.Errorf("no call makes the release print %q of %s: add one to makeTypicalCalls", field, glob)
				}
			}
		}
	})
}

type jsonKind string

const jsonNull jsonKind = "null"

// jsonShapes holds the kinds of value seen at each path, such as "list: .components[].size".
type jsonShapes map[string]map[jsonKind]bool

func (s jsonShapes) add(path string, value any) {
	kind := jsonNull
	switch value := value.(type) {
	case map[string]any:
		kind = "an object"
		for name, field := range value {
			if strings.HasSuffix(path, ".running") { // its keys are data
				name = "*"
			}
			s.add(path+"."+name, field)
		}
	case []any:
		kind = "a list"
		for _, item := range value {
			s.add(path+"[]", item)
		}
	case string:
		kind = "a string"
	case float64:
		kind = "a number"
	case bool:
		kind = "a boolean"
	}
	if s[path] == nil {
		s[path] = map[jsonKind]bool{}
	}
	s[path][kind] = true
}

func (s jsonShapes) hasField(name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(s)), func(path string) bool { return strings.HasSuffix(path, "."+name) })
}

// scriptedUser calls one binary as a user's script would, and notes the JSON that it prints.
type scriptedUser struct {
	*clinic
	binary string
	shapes jsonShapes
}

// call wants that exit status from a command line.
func (u scriptedUser) call(status int, line string) string {
	u.t.Helper()
	got := u.finish(u.command(u.binary, strings.Fields(line)...))
	if got.status != status {
		u.t.Errorf("%s %s: exit status %d, want %d\n%s%s", u.binary, line, got.status, status, got.stdout, got.stderr)
	}
	return got.stdout
}

// json calls a command with --json. All calls of one command share a shape, whatever their arguments.
func (u scriptedUser) json(status int, command, arguments string) {
	u.t.Helper()
	var value any
	if err := json.Unmarshal([]byte(u.call(status, command+" --json "+arguments)), &value); err != nil {
		u.t.Errorf("%s %s --json %s: %v", u.binary, command, arguments, err)
	}
	u.shapes.add(command+": ", value)
}

// enter makes a project beside the others, and goes there.
func (u scriptedUser) enter(name, manifest string) {
	u.dir = filepath.Join(u.root, name)
	u.write("gpuenv.toml", manifest)
}

func makeTypicalCalls(t *testing.T, binary string, release pastRelease) jsonShapes {
	u := scriptedUser{newClinic(t), binary, jsonShapes{}}
	u.callWithoutProject()
	u.callInProject(release)
	u.callOnBuiltinCatalog()
	u.callOnBrokenProjects()
	u.callDoctor()
	u.callStore()
	return u.shapes
}

func (u scriptedUser) callWithoutProject() {
	for _, line := range []string{"", "help", "--version", "-V", "search", "store info", "store gc", "store verify", "env --undo --shell bash"} {
		u.call(0, line)
	}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		for _, line := range []string{"completion %s", "hook %s", "hook %s --prompt", "hook %s --follow", "env --again --shell %s"} {
			u.call(0, fmt.Sprintf(line, shell))
		}
	}
	u.match(u.call(0, "completion --candidates -- sy"), `\Awords$`, `^sync\t`)
	for _, line := range []string{"search no-such-library", "which libcudnn.so.9"} {
		u.call(1, line)
	}
	for _, line := range []string{
		"no-such-command", "sync --no-such-option", "sync extra", "store", "list", "sync", "run true", "which", "hook tcsh", "-C absent list",
	} {
		u.call(2, line)
	}
}

func (u scriptedUser) callInProject(release pastRelease) {
	u.driver("550.54.15")
	u.torch("2.5.1+cu124", torch251Wheels()...)
	u.write("requirements.txt", "torch==2.5.1+cu124\n")
	u.call(0, "init")
	u.json(0, "sync --dry-run", "")
	u.json(0, "lock", "")
	u.call(0, "add cudnn==9.10.2 nvcc nvjpeg")
	u.call(0, "remove nvjpeg")
	u.json(0, "lock", "")
	u.json(0, "list", "")
	u.json(0, "why", "cudnn")
	u.json(0, "why", "torch")
	u.json(0, "sync --dry-run", "")
	u.json(0, "sync", "")
	u.setenv("PYTHONHOME", "/nowhere") // an activation unsets it
	u.json(0, "env", "")
	u.unsetenv("PYTHONHOME")
	u.json(0, "doctor", "")
	for _, line := range []string{
		"lock --check", "lock -U cudnn", "sync --locked --offline -q", "run true", "run --locked -- true", "run --project . true",
		"shell --shell true", "env --shell fish", "env --shell json", "allow", "deny", "mirror ../mirror", "restore", "restore",
	} {
		u.call(0, line)
	}
	formats := strings.Split(strings.TrimSpace(u.run(release.binary, "completion", "--candidates", "--", "export", "")), "\n")[1:]
	for _, line := range formats {
		format, _, _ := strings.Cut(line, "\t")
		u.call(0, "export "+format+" -o ../exported-"+format)
	}
	u.call(1, "run false")
	u.call(126, "run ./requirements.txt")
	u.call(127, "run no-such-program")
	u.call(1, "add cudnn==8.7.0")
	u.call(1, "why nvjpeg")
	for _, line := range []string{"add cudnn>>9", "list -e absent", "export no-such-format", "run", "env --shell tcsh", "rpath requirements.txt"} {
		u.call(2, line)
	}
}

func torch251Wheels() []string {
	specs := []string{"cudnn=9.1.0.70@12", "nccl=2.21.5@12"}
	for _, name := range strings.Fields("cudart cublas nvrtc cusparse nvjitlink cufft cusolver curand cupti nvtx") {
		specs = append(specs, name+"@12.4")
	}
	return specs
}

// callOnBuiltinCatalog fills the fields that the stand-ins' index leaves out.
func (u scriptedUser) callOnBuiltinCatalog() {
	defer func(env []string) { u.env = env }(u.env)
	u.unsetenv("GPUENV_INDEX")
	u.setenv("GPUENV_OFFLINE", "1")
	u.enter("open-build", "[frameworks]\ntorch = \">=2.3,<2.4\"\n[libraries]\ncudnn = \"8.9.7\"\n[target]\ndriver = \"520\"\n")
	u.json(0, "lock", "")
	u.json(0, "list", "")
	u.json(0, "why", "cudnn")
	for _, name := range []string{"nccl", "cudart", "torch"} {
		u.json(0, "search", name)
	}
	u.call(3, "sync")

	u.write("index/cuda/redist/redistrib_12.4.1.json",
		`{"cuda_cudart": {"version": "12.4.127", "linux-x86_64": {"relative_path": "cuda_cudart.tar.xz", "sha256": "no digest", "size": "1"}}}`)
	u.setenv("GPUENV_INDEX", filepath.Join(u.dir, "index"))
	u.json(0, "search", "cudart")
}

func (u scriptedUser) callOnBrokenProjects() {
	u.enter("broken", "[libraries]\ncuda = \"11.8\"\ncudnn = \"8.7\"\n")
	u.call(1, "lock --check")
	u.call(0, "lock")
	u.write("gpuenv.toml", "[libraries]\ncuda = \"11.8\"\ncudnn = \"8.9\"\n")
	for _, line := range []string{"lock --check", "sync --locked", "run --locked true"} {
		u.call(1, line)
	}
	u.write("gpuenv.lock", "version = 999\n")
	u.call(2, "list")
	u.enter("unreadable", "[libraries\n")
	u.call(2, "lock")

	defer func(env []string) { u.env = env }(u.env)
	u.enter("tampered", "[libraries]\ncuda = \"12\"\ncudnn = \"9.2\"\n")
	standin.Index(u.t, u.path("index"), "cuda=12.4.1", "cudnn=9.2.0.82@12")
	u.setenv("GPUENV_INDEX", u.serve("index"))
	u.call(0, "lock")
	archives, _ := filepath.Glob(u.path("index/cudnn/redist/cudnn/*/*.tar.xz"))
	for _, archive := range archives {
		u.write(archive, "not what was locked")
	}
	u.call(3, "sync")
}

func (u scriptedUser) callDoctor() {
	defer func(env []string) { u.env = env }(u.env)
	u.dir = filepath.Join(u.root, "no-project")
	u.site = standin.SitePackages(u.t, u.path(".venv"))
	torch := u.mixedTorch()
	u.json(1, "doctor", "")
	u.json(1, "doctor", "-- probe "+torch+" call:cudnnCnnInferVersionCheck")
	u.json(0, "which", "libcudnn.so.8")
	u.json(0, "which", "libcudnn.so.8 --for "+torch)
	u.json(1, "which", "libcudnn.so.9")
	u.call(2, "doctor absent-file")
}

func (u scriptedUser) callStore() {
	u.enter("deleted", "[libraries]\ncuda = \"12.1\"\ncudnn = \"8.9.2\"\n")
	u.call(0, "sync")
	u.check(os.RemoveAll(u.dir))

	u.enter("unreachable", "[libraries]\ncuda = \"12.4\"\ncudnn = \"9.20\"\n")
	u.call(0, "sync")
	u.check(os.RemoveAll(u.dir))
	u.check(os.Symlink(u.dir, u.dir)) // a loop fails for root too, where a folder's mode would not

	u.enter("running", "[libraries]\ncuda = \"11.8\"\ncudnn = \"8.7\"\n")
	u.startKernel(u.env, u.binary, "run", "probe", "libcudnn.so")
	u.check(os.RemoveAll(u.dir))

	u.dir = filepath.Join(u.root, "project")
	view := strings.TrimSpace(u.call(0, "run printenv GPUENV_VIEW"))
	u.setenv("GPUENV_SHARED", filepath.Join(u.root, "shared"))
	u.check(os.Mkdir(u.getenv("GPUENV_SHARED"), 0o755))
	u.json(0, "store info", "")
	u.json(0, "store gc", "--dry-run")
	u.json(0, "store gc", "")
	u.json(0, "store verify", "")

	damaged := filepath.Join(view, "lib/libcudnn.so.9")
	u.check(os.Chmod(damaged, 0o644))
	u.check(os.WriteFile(damaged, []byte("damage"), 0o644))
	u.json(1, "store verify", "")
	u.json(0, "store verify", "--repair")
	u.call(0, "store verify")
}
