package e2e

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpuenv/resolver/nvidia"
	"gpuenv/testdata/standin"
)

// trial is one real stack in a world of its own, which holds the installer's cache too and is removed afterwards.
type trial struct {
	*world
	realStack
	installer string
}

func newTrial(t *testing.T, stack realStack, installer string) *trial {
	for _, tool := range []string{"uv", "micromamba"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Fatalf("install %s: real stacks come through it", tool)
		}
	}
	r := &trial{newWorld(t), stack, installer}
	r.setenv("GPUENV_INDEX", "")
	r.setenv("GPUENV_OFFLINE", "1")
	r.setenv("PYTHONDONTWRITEBYTECODE", "1")
	if stack.conda != "" {
		r.write(r.dependencyFile(), "channels: [conda-forge]\ndependencies:\n  - "+strings.Join(strings.Fields(stack.conda), "\n  - ")+"\n")
	} else {
		r.write(r.dependencyFile(), strings.Join(strings.Fields(stack.packages), "\n")+"\n")
	}
	return r
}

func (r *trial) dependencyFile() string {
	if r.conda != "" {
		return "environment.yml"
	}
	return "requirements.txt"
}

func (r *trial) interpreter() string { return r.path(".venv/bin/python") }

// copyIn gives a world whose variables can change without touching the trial's.
func (r *trial) copyIn(dir string) *world { return &world{t: r.t, root: r.root, dir: dir, env: r.env} }

// outside runs an installer with the caller's own settings, and so with the network.
func (r *trial) outside(name string, args ...string) {
	r.t.Helper()
	cmd := r.command(name, args...)
	cache := cmp.Or(os.Getenv("UV_CACHE_DIR"), r.path("../cache"))
	cmd.Env = append(os.Environ(), "VIRTUAL_ENV="+r.path(".venv"), "TMPDIR="+r.getenv("TMPDIR"), "UV_CACHE_DIR="+cache, "UV_PYTHON_DOWNLOADS=never",
		"PIP_NO_CACHE_DIR=1", "CONDA_PKGS_DIRS="+r.path("../cache"), "CONDA_OVERRIDE_CUDA=12.9")
	if got := r.finish(cmd); got.status != 0 {
		r.t.Fatalf("%s %q: exit status %d\n%s%s", name, args, got.status, got.stdout, got.stderr)
	}
}

// basePython finds the stack's release of Python on PATH, or else takes conda-forge's.
func (r *trial) basePython() string {
	if found, err := exec.Command("python"+r.python, "-c", "import ensurepip, sys; print(sys.executable)").Output(); err == nil {
		return strings.TrimSpace(string(found))
	}
	r.outside("micromamba", "create", "-y", "-q", "-p", r.path("../python"), "-c", "conda-forge", "python="+r.python)
	return r.path("../python/bin/python")
}

func (r *trial) install() {
	r.t.Helper()
	_, err := os.Stat(r.interpreter())
	switch {
	case r.conda != "":
		r.outside("micromamba", "create", "-y", "-q", "-p", r.path(".venv"), "-f", r.dependencyFile())
		return
	case err == nil:
	case r.installer == "uv":
		r.outside("uv", "venv", "--python", r.basePython())
	default:
		r.outside(r.basePython(), "-m", "venv", ".venv")
	}
	binaries := ":all:"
	if r.early { // an old TensorFlow needs some small packages of pure Python that have no wheel
		binaries = "numpy,scipy,h5py,grpcio"
	}
	r.pip("install", "--only-binary", binaries, "-r", r.dependencyFile())
}

func (r *trial) pip(verb string, args ...string) {
	r.t.Helper()
	if r.installer == "uv" {
		r.outside("uv", slices.Concat([]string{"pip", verb}, args)...)
		return
	}
	quiet := map[string]string{"install": "--no-compile", "uninstall": "-y"}[verb]
	r.outside(r.interpreter(), slices.Concat([]string{"-m", "pip", verb, quiet}, args)...)
}

// serveArchives repacks NVIDIA's wheels as an index on loopback, and has gpuenv use it.
func (r *trial) serveArchives(specs string) {
	r.t.Helper()
	index, unpacked := r.path("../index"), r.path("../unpacked")
	for _, spec := range strings.Fields(specs) {
		wheel := standin.Wheels(r.t, spec)[0]
		r.outside("uv", "pip", "install", "--no-cache", "--no-deps", "--only-binary", ":all:", "--python", "python3", "--target", unpacked, wheel.Name+"=="+wheel.Version)
		folders, err := filepath.Glob(unpacked + "/nvidia/[a-z]*")
		if r.check(err); len(folders) != 1 {
			r.t.Fatalf("%s unpacks to %q, not to one folder", wheel.Name, folders)
		}
		standin.PublishFolder(r.t, index, spec, folders[0])
		r.check(os.RemoveAll(unpacked))
	}
	r.setenv("GPUENV_INDEX", r.serve(index))
	r.unsetenv("GPUENV_OFFLINE")
}

// serveChannel has micromamba download the conda packages of the lock, and serves them on loopback.
// An index that has nothing of use stands in for NVIDIA's.
func (r *trial) serveChannel() {
	r.t.Helper()
	channel := r.path("../channel/linux-64")
	r.check(os.MkdirAll(channel, 0o755))
	for _, locked := range lockedCondaPackages(r.t, r.path("gpuenv.lock")) {
		name, rest, _ := strings.Cut(strings.TrimSuffix(strings.TrimSuffix(locked.File(), ".conda"), ".tar.bz2"), "-")
		r.outside("micromamba", "create", "-y", "-q", "-p", r.path("../unused"), "-c", "conda-forge", "--no-deps", "--download-only", name+"="+strings.Replace(rest, "-", "=", 1))
		r.check(filepath.WalkDir(r.path("../cache"), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == locked.File() {
				return os.Link(path, filepath.Join(channel, locked.File()))
			}
			return err
		}))
	}
	standin.Index(r.t, r.path("../index"), "cudart@12.4.1")
	r.setenv("GPUENV_INDEX", r.serve("../index"))
	r.setenv("GPUENV_CONDA", r.serve("../channel"))
	r.unsetenv("GPUENV_OFFLINE")
}

// forget removes all that gpuenv has written.
func (r *trial) forget() {
	for _, name := range []string{"gpuenv.toml", "gpuenv.lock", ".gpuenv", r.getenv("GPUENV_HOME")} {
		removeTree(r.path(name))
	}
}

// works runs the stack's code under gpuenv. By /proc/self/maps, every locked library that it has loaded must be the view's file.
func (r *trial) works(flags ...string) {
	r.t.Helper()
	got := r.exits(0, "gpuenv", slices.Concat([]string{"run"}, flags, []string{"--", "python", "-c", r.code + `print(open("/proc/self/maps").read())`})...)
	r.logWhatGpuenvSaid(got.stderr)
	r.loadsTheLock(got.stdout)
}

// loadsTheLock judges the text of a /proc/self/maps.
func (r *trial) loadsTheLock(maps string) {
	r.t.Helper()
	view, err := filepath.Glob(r.path(".gpuenv/default/lib/*.so*"))
	r.check(err)
	stack := r.listedStack()
	var loaded []string
	for _, path := range mappedFiles(maps) {
		component, _ := nvidia.OfLibrary(filepath.Base(path))
		if len(stack.versions(component.Name)) == 0 {
			continue
		}
		loaded = append(loaded, component.Name)
		if !stack.leavesAnother(component.Name) && !slices.ContainsFunc(view, func(own string) bool { return isSameFile(own, path) }) {
			r.t.Errorf("%s loaded, and it is not the locked file", path)
		}
	}
	for _, component := range strings.Fields(r.loads) {
		if !slices.Contains(loaded, component) {
			r.t.Errorf("%s did not load, only %s", component, loaded)
		}
	}
}

func (r *trial) logWhatGpuenvSaid(stderr string) {
	for line := range strings.Lines(stderr) {
		if word, _, _ := strings.Cut(line, " "); slices.Contains([]string{"Locked", "Downloading", "Redirected", "warning:"}, word) {
			r.t.Log(strings.TrimSpace(line))
		}
	}
}

func mappedFiles(maps string) []string {
	var all []string
	for line := range strings.Lines(maps) {
		if fields := strings.Fields(line); len(fields) == 6 && filepath.IsAbs(fields[5]) && !slices.Contains(all, fields[5]) {
			all = append(all, fields[5])
		}
	}
	return all
}

func isSameFile(a, b string) bool {
	one, errOne := os.Stat(a)
	other, errOther := os.Stat(b)
	return errOne == nil && errOther == nil && os.SameFile(one, other)
}

// listFiles describes each file of the Python environment. Reading gigabytes for a digest would add little to size and time.
func (r *trial) listFiles() []string {
	var all []string
	r.check(filepath.WalkDir(r.path(".venv"), func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			all = append(all, fmt.Sprint(name, " ", info.Mode(), " ", info.Size(), " ", info.ModTime().UnixNano()))
		}
		return err
	}))
	slices.Sort(all)
	return all
}

func (r *trial) isUnchanged(before []string) {
	r.t.Helper()
	now := r.listFiles()
	for _, file := range slices.Concat(before, now) {
		_, was := slices.BinarySearch(before, file)
		if _, is := slices.BinarySearch(now, file); was != is {
			r.t.Fatalf("the Python environment has changed: %s (there before: %v)", file, was)
		}
	}
}

// leavesAnother reports whether the lock has adopted two releases of one soname, of which either may load.
func (s listedStack) leavesAnother(component string) bool {
	for _, c := range s.Components {
		if c.Name == component && len(c.Left) > 0 {
			return true
		}
	}
	return false
}
