package e2e

import (
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

func (c *clinic) fixOfLog(line string) string {
	c.t.Helper()
	c.write("log", line+"\n")
	d := c.diagnose("--log", "log")
	for _, f := range d.Findings {
		if evidence := strings.Join(f.Evidence, "\n"); strings.Contains(evidence, "log: ") {
			return f.Kind + "\n" + evidence + "\n" + f.Fix
		}
	}
	c.t.Fatalf("nothing accounts for %q:\n%s", line, d.text)
	return ""
}

func TestDoctorOffersOnlyFixesThatWorkHere(t *testing.T) {
	t.Parallel()
	const mixed = "CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH"
	c := newClinic(t)
	c.match(c.fixOfLog(mixed), `!gpuenv lock`) // nothing would be locked
	c.match(c.fixOfLog("libcudart.so.13: cannot open shared object file"), `^gpuenv add cudart@13 && gpuenv shell$`)
	c.match(c.fixOfLog("libcudnn.so.5: cannot open shared object file"), "`gpuenv add cudnn@5` would fail here", `!^gpuenv add`)

	c.match(c.fixOfLog("/a;$(id).so: cannot allocate memory in static TLS block"), `^export LD_PRELOAD='/a;\$\(id\)\.so'$`)
	c.match(c.fixOfLog("ImportError: /opt/optional/x.so: libcudnn.so.9: cannot open shared object file"), `^missing-soname$`)

	torch251(c, false)
	c.match(c.fixOfLog("libcudart.so.13: cannot open shared object file"), `^built-for-other-version$`, `would need driver 580`, `!^gpuenv add`)
	c.match(c.fixOfLog(mixed), `^gpuenv lock && gpuenv shell$`)
	c.match(c.fixOfLog("The minimum required Nvidia driver for nvenc is 570.0 or newer"), `needs driver 570 or later`)
	c.match(c.fixOfLog("The minimum required Nvidia driver for nvenc is 520.0 or newer"), `this driver is new enough`)
	c.match(c.run("find", c.dir, c.getenv("HOME"), "-name", "*gpuenv*", "-path", c.root+"/*/*"), `!.`)

	c.run("gpuenv", "lock")
	c.run("gpuenv", "sync")
	c.match(c.fixOfLog(mixed), `the lock supplies it; run under the lock:\ngpuenv shell$`)

	wsl := newClinic(t)
	wsl.machine(standin.Host{Driver: "516.01", Layout: "wsl"})
	wsl.match(wsl.fixOfLog("CUDA error: the provided PTX was compiled with an unsupported toolchain."), `driver is that of Windows`)
}

// The commands of a fix are run as printed, and the doctor is asked again.
func TestDoctorsFixesMend(t *testing.T) {
	for name, setUp := range map[string]func(*clinic){
		"an opened name": func(c *clinic) { c.install("solver", "1.0", c.one("solver/core.so", opening("libcublas.so.11"))) },
		"a framework's need": func(c *clinic) {
			c.install("cupy-cuda12x", "13.3.0", c.one("cupy_backends/cuda/api/runtime.abi3.so", standin.Object{}))
		},
		"a late nvcc":                      func(c *clinic) { c.compilers("11"); c.install("deepspeed", "0.18.0", nil) },
		"the linker's name for the driver": func(c *clinic) { c.install("triton", "2.0.0", nil) },
		"mixed parts":                      func(c *clinic) { c.mixedTorch() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newClinic(t)
			c.driver("550.54.15")
			setUp(c)
			d := c.diagnose()
			if len(d.Findings) == 0 {
				t.Fatalf("nothing to mend:\n%s", d.text)
			}
			_, commands, _ := strings.Cut(d.Findings[0].Fix, ":\n")
			script := strings.ReplaceAll(commands, "gpuenv shell", "gpuenv sync") + "\ngpuenv doctor"
			c.match(c.run("sh", "-ec", script), `^The GPU stack is fine\.$`)
		})
	}
}
