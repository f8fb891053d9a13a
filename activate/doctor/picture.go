package doctor

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"gpuenv/activate/environ"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/loader"
	"gpuenv/activate/project"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// picture is all that the checks know. It is complete before the first of them runs, and they do not change it.
// Only the contents of files are read later, when a check asks for them, and those are read once.
type picture struct {
	settings project.Settings
	machine  host.Machine // its Driver is that of the libcuda that loads
	system   *loader.System
	cache    fileCache
	dir      string
	env      environ.Env    // of the processes that are judged
	caller   environ.Env    // of gpuenv itself, activated; it differs from env only for a running process
	project  *lockedProject // nil outside one

	python     *pythonEnv // never nil; it is empty where there is no Python
	frameworks []*subject // the installed packages that have a profile

	driverLookups []driverLookup
	processes     []*process
	examined      []pyenv.Distribution // the packages whose metadata is judged
	isWhole       bool                 // the whole environment is judged, and not just some files
	damaged       []damagedFile

	running *snapshot // the process that was named
	runs    []*run    // the commands that were watched
}

// damagedFile is something that could not be read while the picture was taken.
type damagedFile struct {
	path    string
	err     error
	isNamed bool // on the command line
}

// driverLookup is how a program with no run path fares when it opens one of the driver's libraries.
type driverLookup struct {
	*loader.Lookup
	proc *process
}

// newPicture starts a picture with the project, and the variables that the project gives.
func newPicture(settings project.Settings, env environ.Env, files []string) (*picture, error) {
	if runtime.GOOS != "linux" {
		return nil, problem.BadInput("the doctor knows only Linux's loader").
			Hint("run it on the machine where the program runs")
	}
	p := &picture{system: loader.NewSystem(), cache: newFileCache(), dir: settings.Dir, env: env, python: &pythonEnv{}}
	p.settings = followAttachment(settings, env, files)
	err := p.addProject()
	p.caller = p.env
	return p, err
}

func (p *picture) getenv(name string) string { return p.env[name] }

// addFiles adds the named programs and libraries. Where there is none, it adds a Python environment.
func (p *picture) addFiles(files []string) error {
	named, err := p.openFiles(files)
	if err != nil {
		return err
	}
	p.addDriver()
	if len(named) > 0 {
		p.addSubjects(named)
	} else {
		p.addEnvironment()
	}
	return nil
}

// addDriver opens the driver's libraries under each of their names. The libcuda that loads decides which driver counts.
func (p *picture) addDriver() {
	for _, name := range []string{libcuda, "libcuda.so", "libnvidia-ml.so.1"} {
		proc := p.start("", p.env, nil)
		p.driverLookups = append(p.driverLookups, driverLookup{proc.Open(name, nil, false), proc})
	}
	path := ""
	if winner := p.driverLookups[0].Winner; winner != nil {
		path = winner.Name
	}
	p.machine = p.machine.WithLibcuda(path)
}

// addEnvironment adds every package that uses a GPU and, failing those, whatever the search path offers.
func (p *picture) addEnvironment() {
	subjects := slices.Concat(p.frameworks, p.findOtherPackages())
	p.addSubjects(subjects)
	if len(subjects) == 0 || p.project != nil {
		p.processes = append(p.processes, p.simulate(p.anyProgram()))
	}
	p.examined, p.isWhole = p.python.installed, true
}

// addSubjects imports each subject alone, and each pair whose order of import changes what loads.
func (p *picture) addSubjects(subjects []*subject) {
	var shareable []*process
	for _, s := range subjects {
		alone := p.simulate(s)
		if p.processes = append(p.processes, alone); s.canShare() {
			shareable = append(shareable, alone)
		}
	}
	for _, a := range shareable {
		for _, b := range shareable {
			if a != b && disagree(a, b) {
				p.processes = append(p.processes, p.simulate(a.last(), b.last()))
			}
		}
	}
}

// openFiles chooses the Python environment, and returns a subject for each file that is not one.
func (p *picture) openFiles(files []string) ([]*subject, error) {
	python := p.defaultPython()
	var binaries []string
	for _, file := range files {
		path, _ := filepath.Abs(file)
		stat, err := os.Stat(path)
		if _, linkErr := os.Lstat(path); linkErr != nil && errors.Is(err, fs.ErrNotExist) {
			return nil, problem.BadInput("%s does not exist", file).
				Hint("name a program, a library or a virtualenv; to watch a command, use `gpuenv doctor -- COMMAND`")
		}
		switch {
		case err == nil && stat.IsDir():
			if python, err = pyenv.Open(path, p.getenv); err != nil {
				return nil, err
			}
		case err == nil && isPython(path):
			python = pyenv.OfInterpreter(path, p.getenv)
		default:
			python, binaries = cmp.Or(p.pythonHolding(path), python), append(binaries, path)
		}
	}
	p.addPython(python)
	var subjects []*subject
	for _, path := range binaries {
		s, err := p.subjectOfFile(path)
		if subjects = append(subjects, s); err != nil {
			p.damaged = append(p.damaged, damagedFile{path, err, true})
		}
	}
	return subjects, nil
}

// hasDriver reports whether anything speaks for a driver: a kernel module, nvidia-smi or a real libcuda.
func (p *picture) hasDriver() bool {
	if !p.machine.Module.IsZero() || p.hasGPU() {
		return true
	}
	_, found := host.DriverLibrary(libcuda, p.env["LD_LIBRARY_PATH"])
	return found
}

func (p *picture) hasGPU() bool { return len(p.machine.GPUs) > 0 || p.machine.Jetson }

// isCPUMachine reports whether nothing suggests that a GPU is meant to be used.
// Then there is no driver, and no GPU library but packages' private copies.
func (p *picture) isCPUMachine() bool {
	isShared := func(l pyenv.Library) bool { return l.Place != pyenv.Private }
	hasLibraries := func(dir string) bool { return len(p.listing(dir)) > 0 }
	return !p.hasDriver() && !slices.ContainsFunc(p.python.libraries, isShared) &&
		!slices.ContainsFunc(searchFolders(p.env), hasLibraries)
}

func (p *picture) inContainer() bool {
	isSet := func(name string) bool { return p.env[name] != "" }
	return p.machine.Container ||
		slices.ContainsFunc([]string{"NVIDIA_DRIVER_CAPABILITIES", "NVIDIA_VISIBLE_DEVICES", "container"}, isSet)
}

// onPath lists every program of that name on PATH.
func (p *picture) onPath(name string) []string {
	var all []string
	for _, dir := range filepath.SplitList(p.env["PATH"]) {
		if path := filepath.Join(dir, name); filepath.IsAbs(dir) && paths.IsProgram(path) {
			all = append(all, path)
		}
	}
	return all
}

// findProgram gives the path of a command as a shell would find it, or "".
func (p *picture) findProgram(command string) string {
	if strings.Contains(command, "/") {
		return command
	}
	return cmp.Or(p.onPath(command)...)
}

// values gives the values of some variables, with "" for those that are not set.
func (p *picture) values(names ...string) []string {
	all := make([]string, len(names))
	for i, name := range names {
		all[i] = p.env[name]
	}
	return all
}

// driver is the release to hold against what CUDA needs. It is zero where that is unknown.
func (p *picture) driver() version.Version { return p.machine.Driver }

func searchFolders(env environ.Env) []string {
	return strings.FieldsFunc(env["LD_LIBRARY_PATH"], func(r rune) bool { return r == ':' || r == ';' })
}
