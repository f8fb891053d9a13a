package doctor

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/version"
)

// role is why something is examined, which decides how much is known of it.
type role int

const (
	framework role = iota // a package that has a profile
	other                 // any other package whose files use a GPU, or link a base
	named                 // a file on the command line, or a process's program
	anyone                // a program that opens whatever the search path offers
)

// subject is something that loads GPU libraries.
type subject struct {
	role    role
	title   string
	program string   // the program to start, if it is one
	files   []string // the libraries to open, in order
	global  []string // those of them that are opened with RTLD_GLOBAL
	base    *subject // the framework that it imports first, or nil

	// isScanned says that its files were found by their content. Nothing then tells which of them it really loads.
	isScanned bool

	dist     pyenv.Distribution
	binaries []string // of a framework: every library in its RECORD
	profile  profile
	build    frameworks.Build // zero if unknown
	cuda     version.Version  // what it was built with, if known
	cpuOnly  bool
}

func (s *subject) titleWithCUDA() string {
	if s.cuda.IsZero() {
		return s.title
	}
	return s.title + ", built for CUDA " + s.cuda.String()
}

func (s *subject) isPackage() bool { return s.dist.Name != "" }

// canShare reports whether it is worth importing in one process with another subject.
func (s *subject) canShare() bool { return s.program == "" && s.role != other }

// holds reports whether a file is the subject's own.
func (s *subject) holds(path string) bool {
	path = filepath.Clean(path) // a package's own run paths do not lead through links
	if module := filepath.Join(s.dist.Site, s.profile.module); s.profile.module != "" {
		if strings.HasPrefix(path, module+"/") || strings.HasPrefix(path, module+".libs/") {
			return true
		}
	}
	return slices.Contains(s.files, path) || slices.Contains(s.binaries, path)
}

// place is the file to blame for the subject as a whole.
func (s *subject) place() string {
	if len(s.files) > 0 && s.program == "" {
		return s.files[len(s.files)-1]
	}
	return cmp.Or(s.program, s.dist.Info)
}

// framework is the name under which resolver/frameworks has the subject's builds.
func (s *subject) framework() string {
	return cmp.Or(s.profile.framework, frameworks.Framework(s.dist.Name), s.dist.Name)
}

// variantsOf lists the subject's other files whose paths differ from this one's only in their numbers.
// Packages carry such files for several releases of CUDA or of a library, or for several GPUs, and load one of them.
func (s *subject) variantsOf(path string) []string {
	withoutNumbers := func(path string) string { return strings.Join(strings.FieldsFunc(path, unicode.IsDigit), "") }
	pattern := withoutNumbers(path)
	return filter(s.files, func(file string) bool { return file != path && withoutNumbers(file) == pattern })
}

// subjectOfFile describes a program or a library. With an error, the subject loads nothing.
func (p *picture) subjectOfFile(path string) (*subject, error) {
	s := &subject{role: named, title: filepath.Base(path)}
	f, err := p.system.Read(path)
	if err != nil {
		return s, err
	} else if !f.Native() {
		return s, errors.New("it is built for another processor")
	}
	if owner := first(p.frameworks, func(known *subject) bool { return known.holds(path) }); owner != nil {
		part := *owner
		part.files = appendOnce(slices.Clone(part.files), path)
		return &part, nil
	}
	hasEntry := f.Interpreter != "" && f.Soname == "" // libc has an interpreter too
	if f.PIE || hasEntry || !f.Dynamic {
		s.program = path
		return s, nil
	}
	s.files, s.base = []string{path}, p.baseLinkedBy(f.Needed)
	return s, nil
}

// frameworkNamed returns the installed framework of that name, or nil.
func (p *picture) frameworkNamed(name string) *subject {
	return first(p.frameworks, func(s *subject) bool { return s.framework() == name })
}

// baseLinkedBy returns the installed framework that has one of the sonames, or nil.
func (p *picture) baseLinkedBy(sonames []string) *subject {
	for _, name := range sonames {
		if b := baseOfLibrary(name); b != nil && p.frameworkNamed(b.name) != nil {
			return p.frameworkNamed(b.name)
		}
	}
	return nil
}

// anyProgram opens every GPU library that a program with no run path would find.
func (p *picture) anyProgram() *subject {
	s := &subject{role: anyone, title: "a program"}
	bare := p.start("", p.env, nil)
	dirs := p.usualFolders()
	if p.view() != "" {
		dirs = []string{filepath.Join(p.view(), "lib")} // the host's other libraries are not the project's concern
	}
	for _, dir := range dirs {
		for _, name := range p.listing(dir) {
			// The main library stands for its parts. Its soname has one or two numbers.
			isSoname := suffixOf(name).Len() == 1 || suffixOf(name).Len() == 2
			isMainSoname := isSoname && isMain(name) && !isPrivate(name)
			if isMainSoname && len(bare.Search(name, nil)) > 0 {
				s.files = appendOnce(s.files, name)
			}
		}
	}
	return s
}
