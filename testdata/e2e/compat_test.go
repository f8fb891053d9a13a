package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// withCompatDriver is a project with PyTorch for CUDA 13, and a forward-compatibility driver 595 on LD_LIBRARY_PATH.
func withCompatDriver(t *testing.T, module string, gpu standin.GPU) *clinic {
	c := newClinic(t)
	c.machine(standin.Host{Driver: module, GPUs: []standin.GPU{gpu}})
	standin.CompatDriver(t, "595.45.04", `{"format":1,"CUDA version":"13.2","driver":[535,570,580,590,595]}`).Write(t, c.path("newer"))
	c.search(c.path("newer"))
	c.write("app/gpuenv.toml", "[libraries]\ncuda = \"13.0\"\n")
	c.check(os.MkdirAll(c.path("new"), 0o755))
	c.torch("2.9.1+cu130", "cudart@13.0.2")
	return c
}

func TestLockRunAndDoctorAcceptACompatDriver(t *testing.T) {
	t.Parallel()
	c := withCompatDriver(t, "535.54.03", a100)
	c.run("gpuenv", "-C", "new", "add", "cuda@13.0")
	c.match(c.read("new/gpuenv.toml"), `^driver = "595.45.04"`)

	got := c.exits(0, "gpuenv", "-C", "app", "run", "probe", "libcuda.so.1")
	c.match(got.stdout+got.stderr, `^loaded libcuda.so.1 595.45.04`, `!warning`)
	c.match(c.exits(0, "gpuenv", "-C", "app", "sync").stderr, `!warning`)

	d := c.diagnose()
	c.healthy(d)
	c.match(d.text, `compatibility driver 595.45.04 in .*, over the kernel module 535.54.03`)

	c.unsetenv("LD_LIBRARY_PATH")
	c.match(c.exits(0, "gpuenv", "-C", "app", "run", "true").stderr, `warning: .*535.54.03`)
}

func TestLockRunAndDoctorRefuseACompatDriverThatCannotWork(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		module   string
		gpu      standin.GPU
		obstacle string
	}{
		{"550.54.15", a100, "branches 535, 570"},
		{"570.124.06", rtx5090, "consumer GPU"},
	} {
		c := withCompatDriver(t, test.module, test.gpu)
		c.match(c.exits(1, "gpuenv", "-C", "new", "add", "cuda@13.0").stderr, test.module)
		c.match(c.exits(0, "gpuenv", "-C", "app", "run", "true").stderr, `warning: .*`+test.module)
		d := c.diagnose()
		c.finds(d, "driver-mismatch", "error", "newer/libcuda.so.1", test.obstacle)
		c.match(d.text, `driver-too-old`, `!reboot`)

		c.check(os.RemoveAll(c.system(standin.Host{}.DriverDir())))
		c.finds(c.diagnose(), "driver-mismatch", "error", "newer/libcuda.so.1", `^install the libraries of driver `+test.module)
	}
}

func TestDoctorGoesByTheDriverOfTheProcess(t *testing.T) {
	t.Parallel()
	c := withCompatDriver(t, "535.54.03", a100)
	process := c.command("env", "-u", "LD_LIBRARY_PATH", "sh", "-c", "echo; read line")
	input, err := process.StdinPipe()
	c.check(err)
	output, err := process.StdoutPipe()
	c.check(err)
	c.check(process.Start())
	defer process.Wait()
	defer input.Close()
	_, err = output.Read(make([]byte, 1))
	c.check(err)
	c.match(c.diagnose("--pid", fmt.Sprint(process.Process.Pid)).text, `driver 535.54.03`, `!595\.45`)
}

// cudaBase makes the layout base:tiny with the variables of one of NVIDIA's images.
func (w *world) cudaBase() {
	w.baseImage()
	w.run("umoci", "config", "--image", "base:tiny", "--config.env", "LD_LIBRARY_PATH=/usr/local/cuda/compat/lib",
		"--config.env", "NVIDIA_REQUIRE_CUDA=cuda>=12.4 brand=tesla,driver>=470,driver<471")
	w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\n")
}

func TestExportImageKeepsTheBasesCompatDriver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.cudaBase()
	w.run("gpuenv", "export", "oci", "--base", "base:tiny", "-o", "image")
	w.match(strings.Join(w.inspect("oci:image:latest").Env, "\n"), `^NVIDIA_REQUIRE_CUDA=cuda>=12.0 brand=tesla,driver>=470,driver<471$`,
		`^LD_LIBRARY_PATH=/opt/gpuenv/lib:/usr/local/cuda/compat/lib:/usr/local/nvidia/lib64$`)
}

func TestExportDockerfileKeepsTheBasesCompatDriver(t *testing.T) {
	t.Parallel()
	needTools(t, "buildah")
	if os.Geteuid() != 0 {
		t.Skip("buildah needs root, or ranges of subordinate ids")
	}
	w := newWorld(t)
	w.cudaBase()
	w.run("cp", gpuenvPath, "gpuenv")
	variables, _, _ := strings.Cut(w.run("gpuenv", "export", "dockerfile", "--base", "oci:base:tiny"), "WORKDIR")
	w.write("Dockerfile", variables)
	w.run("buildah", "--storage-driver=vfs", "--root", w.root+"/storage", "--runroot", w.root+"/run", "build", "--isolation=chroot", "--tag", "oci:image:latest", ".")
	w.match(strings.Join(w.inspect("oci:image:latest").Env, "\n"), `^NVIDIA_REQUIRE_CUDA=cuda>=12.0 cuda>=12.4 brand=tesla,driver>=470,driver<471$`,
		`^NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics$`, `^LD_LIBRARY_PATH=/usr/local/cuda/compat/lib:/usr/local/nvidia/lib64$`)
}
