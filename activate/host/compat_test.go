package host

import (
	"os"
	"strings"
	"testing"

	"gpuenv/activate/environ"
	"gpuenv/testdata/standin"
)

// The note of the real libcuda 595.45.04.
const note595 = `{"format":1,"CUDA version":"13.2","driver":[535,570,580,590,595],"device":[1,2,7,8,9,10,11,12,13,14]}`

// pretendDriver makes a machine with one GPU, and returns the folder of its driver.
func pretendDriver(t *testing.T, module, gpu string) string {
	root, machine := t.TempDir(), standin.Host{Driver: module, GPUs: []standin.GPU{{Name: gpu, Capability: "[N/A]"}}}
	machine.Write(t, root)
	t.Setenv("GPUENV_SYSROOT", root)
	t.Setenv("PATH", root+"/usr/bin:"+os.Getenv("PATH"))
	t.Setenv("LD_LIBRARY_PATH", "")
	return root + "/" + machine.DriverDir()
}

func putOnLibraryPath(t *testing.T, files standin.Tree) {
	dir := t.TempDir()
	files.Write(t, dir)
	t.Setenv("LD_LIBRARY_PATH", dir)
}

func wantDriver(t *testing.T, driver, obstacle string) {
	t.Helper()
	for name, m := range map[string]Machine{"Quick": Quick(), "Detect": Detect(t.Context())} {
		got := ""
		if m.Compat != nil {
			got = m.Compat.Obstacle
		}
		if m.Driver.String() != driver || !strings.Contains(got, obstacle) || (got == "") != (obstacle == "") {
			t.Errorf("%s gives driver %s and the obstacle %q, want %s and %q", name, m.Driver, got, driver, obstacle)
		}
	}
}

func TestCompatDriverCountsWhereItWorks(t *testing.T) {
	for _, test := range []struct{ name, module, gpu, compat, note, want, obstacle string }{
		{"a listed branch", "535.54.03", "NVIDIA A100", "595.45.04", note595, "595.45.04", ""},
		{"a branch that is not listed", "550.54.15", "NVIDIA A100", "595.45.04", note595, "550.54.15", "535, 570, 580, 590, 595"},
		{"a newer module", "595.58.03", "NVIDIA A100", "595.45.04", note595, "595.58.03", "older kernel module"},
		{"the module's own release", "595.45.04", "NVIDIA GeForce RTX 4090", "595.45.04", note595, "595.45.04", ""},
		{"a workstation GPU", "535.54.03", "NVIDIA RTX A6000", "595.45.04", note595, "595.45.04", ""},
		{"a GeForce", "535.54.03", "NVIDIA GeForce RTX 4090", "595.45.04", note595, "535.54.03", "consumer GPU"},
		{"a Titan", "535.54.03", "NVIDIA TITAN RTX", "595.45.04", note595, "535.54.03", "consumer GPU"},
		{"a GPU that the driver dropped", "535.54.03", "Tesla V100", "595.45.04", note595, "535.54.03", "no longer supports the Tesla V100"},
		{"that GPU's last driver", "535.54.03", "Tesla V100", "580.82.07", "", "580.82.07", ""},
		{"no note", "470.82.01", "Tesla T4", "550.54.15", "", "550.54.15", ""},
		{"a damaged note", "550.54.15", "Tesla T4", "595.45.04", `{"driver":[535`, "595.45.04", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			pretendDriver(t, test.module, test.gpu)
			putOnLibraryPath(t, standin.CompatDriver(t, test.compat, test.note))
			wantDriver(t, test.want, test.obstacle)
		})
	}
}

// Older container runtimes mount the image's compatibility driver into the folder of the host's.
func TestCompatDriverBesideTheHosts(t *testing.T) {
	dir := pretendDriver(t, "535.54.03", "NVIDIA A100")
	standin.CompatDriver(t, "595.45.04", note595).Write(t, dir)
	wantDriver(t, "595.45.04", "")
}

func TestAnUpgradeUnderTheKernelIsNoCompatDriver(t *testing.T) {
	dir := pretendDriver(t, "535.54.03", "NVIDIA A100")
	upgrade := standin.CompatDriver(t, "595.45.04", note595)
	upgrade["libnvidia-ml.so.595.45.04"] = standin.Object{Soname: "libnvidia-ml.so.1"}.File(t)
	upgrade.Write(t, dir)
	wantDriver(t, "535.54.03", "")
}

func TestCompatDriverUnderItsSonameAlone(t *testing.T) {
	for module, want := range map[string]string{"535.54.03": "595.45.04", "595.58.03": "595.58.03"} {
		pretendDriver(t, module, "NVIDIA A100")
		putOnLibraryPath(t, standin.Tree{"libcuda.so.1": standin.CompatDriver(t, "595.45.04", note595)["libcuda.so.595.45.04"]})
		wantDriver(t, want, "")
	}
}

func TestCompatDriverOverAModuleThatOnlySMISees(t *testing.T) {
	pretendDriver(t, "535.54.03", "NVIDIA A100")
	putOnLibraryPath(t, standin.CompatDriver(t, "595.45.04", note595))
	t.Setenv("GPUENV_SYSROOT", t.TempDir())
	if m := Detect(t.Context()); m.Driver.String() != "595.45.04" || m.Module.String() != "535.54.03" {
		t.Errorf("%+v", m)
	}
}

func TestCompatDriverOfAnEarlierActivationDoesNotCount(t *testing.T) {
	pretendDriver(t, "535.54.03", "NVIDIA A100")
	dir := t.TempDir()
	standin.CompatDriver(t, "595.45.04", note595).Write(t, dir)
	for name, value := range (environ.Env{}).With([]environ.Change{{Name: "LD_LIBRARY_PATH", Op: environ.Prepend, Value: dir}}) {
		t.Setenv(name, value)
	}
	wantDriver(t, "535.54.03", "")
}

func TestRealCompatDriver(t *testing.T) {
	dir := os.Getenv("GPUENV_TEST_COMPAT")
	if dir == "" {
		t.Skip("GPUENV_TEST_COMPAT is not set")
	}
	pretendDriver(t, "535.54.03", "NVIDIA A100")
	t.Setenv("LD_LIBRARY_PATH", dir)
	wantDriver(t, "595.45.04", "")

	pretendDriver(t, "550.54.15", "NVIDIA A100")
	t.Setenv("LD_LIBRARY_PATH", dir)
	wantDriver(t, "550.54.15", "535, 570, 580, 590, 595")
}
