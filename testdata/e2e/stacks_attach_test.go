package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// inKernel runs its argument in the stock kernel, and prints what that prints. A kernel that dies is a failure too.
const inKernel = `import queue, sys
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel(startup_timeout=600, kernel_name="python3")
client.execute(sys.argv[1])
status = 0
while True:
    try:
        message = client.get_iopub_msg(timeout=1)
    except queue.Empty:
        if manager.is_alive():
            continue
        sys.exit("the kernel died")
    content = message["content"]
    print(content.get("text", content.get("evalue", "")), end="")
    status = status or message["msg_type"] == "error"
    if content.get("execution_state") == "idle" and message["parent_header"].get("msg_type") == "execute_request":
        break
manager.shutdown_kernel(now=True)
sys.exit(int(status))
`

const printMaps = `print(open("/proc/self/maps").read())` + "\n"

// TestRealAttach is `make test-attach`: the real stacks that lack a library, started in every way but through gpuenv.
// GPUENV_TEST_WHEELS may name a folder that keeps NVIDIA's wheels between runs.
func TestRealAttach(t *testing.T) {
	names, chosen := []string{"onnxruntime", "cupy", "paddle", "ctranslate2"}, strings.Fields(os.Getenv("GPUENV_TEST_ATTACH"))
	if len(chosen) == 0 {
		t.Skip("`make test-attach` runs this")
	} else if slices.Contains(chosen, "all") {
		chosen = names
	}
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			t.Fatalf("there is no stack %q, only %s", name, names)
		}
		stack := realStacks[slices.IndexFunc(realStacks, func(s realStack) bool { return s.name == name })]
		t.Run(name, func(t *testing.T) { newTrial(t, stack, "uv").attached() })
	}
}

func (r *trial) attached() {
	r.check(os.Remove(r.path(r.dependencyFile())))
	packages := append(strings.Fields(r.packages), "ipykernel", "pip")
	r.write("pyproject.toml", fmt.Sprintf("[project]\nname = 'p'\nversion = '1'\nrequires-python = '==%s.*'\ndependencies = ['%s']\n",
		r.python, strings.Join(packages, "', '")))
	r.outside("uv", "sync", "--no-build", "--python", r.basePython())
	r.unsetenv("PYTHONDONTWRITEBYTECODE")
	r.setenv("UV_OFFLINE", "1")
	r.setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1")
	if r.linksDriver {
		r.useRealDriver()
	}
	r.run("gpuenv", "lock")
	if r.name == "cupy" { // the release that its code checks for
		r.run("gpuenv", "add", "cuda@12.4")
	}
	r.serveWheels()

	code := r.code + printMaps
	r.write("use.py", code)
	ways := map[string][]string{
		"python":         {r.interpreter(), "use.py"},
		"console script": {r.path(".venv/bin/ipython"), "use.py"},
		"uv run":         {"uv", "run", "--frozen", "python", "use.py"},
		// The client runs as a server from elsewhere would, so the kernel inherits nothing from it.
		"kernel": {"env", "GPUENV_NO_ATTACH=1", r.interpreter(), "-c", "import os; del os.environ['GPUENV_NO_ATTACH']\n" + inKernel, code},
	}
	for way, line := range ways {
		control := r.finish(r.command(line[0], line[1:]...))
		if control.status == 0 {
			r.t.Fatalf("%s works unattached", way)
		}
		r.match(control.stdout+control.stderr, r.fails+"|the kernel died")
	}
	pipCheck := r.finish(r.command(r.interpreter(), "-m", "pip", "check"))

	r.logWhatGpuenvSaid(r.exits(0, "gpuenv", "attach").stderr)
	if r.name == "ctranslate2" {
		ways["torchrun"] = []string{r.path(".venv/bin/torchrun"), "--nproc-per-node=1", "--master-addr=127.0.0.1", "use.py"}
	}
	ways["debugpy"] = []string{r.interpreter(), "-m", "debugpy", "--listen", "127.0.0.1:0", "use.py"}
	for way, line := range ways {
		r.t.Log(way)
		r.loadsTheLock(r.run(line[0], line[1:]...))
	}

	r.t.Log("the installers")
	if now := r.finish(r.command(r.interpreter(), "-m", "pip", "check")); now != pipCheck {
		r.t.Errorf("pip check said %v, and now says %v", pipCheck, now)
	}
	r.outside(r.interpreter(), "-m", "pip", "install", "six==1.16.0")
	r.outside(r.interpreter(), "-m", "pip", "install", "-U", "six")
	r.outside("uv", "sync", "--locked", "--reinstall-package", "six")
	r.loadsTheLock(r.run(r.interpreter(), "use.py"))

	r.t.Log("gpuenv.activate()")
	r.run("gpuenv", "restore")
	r.control()
	source, err := filepath.Abs(moduleRoot + "/activate/python")
	r.check(err)
	got := r.exits(0, "env", "PYTHONPATH="+source, r.interpreter(), "-c", "import gpuenv, time\nstart = time.time()\ngpuenv.activate()\n"+
		"print('took %.1f s' % (time.time() - start), flush=True)\n"+code+"assert gpuenv.stack()['active']\n")
	r.match(got.stdout, `\Atook`)
	r.t.Log(strings.SplitN(got.stdout, "\n", 2)[0], got.stderr)
	r.loadsTheLock(got.stdout)
}

// serveWheels has pip download the wheels of the locked libraries that are not installed, and names their folder to gpuenv.
func (r *trial) serveWheels() {
	r.t.Helper()
	folder := cmp.Or(os.Getenv("GPUENV_TEST_WHEELS"), r.path("../wheels"))
	r.setenv("GPUENV_PYPI", folder)
	var plan struct {
		Downloads []struct{ Artifacts []struct{ Kind, File string } }
	}
	r.check(os.MkdirAll(folder, 0o755))
	r.check(json.Unmarshal([]byte(r.run("gpuenv", "sync", "--dry-run", "--json")), &plan))
	for _, component := range plan.Downloads {
		i := slices.IndexFunc(component.Artifacts, func(a struct{ Kind, File string }) bool { return a.Kind == "wheel" })
		if i < 0 {
			r.t.Fatalf("none of %v is a wheel", component.Artifacts)
		}
		file := component.Artifacts[i].File
		if _, err := os.Stat(filepath.Join(folder, file)); err != nil {
			parts := strings.Split(file, "-")
			r.outside(r.interpreter(), "-m", "pip", "download", "--no-deps", "--only-binary", ":all:", "-d", folder, parts[0]+"=="+parts[1])
		}
	}
}
