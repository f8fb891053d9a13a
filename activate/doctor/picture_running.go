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
	"gpuenv/activate/internal/preload"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/problem"
)

// snapshot is a running process as /proc shows it.
type snapshot struct {
	image
	pid       int
	command   string // its first argument
	env       environ.Env
	replaced  []string // GPU libraries whose files were deleted after it loaded them
	hasMounts bool     // it is in another mount namespace than gpuenv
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
	s := &snapshot{pid: pid, image: image{seen: map[string]string{}}}
	s.env = withPreloading(environ.Parse(strings.Split(string(variables), "\x00")), string(maps))
	s.libraryPath = s.env["LD_LIBRARY_PATH"]
	s.program, _ = os.Readlink(procFile(pid, "exe")) // a kernel thread has none
	arguments, _ := os.ReadFile(procFile(pid, "cmdline"))
	s.command, _, _ = strings.Cut(string(arguments), "\x00")
	ours, _ := os.Readlink("/proc/self/ns/mnt")
	theirs, err := os.Readlink(procFile(pid, "ns/mnt"))
	s.hasMounts = err == nil && theirs != ours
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

// withPreloading gives a process's variables as they are in effect. A process that has called gpuenv.activate(), or
// that embeds an attached Python, has loaded a view's libraries by all their names. That is as if it searched the view.
func withPreloading(env environ.Env, maps string) environ.Env {
	for line := range strings.Lines(maps) {
		path := strings.TrimSuffix(line[max(strings.Index(line, "/"), 0):], "\n")
		if view, folders := preload.Origin(path); view != "" {
			env[activate.ViewVariable] = view
			env["LD_LIBRARY_PATH"] = strings.TrimSuffix(strings.Join(folders, ":")+":"+env["LD_LIBRARY_PATH"], ":")
			break
		}
	}
	return env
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
	s.usesGPU = s.usesGPU || isGPUOrBase(name)
}

// addRunning adds what a running process has loaded, and what its own variables would let it load next.
func (p *picture) addRunning(pid int) error {
	s, err := takeSnapshot(pid)
	if errors.Is(err, fs.ErrPermission) {
		return problem.BadInput("process %d cannot be read: %w", pid, err).
			Hint("run the doctor as the user who owns the process")
	} else if err != nil {
		return problem.BadInput("there is no process %d", pid).
			Hint("in a notebook, `import os; os.getpid()` gives the kernel's")
	}
	p.running, p.env, p.system.Replaced = s, s.env, nil
	if dir, err := os.Readlink(procFile(pid, "cwd")); err == nil {
		p.dir = dir
	}
	p.addPython(p.pythonOf(s))
	p.addDriver()
	p.addImage(&s.image, nil)
	if p.python.exists() {
		p.addEnvironment()
	}
	return nil
}

// pythonOf goes by the path that the process was started by, since its real program is the base installation's.
func (p *picture) pythonOf(s *snapshot) *pyenv.Env {
	if python := p.pythonSeenIn(&s.image); python != nil {
		return python
	}
	command := p.findProgram(s.command)
	if command == "" {
		command = s.command
	}
	if !filepath.IsAbs(command) {
		command = filepath.Join(p.dir, command)
	}
	switch {
	case isPython(command):
		return pyenv.OfInterpreter(command, p.getenv)
	case isPython(s.program) || p.env["VIRTUAL_ENV"] != "":
		return p.defaultPython()
	}
	return nil
}

func (p *picture) pythonSeenIn(i *image) *pyenv.Env {
	for _, c := range i.opens {
		if path := i.seen[c.name]; !isGPU(path) {
			if python := p.pythonHolding(path); python != nil {
				return python
			}
		}
	}
	return nil
}
