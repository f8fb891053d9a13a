package e2e

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

type finding struct {
	Kind, Severity, Summary, File, Fix string
	Evidence                           []string
}

type diagnosis struct {
	Verdict, Likeliest string
	Explained          *bool
	Findings           []finding
	Libraries          []struct {
		Soname, Version, Path string
		Loaded                bool
	}
	text string
}

// clinic is a world with a virtualenv in .venv, and short ways to furnish it.
type clinic struct {
	*world
	site string
}

func newClinic(t *testing.T) *clinic {
	w := newWorld(t)
	return &clinic{w, standin.SitePackages(t, w.path(".venv"))}
}

var (
	a100    = standin.GPU{Name: "NVIDIA A100-SXM4-40GB", Capability: "8.0"}
	rtx5090 = standin.GPU{Name: "NVIDIA GeForce RTX 5090", Capability: "12.0"}
)

func (c *clinic) system(name string) string { return filepath.Join(c.getenv("GPUENV_SYSROOT"), name) }

// machine gives the world a driver, and returns the folder of its libraries.
func (c *clinic) machine(h standin.Host) string {
	if h.GPUs == nil {
		h.GPUs = []standin.GPU{a100}
	}
	h.Write(c.t, c.system(""))
	c.prepend("PATH", c.system("usr/bin"))
	return c.system(h.DriverDir())
}

func (c *clinic) driver(release string) string { return c.machine(standin.Host{Driver: release}) }

func (c *clinic) prepend(variable, dir string) {
	c.setenv(variable, strings.TrimSuffix(dir+":"+c.getenv(variable), ":"))
}

// toolkit unpacks components into a folder, and returns its lib folder.
func (c *clinic) toolkit(dir string, specs ...string) string {
	standin.Files(c.t, specs...).Write(c.t, c.path(dir))
	return c.path(dir + "/lib")
}

func (c *clinic) search(dir string) { c.prepend("LD_LIBRARY_PATH", dir) }

func (c *clinic) install(name, release string, files standin.Tree, requires ...string) {
	standin.Distribution{Name: name, Version: release, Files: files, Requires: requires}.Install(c.t, c.path(".venv"))
}

func (c *clinic) wheels(specs ...string) {
	for _, wheel := range standin.Wheels(c.t, specs...) {
		wheel.Install(c.t, c.path(".venv"))
	}
}

func (c *clinic) torch(release string, specs ...string) {
	c.wheels(specs...)
	standin.Torch(c.t, release, specs...).Install(c.t, c.path(".venv"))
}

// one is a tree of one library, named by its soname.
func (c *clinic) one(name string, object standin.Object) standin.Tree {
	object.Soname = filepath.Base(name)
	return standin.Tree{name: object.File(c.t)}
}

// cache writes an ld.so.cache that lists the paths, which lie below the system's root, in that order.
func (c *clinic) cache(paths ...string) {
	le := binary.LittleEndian
	data := append(le.AppendUint32([]byte("glibc-ld.so.cache1.1"), uint32(len(paths))), make([]byte, 24)...)
	flags := map[string]uint32{"amd64": 0x0303, "arm64": 0x0a03}[runtime.GOARCH]
	var names string
	for _, path := range paths {
		start := 48 + 24*len(paths) + len(names)
		data = le.AppendUint32(le.AppendUint32(le.AppendUint32(data, flags), uint32(start+len(filepath.Dir(path))+1)), uint32(start))
		data, names = append(data, make([]byte, 12)...), names+path+"\x00"
	}
	c.write(c.system("etc/ld.so.cache"), string(data)+names)
}

// fatbin is C for device code with one entry of machine code for each architecture, and one of PTX unless ptx is 0.
func fatbin(ptx, isaMajor, isaMinor int, architectures ...int) string {
	var entries []string
	for _, sm := range architectures {
		entries = append(entries, fmt.Sprintf("0x01010002, 32, 0, 0, 0, 0, 0x10007, %d", sm))
	}
	if ptx != 0 {
		entries = append(entries, fmt.Sprintf("0x01010001, 32, 0, 0, 0, 0, %d, %d", isaMajor<<16|isaMinor, ptx))
	}
	return fmt.Sprintf(`__attribute__((section(".nv_fatbin"), aligned(8))) const unsigned device_code[] = {0xba55ed50, 0x100001, %d, 0, %s};`,
		32*len(entries), strings.Join(entries, ", "))
}

// diagnose runs the doctor, and checks what holds for every answer.
func (c *clinic) diagnose(args ...string) diagnosis {
	c.t.Helper()
	got := c.finish(c.command("gpuenv", append([]string{"doctor", "--json"}, args...)...))
	d := diagnosis{text: got.stdout}
	if err := json.Unmarshal([]byte(got.stdout), &d); err != nil {
		c.t.Fatalf("%v: status %d\n%s%s", err, got.status, got.stdout, got.stderr)
	}
	status := 0
	for _, f := range d.Findings {
		if f.Severity == "error" {
			status = 1
		}
		if f.Fix == "" || f.Summary == "" || strings.Contains(f.Fix, "sudo") || strings.Contains(f.Fix, "ln -s") {
			c.t.Errorf("a finding needs a summary and a fix without sudo or links: %+v", f)
		}
	}
	if got.status != status {
		c.t.Errorf("exit status %d, want %d\n%s%s", got.status, status, got.stdout, got.stderr)
	}
	return d
}

// finds wants the first finding to be of a kind and severity, to blame a file with that ending, and to match the patterns.
func (c *clinic) finds(d diagnosis, kind, severity, file string, patterns ...string) {
	c.t.Helper()
	if len(d.Findings) == 0 {
		c.t.Fatalf("want %s, got nothing:\n%s", kind, d.text)
	}
	f := d.Findings[0]
	if f.Kind != kind || f.Severity != severity || !strings.HasSuffix(f.File, file) {
		c.t.Errorf("want first %s[%s] that blames %q:\n%s", severity, kind, file, d.text)
	}
	c.match(f.Summary+"\n"+strings.Join(f.Evidence, "\n")+"\n"+f.Fix, patterns...)
}

func (c *clinic) healthy(d diagnosis) {
	c.t.Helper()
	if len(d.Findings) > 0 && d.Findings[0].Severity == "error" {
		c.t.Errorf("a healthy set-up has an error:\n%s", d.text)
	}
}

func either[T any](broken bool, ifBroken, ifHealthy T) T {
	if broken {
		return ifBroken
	}
	return ifHealthy
}
