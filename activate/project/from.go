package project

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"gpuenv/activate/elffile"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// entriesOf reads what a Python environment, a binary or a folder of binaries needs.
func (p *Project) entriesOf(path string) ([]manifest.Entry, error) {
	const hint = "--from takes a program, a shared library, a folder of them, or a virtualenv"
	info, err := os.Stat(path)
	if err != nil {
		return nil, problem.BadInput("--from: %w", err).Hint(hint)
	}
	files := []string{path}
	if info.IsDir() {
		if env, err := pyenv.Open(path, os.Getenv); err == nil {
			in := readInstallation(env, false)
			if len(in.found.Uses) == 0 {
				p.Settings.Report.Warn("%s holds no GPU build of a framework that gpuenv knows", path)
			}
			p.adoptFrom = env
			return p.unnamedFrameworks(in, true)
		}
		files = nil
		for _, name := range paths.NamesIn(path) {
			files = append(files, filepath.Join(path, name))
		}
	}
	var needs binaryNeeds
	for _, file := range files {
		if err := needs.read(file); err != nil && !info.IsDir() {
			return nil, problem.BadInput("--from: %w", err).Hint(hint)
		}
	}
	if len(needs.seen) == 0 {
		return nil, problem.BadInput("--from: %s holds no ELF file", path).Hint(hint)
	}
	entries := p.binaryEntries(needs, "for "+filepath.Base(path))
	if len(entries) == 0 {
		p.Settings.Report.Warn("%s links none of NVIDIA's libraries; if it opens some at run time, "+
			"name them with `gpuenv add`", path)
	}
	return entries, nil
}

// binaryNeeds is what some ELF files, and their own libraries, take from NVIDIA.
type binaryNeeds struct {
	sonames []string
	opencv  *elffile.OpenCV
	seen    []string
}

func (n *binaryNeeds) read(path string) error {
	if path = paths.Real(path); slices.Contains(n.seen, path) {
		return nil
	}
	file, err := elffile.Read(path)
	if err != nil {
		return err
	}
	n.seen = append(n.seen, path)
	if n.opencv == nil {
		n.opencv, _ = file.OpenCV()
	}
	for _, soname := range file.Needed {
		if _, isNVIDIA := nvidia.OfLibrary(soname); isNVIDIA {
			n.sonames = append(n.sonames, soname)
			continue
		}
		for _, dir := range append(file.RunFolders(), filepath.Dir(path)) {
			if err := n.read(filepath.Join(dir, soname)); !errors.Is(err, os.ErrNotExist) {
				break
			}
		}
	}
	return nil
}

// toolkit is the range of CUDA releases that the files can run on, if they tell.
func (n *binaryNeeds) toolkit() (version.Range, bool) {
	if cv := n.opencv; cv != nil && !cv.CUDA.IsZero() {
		if nvidia.Major(cv.CUDA.Major()).IsPerMinor() {
			return version.Within(cv.CUDA.Prefix(2)), true
		}
		return fromMinor(cv.CUDA), true
	}
	if minor := nvidia.MinorOfAll(n.sonames); !minor.IsZero() {
		return version.Within(minor), true
	}
	common := nvidia.MajorsOfAll(n.sonames)
	// Where CUDA 10 and 11 share every soname, the later one serves.
	if len(common) == 2 && common[0] == 10 {
		common = common[1:]
	}
	if len(common) != 1 {
		return version.Range{}, false
	}
	return version.Within(version.New(int(common[0]))), true
}

// fromMinor is the rest of v's major: NVIDIA's libraries serve programs built on an earlier minor.
func fromMinor(v version.Version) version.Range {
	return version.MustParseRange(fmt.Sprintf(">=%s,<%d", v.Prefix(2), v.Major()+1))
}

func (p *Project) binaryEntries(n binaryNeeds, comment string) []manifest.Entry {
	var entries []manifest.Entry
	add := func(name string, wanted version.Range) {
		if !slices.ContainsFunc(entries, func(e manifest.Entry) bool { return e.Name == name }) {
			entries = append(entries, p.merged(name, wanted, comment))
		}
	}
	toolkit, known := n.toolkit()
	if known {
		add(manifest.Toolkit, toolkit)
	}
	if cv := n.opencv; cv != nil && !cv.CUDA.IsZero() {
		entries = append(entries, manifest.Entry{
			Framework: true, Name: "opencv", Versions: []string{cv.Version.String()},
			Comment: "built with CUDA " + cv.CUDA.String(),
		})
		if !cv.CuDNN.IsZero() {
			add("cudnn", fromMinor(cv.CuDNN))
		}
	}
	builtin, isReplaced := catalog.Builtin(), !p.namedSource().address.IsZero()
	if !p.wheelIndexes(isReplaced).mayRead {
		builtin = builtin.WithoutWheels()
	}
	if _, channel := p.packageSources(isReplaced); !channel.IsZero() {
		builtin.AddConda()
	}
	isUsable := func(b catalog.Build) bool { return b.Unusable == "" }
	slices.Sort(n.sonames)
	for _, soname := range slices.Compact(n.sonames) {
		switch c, _ := nvidia.OfLibrary(soname); {
		case c.WheelFirst && !slices.ContainsFunc(builtin.Builds(c.Name), isUsable):
			p.Settings.Report.Warn("%s is linked too, but no archive of %s can be locked; "+
				"it must come from the machine or a wheel", soname, c.Title)
		case c.Name != "cudart" || !known:
			add(c.Name, releasesWith(builtin, c, soname))
		}
	}
	return entries
}

// releasesWith is the range of a component's versions that have a soname.
// Most start with its number; libcufile.so.0 does not.
func releasesWith(c *catalog.Catalog, component nvidia.Component, soname string) version.Range {
	number := nvidia.Soname(soname).Version()
	if number.IsZero() {
		return version.Range{}
	}
	for _, b := range c.Builds(component.Name) {
		if slices.Contains(component.Sonames(b.CUDA, b.Version), soname) && !b.Version.HasPrefix(number) {
			if number = number.Prefix(1); !b.Version.HasPrefix(number) {
				return version.Range{}
			}
		}
	}
	return version.Within(number)
}

// merged joins a range to what the manifest asks of a library already: within one major both
// must hold, and another major is added to the list.
func (p *Project) merged(name string, wanted version.Range, comment string) manifest.Entry {
	e := manifest.Entry{Name: name, Comment: comment}
	for _, library := range p.Env.Libraries {
		if library.Name != name {
			continue
		}
		for _, old := range library.Ranges {
			if old.IsAny() || wanted.IsAny() || old.Floor().Major() == wanted.Floor().Major() {
				wanted = old.And(wanted)
			} else {
				e.Versions = append(e.Versions, old.String())
			}
		}
	}
	e.Versions = append(e.Versions, wanted.String())
	slices.Sort(e.Versions)
	return e
}
