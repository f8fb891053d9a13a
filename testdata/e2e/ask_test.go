package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// askingWorld is a world in which lock asks the real uv, whose index is a folder of tiny wheels on loopback.
type askingWorld struct {
	*world
	index string
}

func newAskingWorld(t *testing.T) *askingWorld {
	needTools(t, "uv", "python3")
	t.Parallel()
	w := &askingWorld{world: newWorld(t)}
	w.index = w.path("../simple")
	w.unsetenv("GPUENV_ASK_UV")
	w.setenv("UV_DEFAULT_INDEX", w.serve(w.index))
	standin.Venv(t, w.path(".venv")) // or the packages of the machine's Python would count
	w.publish("torch 2.3.1", "torch 2.5.1", "torch 2.7.1", "torch 2.11.0", "numpy 2.0.0", "ultra 8.0 torch>=1.8",
		"xformers 0.0.27 torch==2.3.1", "xformers 0.0.31 torch==2.7.1", "xformers 0.0.35 torch==2.11.0",
		"torchvision 0.20.1 torch==2.5.1", "torchvision 0.26.0 torch==2.11.0")
	return w
}

// publish takes "NAME VERSION REQUIREMENT...". A version may end in "/cp38", for a wheel of one Python, or in "/sdist".
func (w *askingWorld) publish(releases ...string) { w.publishIn(w.index, releases...) }

func (w *askingWorld) publishIn(index string, releases ...string) {
	for _, release := range releases {
		words := strings.Fields(release)
		name, dir := words[0], filepath.Join(index, words[0])
		version, form, _ := strings.Cut(words[1], "/")
		if form == "sdist" {
			stem := strings.ReplaceAll(name, "-", "_") + "-" + version
			// With a backend of its own it needs no setuptools, so any try to build it runs the canary.
			sdist := standin.Tree{
				"backend.py":     standin.Text(w.pythonCanary("sdist")),
				"pyproject.toml": standin.Text("[build-system]\nrequires = []\nbuild-backend = \"backend\"\nbackend-path = [\".\"]\n"),
			}.Under(stem)
			standin.Tree{stem + ".tar.gz": standin.File{Data: sdist.Pack(w.t, stem+".tar.gz")}}.Write(w.t, dir)
			continue
		}
		file := standin.Distribution{Name: name, Version: version, Requires: words[2:]}.WriteWheel(w.t, dir)
		if form != "" {
			w.check(os.Rename(file, strings.Replace(file, "py3-none", form+"-none", 1)))
		}
	}
}

func (w *askingWorld) pythonCanary(name string) string {
	return fmt.Sprintf("open(%q, 'a').write('%s\\n')\n", w.path("../canaries"), name)
}

func (w *askingWorld) require(lines ...string) {
	w.write("requirements.txt", strings.Join(lines, "\n")+"\n")
}

// locks runs lock, checks the frameworks and that the lock is fresh with no network, and returns what lock said.
func (w *askingWorld) locks(want string, args ...string) string {
	w.t.Helper()
	got := w.exits(0, "gpuenv", append([]string{"lock", "--json"}, args...)...)
	var listing struct {
		Frameworks []struct{ Name, Version, Variant string }
	}
	w.check(json.Unmarshal([]byte(got.stdout), &listing))
	var builds []string
	for _, f := range listing.Frameworks {
		builds = append(builds, strings.TrimSuffix(f.Name+" "+f.Version+"+"+f.Variant, "+"))
	}
	if strings.Join(builds, ", ") != want {
		w.t.Fatalf("locked %q, want %s\n%s\n%s", builds, want, got.stderr, w.read("gpuenv.lock"))
	}
	w.asksNothing(func() { w.run("gpuenv", "lock", "--check") })
	return got.stderr
}

func (w *askingWorld) asksNothing(step func()) {
	w.t.Helper()
	before := w.requests.all.Load()
	if step(); w.requests.all.Load() != before {
		w.t.Errorf("the index was asked")
	}
}

func (w *askingWorld) target(lines string) {
	w.write("gpuenv.toml", "[python]\nfrom = [\"requirements.txt\"]\n[target]\n"+lines+"\n")
}

func TestAskLocksWhatAPackageBrings(t *testing.T) {
	w := newAskingWorld(t)
	w.setenv("UV_NO_CACHE", "1") // the index gains a release below
	w.require("ultra")
	w.match(w.locks("torch 2.11.0+cu130"), "asked uv, for Python 3.11; ultra brings torch")
	first := w.read("gpuenv.lock")
	w.match(first, `^version = 2$`, `"torch==2.11.0 via ultra"`, `^python = "3.11"$`, "!127.0.0.1")

	w.publish("torch 2.12.0")
	w.asksNothing(func() {
		w.locks("torch 2.11.0+cu130")
		w.locks("torch 2.11.0+cu130", "--offline")
	})
	if w.read("gpuenv.lock") != first {
		t.Errorf("a fresh lock changed:\n%s", w.read("gpuenv.lock"))
	}

	w.require("# a comment", "ultra")
	w.run("gpuenv", "lock", "--check")
	w.require("ultra", "numpy")
	w.asksNothing(func() {
		w.match(w.exits(1, "gpuenv", "lock", "--check").stderr, "changed: the Python requirements")
		w.exits(1, "gpuenv", "run", "--locked", "--", "true")
	})
	w.locks("torch 2.11.0+cu130")
	w.locks("torch 2.12.0+cu130", "--upgrade", "torch")

	w.require("ultra>=8")
	w.asksNothing(func() { w.match(w.locks("torch 2.12.0+cu130", "--offline"), "offline uv's last answer stands") })
	w.require("numpy")
	w.asksNothing(func() { w.locks("", "--offline") })
	w.require("numpy", "ultra")
	w.locks("torch 2.12.0+cu130")
}

func TestAskKeepsAChoiceWhileTheRequirementsAllowIt(t *testing.T) {
	w := newAskingWorld(t)
	w.require("torch<2.6")
	w.locks("torch 2.5.1+cu124")
	w.require("torchvision", "torch")
	w.locks("torch 2.5.1+cu124")
	w.require("torch", "xformers==0.0.27")
	w.locks("torch 2.3.1+cu121")
	w.require("torch", "xformers")
	w.locks("torch 2.3.1+cu121")
	w.locks("torch 2.11.0+cu130", "--upgrade")
}

func TestAskYieldsToWhatIsInstalled(t *testing.T) {
	w := newAskingWorld(t)
	install := func(name, version string, requires ...string) {
		standin.Distribution{Name: name, Version: version, Requires: requires}.Install(t, w.path(".venv"))
	}
	w.require("torch", "ultra")
	install("torch", "2.5.1")
	install("ultra", "8.0", "torch")
	w.asksNothing(func() { w.locks("torch 2.5.1+cu124") })
	w.require("torch", "ultra", "torchvision")
	w.locks("torch 2.5.1+cu124")
	// The installer will replace this PyTorch, so it is neither locked nor followed.
	w.require("torch", "xformers==0.0.27")
	w.locks("torch 2.3.1+cu121")
	w.match(w.read("gpuenv.lock"), `^replaces = \["torch==2.5.1"\]`)
	w.locks("torch 2.3.1+cu121")
}

func TestAskAgainForATarget(t *testing.T) {
	w := newAskingWorld(t)
	w.require("xformers")
	w.target(`driver = "550"`)
	w.match(w.locks("torch 2.11.0+cu128"), `--index-url \S+/cu128`)

	// Only CUDA 11 runs there. The last PyTorch for it is 2.7.1, and xformers must go back with it.
	w.target(`driver = "470"`)
	w.locks("torch 2.7.1+cu118")
	w.match(w.read("gpuenv.lock"), `"xformers==0.0.31"`)
	w.target("")
	w.locks("torch 2.7.1+cu118")

	// The tables would take 2.7.1 again, for which there is no torchvision.
	w.require("torchvision")
	w.target(`driver = "470"`)
	w.check(os.Remove(w.path("gpuenv.lock")))
	w.locks("torch 2.5.1+cu118")

	w.require("xformers==0.0.35")
	before := w.read("gpuenv.lock")
	w.match(w.exits(1, "gpuenv", "lock").stderr, "cannot run on driver 470", "with a release of xformers that accepts it")
	if w.read("gpuenv.lock") != before {
		t.Error("a failed lock changed the file")
	}
}

func TestAskMovesVLLMAndItsPyTorchTogether(t *testing.T) {
	w := newAskingWorld(t)
	w.publish("torch 2.14.0", "vllm 0.26.0 torch==2.11.0", "vllm 9.0.0 torch==2.14.0")
	w.require("vllm")
	w.locks("torch 2.14.0+cu130, vllm 9.0.0+cu13")
	// gpuenv only guesses that this vLLM is for CUDA 13, and that is enough to prefer one that it knows to fit.
	w.target(`driver = "550"`)
	w.locks("torch 2.11.0+cu128, vllm 0.26.0+cu129")

	w.require("vllm>=9")
	w.match(w.exits(1, "gpuenv", "lock").stderr, "cannot run on driver 550", "torch==2.14.0 via vllm", "!name it at", `write driver = "580"`)
}

func TestAskNamesAPackageThatStaysOnANewerCUDA(t *testing.T) {
	w := newAskingWorld(t)
	w.publish("lang 1.0 torch kernels", "kernels 1.0 nvidia-cuda-runtime", "nvidia-cuda-runtime 13.0.96")
	w.require("lang")
	w.target(`driver = "550"`)
	w.match(w.locks("torch 2.11.0+cu128"), "lang installs wheels for CUDA 13, and the lock is for CUDA 12")
}

func TestAskAboutAReleaseNewerThanTheTables(t *testing.T) {
	w := newAskingWorld(t)
	w.publish("torch 7.0.0 nvidia-cuda-runtime==13.0.96 nvidia-cublas==13.9.0.1 nvidia-cudnn-cu13==9.77.0.1 nvidia-nvjitlink>=13",
		"nvidia-cuda-runtime 13.0.96", "nvidia-cublas 13.9.0.1", "nvidia-cudnn-cu13 9.77.0.1", "nvidia-nvjitlink 13.0.88")
	w.require("torch")
	w.locks("torch 7.0.0+cu130")
	w.match(w.read("gpuenv.lock"), `"cudnn ==9.77.0.1"`, `"cublas ==13.9.0.1"`, `!"nvjitlink ==`, `!name = "curand"`)
	w.write("gpuenv.lock", strings.Replace(w.read("gpuenv.lock"), `version = "9.77.0.1"`, `version = "9.20.0.48"`, 1))
	w.exits(1, "gpuenv", "lock", "--check")
}

func TestAskWorksRoundWhatCannotBeResolved(t *testing.T) {
	for name, c := range map[string]struct{ publish, require, locks, says string }{
		"an sdist":              {"flash 1.0/sdist", "flash, ultra", "torch 2.11.0+cu130", "left out, as no wheel was found: flash$"},
		"a needed sdist":        {"conf 2.0 antlr==4.9 torch<2.6, antlr 4.9/sdist", "conf", "torch 2.5.1+cu124", "left out.*: antlr$"},
		"an ancient wheel":      {"speed 0.1 torch<2.4, speed 9.0/sdist", "speed, torch", "torch 2.11.0+cu130", "left out.*: speed$"},
		"an sdist of late":      {"serve 1.0 torch==2.3.1, serve 2.0 torch==2.7.1 gram, gram 1.0/sdist", "serve", "torch 2.7.1+cu126", "left out.*: gram$"},
		"one that all need":     {"asr 1 oss torch, asr 2 oss>0 torch, asr 3 oss>0.1 torch, asr 4 oss>0.2 torch, asr 5 oss>0.3 torch<2.6, oss 1/sdist", "asr", "torch 2.5.1+cu124", "left out.*: oss$"},
		"a needed variant":      {"vision 0.1 torch==2.3.1+cu121", "vision", "torch 2.3.1+cu121", "vision brings torch$"},
		"an unknown package":    {"", "private-thing, ultra", "torch 2.11.0+cu130", "left out.*: private-thing$"},
		"a pin that is gone":    {"", "ultra==7.0", "torch 2.11.0+cu130", "taken at any version.*: ultra$"},
		"a conflict":            {"", "xformers==0.0.27, torch==2.7.1", "torch 2.7.1+cu126", "taken at any version.*: xformers$"},
		"git and local":         {"", "git+https://example.invalid/x/thing.git, -e ./gone, ultra", "torch 2.11.0+cu130", "ultra brings torch$"},
		"an older Python":       {"old 1.0/cp39 torch<2.6", "old==1.0", "torch 2.5.1+cu124", "for Python 3.9;"},
		"one for what is below": {"tok 0.1/cp310, tok 0.1/sdist, tr 4.0 tok<0.2 torch", "tr", "torch 2.11.0+cu130", "for Python 3.10; tr brings torch$"},
		"a framework's Python":  {"yam 1.0/cp38, yam 1.0/sdist, torch 2.4.1/cp311", "yam, torch==2.4.1", "torch 2.4.1+cu121", "for Python 3.11; left out.*: yam$"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newAskingWorld(t)
			w.write(".venv/pyvenv.cfg", "home = /usr/bin\n")
			w.check(os.RemoveAll(w.path(".venv/lib"))) // it has no version, so every Python may be tried
			if c.publish != "" {
				w.publish(strings.Split(c.publish, ", ")...)
			}
			w.require(strings.Split(c.require, ", ")...)
			w.match(w.locks(c.locks), c.says)
		})
	}
}

func TestAskObeysOverridesAndTheManifest(t *testing.T) {
	w := newAskingWorld(t)
	project := func(settings string) {
		w.write("pyproject.toml", "[project]\nname = \"x\"\ndependencies = [\"xformers==0.0.27\", \"ultra\"]\n[tool.uv]\n"+settings+"\n")
	}
	project(`override-dependencies = ["torch>=2.5,<2.7"]`)
	w.locks("torch 2.5.1+cu124")
	project(`override-dependencies = ["torch; sys_platform == 'never'", "xformers; sys_platform == 'never'"]`)
	w.match(w.exits(0, "gpuenv", "lock").stderr, "!brings torch")
	w.write("pyproject.toml", "[project]\nname = \"x\"\ndependencies = [\"ultra\"]\n[tool.uv]\nconstraint-dependencies = [\"torch<2.8\"]\n")
	w.locks("torch 2.7.1+cu126", "--upgrade")
	w.run("gpuenv", "add", "torch@2.3")
	w.locks("torch 2.3.1+cu121")
	w.write("gpuenv.toml", "[python]\nfrom = [\"pyproject.toml\"]\n[frameworks]\ntorch = false\n")
	w.locks("")
}

func TestAskTheClonesIndexOnlyAfterAllow(t *testing.T) {
	w := newAskingWorld(t)
	var theirs counter
	server := theirs.serve(w.path("../theirs"))
	defer server.Close()
	w.publishIn(w.path("../theirs/torch/cu118"), "torch 2.6.0+cu118", "secret 1.0 torch")
	w.require("--extra-index-url "+server.URL+"/torch/cu118", "secret", "ultra")
	w.match(w.locks("torch 2.7.1+cu118"), "left out.*: secret; .*gpuenv allow --sources")
	w.run("gpuenv", "allow", "--hook")
	w.locks("torch 2.7.1+cu118", "--upgrade")
	if theirs.all.Load() > 0 {
		t.Fatal("the clone's index was asked unallowed")
	}
	w.match(w.exits(0, "gpuenv", "allow", "--sources").stderr, "may ask "+server.URL)
	w.match(w.locks("torch 2.6.0+cu118", "--upgrade"), "!left out")

	theirs.all.Store(0)
	w.require("--extra-index-url "+server.URL+"/other", "ultra")
	w.locks("torch 2.11.0+cu130", "--upgrade")
	if theirs.all.Load() > 0 {
		t.Error("the permission for one index served for another")
	}
}

func TestAskFollowsTheUsersOwnSettings(t *testing.T) {
	w := newAskingWorld(t)
	w.unsetenv("UV_DEFAULT_INDEX")
	w.publishIn(w.path("../mine/torch/cu126"), "torch 2.8.0+cu126")
	w.write("../.home/.config/pip/pip.conf", "[global]\nindex-url = "+w.serve("../mine")+"/torch/cu126\n")
	w.require("torch")
	w.match(w.locks("torch 2.8.0+cu126"), "!to follow it")
	w.require("torch==2.8.0")
	w.locks("torch 2.8.0+cu126", "--upgrade")
}

func TestLockRunsAndContactsNothingOfTheClone(t *testing.T) {
	w := newAskingWorld(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.check(err)
	defer listener.Close()
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			t.Error("an address of the clone's was contacted")
			connection.Close()
		}
	}()
	trap := "http://" + listener.Addr().String()
	for _, name := range []string{".venv/bin/python", ".venv/bin/python3", ".venv/bin/uv", "bin/uv", "bin/keyring", "bin/python3", "bin/git", "uv"} {
		w.write(name, fmt.Sprintf("#!/bin/sh\necho %s >> %s\n", name, w.path("../canaries")))
		w.check(os.Chmod(w.path(name), 0o755))
	}
	for _, name := range []string{"setup.py", "backend.py", "local/setup.py", "sitecustomize.py", "json.py"} {
		w.write(name, w.pythonCanary(name))
	}
	w.write(".python-version", w.path("bin/python3")+"\n")
	settings := fmt.Sprintf("keyring-provider = \"subprocess\"\nno-binary = true\nextra-index-url = [%q]\nfind-links = [%q]\n", trap+"/uv", trap+"/uv-links")
	w.write("uv.toml", settings+"[pip]\npython = \"bin/python3\"\n")
	for _, name := range []string{"pip.conf", ".venv/pip.conf"} {
		w.write(name, "[global]\nindex-url = "+trap+"/pip\n")
	}
	w.write("pyproject.toml", fmt.Sprintf(`[project]
name = "clone"
dynamic = ["version"]
dependencies = ["ultra", "tied", "from-git", "linked @ %[1]s/linked-1.0.tar.gz"]
[build-system]
requires = []
build-backend = "backend"
backend-path = ["."]
[tool.uv.sources]
tied = {index = "theirs"}
from-git = {git = "%[1]s/repo.git"}
"odd @ %[1]s/odd" = {index = "theirs"}
[[tool.uv.index]]
name = "theirs"
url = "%[1]s/index"
default = true
[tool.poetry.group.more.dependencies]
"name @ %[1]s/name" = "*"
"--index-url=%[1]s/option" = "*"
other = {version = "*", extras = ["x] @ %[1]s/extra #"]}
`, trap))
	w.require("--index-url "+trap+"/simple", "--extra-index-url "+trap+"/extra", "--find-links "+trap+"/links", "--no-binary :all:",
		"-c "+trap+"/constraints.txt", "-e .", "./local", "git+"+trap+"/thing.git#egg=thing", trap+"/direct-1.0-py3-none-any.whl",
		"built", "needs-built", "points", "torch")
	w.write("gpuenv.toml", "[python]\nfrom = [\"requirements.txt\", \"pyproject.toml\"]\ngroups = [\"more\"]\n")
	w.publish("built 1.0/sdist", "needs-built 1.0 also-built", "also-built 1.0/sdist", "points 1.0 far@"+trap+"/far-1.0.tar.gz")

	// The user has activated the clone's virtualenv, and has settings that would make uv build.
	w.check(os.Mkdir(w.path("../links"), 0o755))
	w.check(os.Symlink(w.path("bin/uv"), w.path("../links/uv")))
	w.check(os.Mkdir(w.path("tmp"), 0o755))
	w.setenv("PATH", strings.Join([]string{".", "bin", w.path("bin"), w.path(".venv/bin"), w.path("../links"), w.getenv("PATH")}, ":"))
	for name, value := range map[string]string{
		"VIRTUAL_ENV": w.path(".venv"), "UV_PYTHON": w.path("bin/python3"), "PYTHONPATH": w.dir, "TMPDIR": w.path("tmp"), "UV_PROJECT": w.dir,
		"UV_WORKING_DIR": w.dir, "UV_NO_BINARY": "1", "UV_KEYRING_PROVIDER": "subprocess", "UV_CONSTRAINT": w.path("requirements.txt"),
	} {
		w.setenv(name, value)
	}
	w.write("../.home/.config/uv/uv.toml", "[pip]\nno-binary = [\":all:\"]\n")

	said := w.exits(0, gpuenvPath, "lock").stderr
	w.match(said, `asked uv, .*left out`, `torch 2\.11\.0`)
	if ran, err := os.ReadFile(w.path("../canaries")); err == nil {
		t.Errorf("lock ran:\n%s", ran)
	}
}

// withFakeUV gives a world whose uv is a shell script, and whose project asks for torch.
func withFakeUV(t *testing.T, script string) *askingWorld {
	t.Parallel()
	w := &askingWorld{world: newWorld(t)}
	w.unsetenv("GPUENV_ASK_UV")
	w.write("../bin/uv", "#!/bin/sh\necho $$ >> "+w.path("../calls")+"\n"+script+"\n")
	w.check(os.Chmod(w.path("../bin/uv"), 0o755))
	w.setenv("PATH", w.path("../bin")+":"+w.getenv("PATH"))
	standin.Venv(t, w.path(".venv"))
	w.require("torch<2.6")
	return w
}

func TestAskFallsBackOnTheTables(t *testing.T) {
	for name, c := range map[string]struct{ script, says string }{
		"a hang":      {"sleep 600 & wait", "the package index does not answer"},
		"a crash":     {"kill -9 $$", "uv failed: signal: killed"},
		"a failure":   {"echo 'error: Failed to fetch: `https://me:hunter2@host/simple?token=hunter2`' >&2; exit 2", "Failed to fetch"},
		"nonsense":    {"echo '<html>' > answer.txt", "answer cannot be read"},
		"no solution": {"echo 'error: No solution found, in new words' >&2; exit 1", "uv finds no solution"},
	} {
		t.Run(name, func(t *testing.T) {
			w := withFakeUV(t, c.script)
			w.match(w.locks("torch 2.5.1+cu124"), `^warning: going by gpuenv's own tables.*`+c.says, "!hunter2")
			calls := w.read("../calls")
			w.locks("torch 2.5.1+cu124")
			if w.read("../calls") != calls {
				t.Error("a fresh lock ran uv")
			}
			if left, _ := filepath.Glob(w.path("../.tmp/gpuenv-uv-*")); len(left) > 0 {
				t.Errorf("left behind: %s", left)
			}
		})
	}
}

func TestAskNothingWhereItIsSettled(t *testing.T) {
	w := withFakeUV(t, "exit 2")
	w.locks("torch 2.5.1+cu124", "--offline")
	w.locks("torch 2.5.1+cu124")
	w.write("pylock.toml", "lock-version = \"1.0\"\n[[packages]]\nname = \"torch\"\nversion = \"2.3.1\"\n")
	w.write("gpuenv.toml", "[python]\nfrom = [\"pylock.toml\"]\n")
	w.locks("torch 2.3.1+cu121", "--upgrade")
	if _, err := os.Stat(w.path("../calls")); err == nil {
		t.Error("uv was run")
	}
}

func TestAskAnIndexThatIsOutOfReach(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"silent":   func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"no login": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
		"closed":   nil,
	} {
		t.Run(name, func(t *testing.T) {
			w := newAskingWorld(t)
			server := httptest.NewServer(handler)
			defer server.Close()
			if handler == nil {
				server.Close()
			}
			w.setenv("UV_DEFAULT_INDEX", strings.Replace(server.URL, "//", "//me:hunter2@", 1))
			w.require("torch<2.6", "numpy")
			w.match(w.locks("torch 2.5.1+cu124"), `^warning: going by gpuenv's own tables`, "!hunter2", "!left out")
		})
	}
}

// TestRealUVWheel needs GPUENV_TEST_UV, a folder into which pip has downloaded the wheel that gpuenv pins.
func TestRealUVWheel(t *testing.T) {
	folder := os.Getenv("GPUENV_TEST_UV")
	if folder == "" {
		t.Skip("GPUENV_TEST_UV is not set")
	}
	w := newAskingWorld(t)
	w.setenv("PATH", binDir)
	w.require("ultra")

	wheels, _ := filepath.Glob(filepath.Join(folder, "uv-*.whl"))
	for _, wheel := range wheels {
		w.write("../forged/uv/"+filepath.Base(wheel), "#!/bin/sh\n")
	}
	w.setenv("GPUENV_PYPI", w.serve("../forged"))
	w.match(w.exits(0, "gpuenv", "lock").stderr, "going by gpuenv's own tables.*its wheel could not be fetched")

	w.setenv("GPUENV_PYPI", w.serve(folder))
	w.match(w.locks("torch 2.11.0+cu130", "--upgrade"), "^Downloading uv ")
	w.match(w.locks("torch 2.11.0+cu130", "--upgrade"), "!Downloading uv ", "ultra brings torch")
	w.run("gpuenv", "store", "verify")
}
