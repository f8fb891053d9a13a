package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate"
	"gpuenv/activate/elffile"
	"gpuenv/activate/environ"
	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/problem"
)

// snapshot is a running process as /proc shows it.
type snapshot struct {
	image
	command  string // its first argument
	env      environ.Env
	replaced []string // GPU libraries whose files were deleted after it loaded them
}

func procFile(pid int, name string) string { return fmt.Sprintf("/proc/%d/%s", pid, name) }

func takeSnapshot(pid int) (*snapshot, error) {
	variables, err := os.ReadFile(procFile(pid, "environ"))
	if err != nil {
		return nil, err
	}
	maps, err := os.ReadFile(procFile(pid, "maps"))
	if err != nil {
		return nil, err
	}
	s := &snapshot{env: environ.Parse(strings.Split(string(variables), "\x00")), image: image{seen: map[string]string{}}}
	s.env = withPreloading(s.env, string(maps))
	s.libraryPath = s.env["LD_LIBRARY_PATH"]
	s.program, _ = os.Readlink(procFile(pid, "exe")) // a kernel thread has none
	arguments, _ := os.ReadFile(procFile(pid, "cmdline"))
	s.command, _, _ = strings.Cut(string(arguments), "\x00")
	var paths []string
	for line := range strings.Lines(string(maps)) {
		if i := strings.Index(line, "/"); i >= 0 && strings.Contains(line[:i], "-xp ") {
			paths = appendOnce(paths, strings.TrimSuffix(line[i:], "\n"))
		}
	}
	// The kernel maps from the top down, so the end of the list was mostly loaded first.
	for _, path := range slices.Backward(paths) {
		s.addMapping(path)
	}
	return s, nil
}

func (s *snapshot) addMapping(path string) {
	if gone, ok := strings.CutSuffix(path, " (deleted)"); ok {
		if isGPU(gone) {
			s.replaced = append(s.replaced, gone)
		}
		return
	}
	f, err := elffile.Read(path)
	if err != nil || path == s.program {
		return
	}
	name := f.Soname
	if name == "" || s.seen[name] != "" {
		name = path
	}
	s.seen[name], s.opens = path, append(s.opens, call{name: name})
	s.usesGPU = s.usesGPU || isGPU(name) || isTorch(name)
}

// examineProcess judges what a running process has loaded, and what its own environment would let it load next.
func (e *exam) examineProcess(pid int) error {
	s, err := takeSnapshot(pid)
	if errors.Is(err, fs.ErrPermission) {
		return problem.BadInput("process %d cannot be read: %w", pid, err).Hint("run the doctor as the user who owns the process")
	} else if err != nil {
		return problem.BadInput("there is no process %d", pid).Hint("in a notebook, `import os; os.getpid()` gives the kernel's")
	}
	e.env, e.system.Replaced = s.env, nil
	if dir, err := os.Readlink(procFile(pid, "cwd")); err == nil {
		e.dir = dir
	}
	e.checked = append(e.checked, fmt.Sprintf("process %d (%s), with its own environment", pid, s.program))
	ours, _ := os.Readlink("/proc/self/ns/mnt")
	if theirs, err := os.Readlink(procFile(pid, "ns/mnt")); err == nil && theirs != ours {
		e.add(Finding{
			Kind: unreadable, Severity: warning, Evidence: []string{"its paths were read as they are here"},
			Summary: fmt.Sprintf("process %d has its own mounts, as in a container or under --isolate, so it may see other files", pid),
			Fix:     "run the doctor in the same container, or under `gpuenv run --isolate`",
		})
	}
	e.usePython(e.pythonOf(s))
	e.checkDriver()
	e.checkImage(&s.image, false)
	if e.python != nil {
		e.checkEnvironment()
	}
	for _, path := range s.replaced {
		e.add(Finding{
			Kind: drift, Severity: warning, File: path, topic: filepath.Dir(path), Evidence: []string{path + " (deleted)"}, Fix: "start the process again",
			Summary: filepath.Base(path) + " was replaced after the process loaded it, so parts that load later may be of another release",
		})
	}
	e.checkInheritance(pid, s)
	return nil
}

// pythonOf goes by the path that the process was started by: its real program is the base installation's.
func (e *exam) pythonOf(s *snapshot) *pyenv.Env {
	if python := e.pythonSeenIn(&s.image); python != nil {
		return python
	}
	command := s.command
	if found := e.onPath(command); !strings.Contains(command, "/") && len(found) > 0 {
		command = found[0]
	} else if !filepath.IsAbs(command) {
		command = filepath.Join(e.dir, command)
	}
	switch {
	case isPython(command):
		return pyenv.OfInterpreter(command, e.getenv)
	case isPython(s.program) || e.env["VIRTUAL_ENV"] != "":
		return e.defaultPython()
	}
	return nil
}

func (e *exam) pythonSeenIn(i *image) *pyenv.Env {
	for _, c := range i.opens {
		if path := i.seen[c.name]; !isGPU(path) {
			if python := e.pythonHolding(path); python != nil {
				return python
			}
		}
	}
	return nil
}

// checkInheritance compares the search path of a process with this shell's, where no finding has done so yet.
func (e *exam) checkInheritance(pid int, s *snapshot) {
	if slices.ContainsFunc(e.absences, func(a absence) bool { return a.kind == envNotInherited }) {
		return
	}
	f := Finding{Kind: envNotInherited, Severity: warning, File: procFile(pid, "environ"), topic: "process", Fix: e.launcherFix()}
	f.Summary = fmt.Sprintf("process %d did not inherit the folders with GPU libraries that this shell searches", pid)
	if view := s.env[activate.ViewVariable]; view != "" && e.project != nil && e.project.view != "" && view != e.project.view {
		f.Kind, f.Fix = drift, "start it again to give it the stack that is locked now"
		f.Summary = fmt.Sprintf("process %d runs on another stack than the one that is locked now", pid)
	}
	for _, dir := range searchFolders(e.caller) {
		if !slices.Contains(searchFolders(s.env), dir) && len(e.listing(dir)) > 0 {
			f.say("%s is on LD_LIBRARY_PATH here, and not in the process", dir)
		}
	}
	if len(f.Evidence) > 0 {
		e.add(f)
	}
}

// checkImage replays a real process in the model, with each name bound to the file that it really got, and judges that.
func (e *exam) checkImage(i *image, failed bool) {
	if !i.usesGPU {
		return
	}
	outer := e.env
	defer func() { e.env = outer }()
	e.env = environ.Parse(append([]string{"LD_LIBRARY_PATH=" + i.libraryPath}, outer.Pairs()...))
	program := i.program
	if found := e.onPath(program); !strings.Contains(program, "/") && len(found) > 0 {
		program = found[0]
	}
	sc := e.start(program, i.seen)
	whole := &subject{role: named, title: filepath.Base(program), program: program}
	sc.subjects = []*subject{whole}
	sc.credit(whole)
	for _, c := range i.opens {
		if path := i.seen[c.name]; path != "" || isGPU(c.name) {
			e.replay(sc, c, path, failed)
		}
	}
	e.openNeeds(sc, whole)
	e.openLate(sc)
	sc.credit(whole)
	e.checkScene(sc)
	for _, s := range sc.subjects {
		e.checkBuild(s, sc)
		if s.dist.Name != "" {
			e.checked = appendOnce(e.checked, s.describe())
			e.checkInstalled([]pyenv.Distribution{s.dist})
		}
	}
}

func (e *exam) replay(sc *scene, c call, path string, failed bool) {
	asker := sc.subjects[0]
	caller := sc.Loaded(c.by)
	if caller != nil && sc.askers[caller.Found] != nil {
		asker = sc.askers[caller.Found]
	}
	if i := slices.IndexFunc(e.subjects, func(s *subject) bool { return path != "" && s.holds(path) }); i >= 0 {
		asker = e.subjects[i]
		sc.subjects = appendOnce(sc.subjects, asker)
	}
	// The trace does not tell RTLD_GLOBAL, and assuming it never invents an undefined symbol.
	l := sc.Open(c.name, caller, true)
	sc.credit(asker)
	// Programs try several names for one library, and cuDNN's parts are judged by what it is known to need.
	component, _ := componentOf(c.name)
	ownPart := caller != nil && component.Name != "" && strings.HasPrefix(family(caller), component.Name+" ")
	if l.Winner == nil && !sc.sawAny(stemOf(c.name)) && !ownPart {
		sc.wishes = append(sc.wishes, wish{[]*loader.Lookup{l}, filepath.Base(c.name), failureIf(failed)})
	}
}

func (sc *scene) sawAny(stem string) bool {
	for name := range sc.seen {
		if stemOf(name) == stem {
			return true
		}
	}
	return false
}
