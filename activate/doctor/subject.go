package doctor

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/internal/sh"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// role is why something is examined, which decides how much is known of it.
type role int

const (
	framework role = iota // a package of data/packages.tsv
	other                 // any other package that links a GPU library or PyTorch
	named                 // a file on the command line, or a process's program
	ambient               // whatever the search path offers
)

// subject is something that loads GPU libraries.
type subject struct {
	role    role
	title   string
	program string   // the program to start, if it is one
	files   []string // the libraries to open; a leading + means RTLD_GLOBAL
	after   *subject // what it imports first

	dist    pyenv.Distribution
	habit   habit
	build   frameworks.Build // zero if unknown
	cuda    version.Version  // what it was built with, if known
	cpuOnly bool
}

func (s *subject) describe() string {
	if s.cuda.IsZero() {
		return s.title
	}
	return s.title + ", built for CUDA " + s.cuda.String()
}

// canShare reports whether it is worth playing in one process with another subject.
func (s *subject) canShare() bool { return s.program == "" && s.role != other }

// holds reports whether a file is the subject's own.
func (s *subject) holds(path string) bool {
	if s.habit.module != "" && (below(path, filepath.Join(s.dist.Site, s.habit.module)) || below(path, filepath.Join(s.dist.Site, s.habit.module+".libs"))) {
		return true
	}
	return slices.ContainsFunc(s.files, func(file string) bool { return strings.TrimPrefix(file, "+") == tidy(path) })
}

// place is the file to blame for the subject as a whole.
func (s *subject) place() string {
	if len(s.files) > 0 && s.program == "" {
		return strings.TrimPrefix(s.files[len(s.files)-1], "+")
	}
	return cmp.Or(s.program, s.dist.Info)
}

// openFiles chooses the Python environment, and returns a subject for each file that is not one.
func (e *exam) openFiles(files []string) ([]*subject, error) {
	python := e.defaultPython()
	var binaries []string
	for _, file := range files {
		path, _ := filepath.Abs(file)
		stat, err := os.Stat(path)
		if _, linkErr := os.Lstat(path); linkErr != nil && errors.Is(err, fs.ErrNotExist) {
			return nil, problem.BadInput("%s does not exist", file).Hint("name a program, a library or a virtualenv; to watch a command, use `gpuenv doctor -- COMMAND`")
		}
		switch {
		case err == nil && stat.IsDir():
			if python, err = pyenv.Open(path, e.getenv); err != nil {
				return nil, err
			}
		case err == nil && isPython(path):
			python = pyenv.OfInterpreter(path, e.getenv)
		default:
			python, binaries = cmp.Or(e.pythonHolding(path), python), append(binaries, path)
		}
	}
	e.usePython(python)
	var subjects []*subject
	for _, path := range binaries {
		subjects = append(subjects, e.fileSubject(path))
	}
	return subjects, nil
}

func isPython(path string) bool {
	rest, ok := strings.CutPrefix(filepath.Base(path), "python")
	return ok && strings.Trim(rest, "0123456789.t") == ""
}

// fileSubject reports a file that cannot be read, and then returns a subject that loads nothing.
func (e *exam) fileSubject(path string) *subject {
	s := &subject{role: named, title: filepath.Base(path)}
	f, err := e.system.Read(path)
	if err == nil && !f.Native() {
		err = errors.New("it is built for another processor")
	}
	if err != nil {
		fix := "install it again"
		if errors.Is(err, elffile.ErrNotELF) {
			fix = advice("name a program or a library; to watch a script, run it", "gpuenv doctor -- "+sh.Word(path))
		}
		e.reportUnreadable(path, err, failure).Fix = fix
		return s
	}
	if i := slices.IndexFunc(e.subjects, func(known *subject) bool { return known.holds(path) }); i >= 0 {
		part := *e.subjects[i]
		part.files = appendOnce(slices.Clone(part.files), path)
		return &part
	}
	if f.PIE || f.Interpreter != "" && f.Soname == "" || !f.Dynamic {
		s.program = path
		return s
	}
	s.files = []string{path}
	if slices.ContainsFunc(f.Needed, isTorch) {
		s.after = e.torch()
	}
	return s
}

func (e *exam) reportUnreadable(path string, err error, severity Severity) *Finding {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		path, err = cmp.Or(path, cause.Path), cause.Err
	}
	fix := "install it again, or remove it"
	if errors.Is(err, fs.ErrPermission) {
		fix = advice("have its owner make it readable", "chmod a+rX "+sh.Word(tidy(path)))
	}
	return e.add(Finding{
		Kind: unreadable, Severity: severity, File: tidy(path), topic: tidy(path), Fix: fix,
		Summary: filepath.Base(path) + " cannot be read: " + err.Error(), Evidence: []string{tidy(path)},
	})
}

// ambient opens every GPU library that a program with no run path would find.
func (e *exam) ambient() *subject {
	s := &subject{role: ambient, title: "a program"}
	bare := e.start("", nil)
	dirs := e.usualFolders()
	if e.project != nil && e.project.view != "" {
		dirs = []string{filepath.Join(e.project.view, "lib")} // the host's other libraries are not the project's concern
	}
	for _, dir := range dirs {
		for _, name := range e.listing(dir) {
			if _, ok := componentOf(name); !ok || isPrivate(name) || !slices.Contains(s.files, name) && len(bare.Search(name, nil)) == 0 {
				continue
			}
			// The main library stands for its parts. It is known by its soname, which the file may not be able to tell.
			if suffix := suffixOf(name); suffix.Len() > 0 && suffix.Len() <= 2 && isMain(name) {
				s.files = appendOnce(s.files, name)
			}
		}
	}
	return s
}

// framework is the name under which resolver/frameworks has the subject's builds.
func (s *subject) framework() string {
	if s.habit.module == "cv2" {
		return "opencv"
	}
	return cmp.Or(frameworks.Framework(s.dist.Name), s.dist.Name)
}
