package pydeps

import (
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pydeps/internal/pysource"
	"gpuenv/resolver/pypi"
)

// setupFile is what a setup.py or a setup.cfg declares.
type setupFile struct {
	pysource.Setup
	file    string
	imports []pysource.Import
}

// readSetup reads the project that a setup.py or a setup.cfg belongs to.
func (r *reader) readSetup(name string) error {
	dir := path.Dir(name)
	document, err := r.toml(path.Join(dir, "pyproject.toml"))
	if err != nil {
		return err
	} else if isPyproject(document) {
		return r.readPyproject(document)
	}
	if err := r.choosePython(r.declareSetup(dir)); err != nil {
		return err
	}
	packages := r.setupPackages(dir, r.chosen.extras)
	r.Packages = append(r.Packages, packages...)
	return nil
}

// setupFiles reads a folder's setup.py and setup.cfg.
// A fault in them gives only a note, since gpuenv may misread a program that it does not run.
func (r *reader) setupFiles(dir string) []setupFile {
	if r.asFirstRelease {
		return nil
	}
	defer r.confine()()
	var all []setupFile
	for _, base := range []string{"setup.py", "setup.cfg"} {
		name := path.Join(dir, base)
		text, found, err := r.source(name)
		if err != nil {
			r.note("passed over %s: %v", name, err)
		}
		if !found {
			continue
		}
		s, ok := r.setups[name]
		if !ok {
			if s.file = name; base == "setup.cfg" {
				s.Setup = parseSetupCfg(text)
			} else {
				s.Setup, s.imports = pysource.ReadSetup(text, r.env.Machine, isLikelyHere), pysource.Imports(text)
			}
			r.setups[name] = s
		}
		all = append(all, s)
	}
	return all
}

// isLikelyHere judges a condition whose value is unknown: only one that asks for CUDA or Linux is taken to hold.
func isLikelyHere(words string) bool {
	return hasWord(words, "cuda nvidia linux") && !isForOtherMachines(words) && !hasWord(words, "skip disable")
}

// declareSetup records the extras of a folder's setup files, and gives the Pythons that they allow.
func (r *reader) declareSetup(dir string) (allowed pypi.Specifier) {
	for _, s := range r.setupFiles(dir) {
		for _, extra := range s.Extras {
			if name, _, _ := strings.Cut(extra.Name, ":"); name != "" {
				r.declared.extras = append(r.declared.extras, pypi.Normalize(name))
			}
		}
		if pythons, err := pypi.ParseSpecifier(s.Python); err == nil {
			allowed = allowed.And(pythons)
		}
	}
	return allowed
}

// setupPackages gives what a folder's setup files install with some extras.
func (r *reader) setupPackages(dir string, extras []string) (packages []frameworks.Package) {
	defer r.confine()()
	for _, s := range r.setupFiles(dir) {
		in, building := r.newInstall(), r.newInstall()
		for _, link := range s.Links {
			in.offers = append(in.offers, link.Text)
		}
		in.requireItems(s.file, r.requirementsOf(s, extras))
		building.requireItems(s.file, s.BuildRequires)
		for _, imported := range s.imports {
			// A setup.py that imports a framework compiles against it, and pip cannot install that for it.
			if name := frameworkOfModule(imported.Module); name != "" {
				building.requireItems(s.file, []pysource.Item{{Text: name, Line: imported.Line}})
			}
		}
		if s.Incomplete {
			r.note("%s computes some of its requirements, and gpuenv read only those that it spells out", s.file)
		}
		packages = slices.Concat(packages, in.finish(), r.requireToBuild(building.finish()))
	}
	return packages
}

// requirementsOf adds the extras' items, and those of the extras that they name as "project[extra]".
func (r *reader) requirementsOf(s setupFile, extras []string) []pysource.Item {
	var items []pysource.Item
	wanted := append([]string{""}, extras...) // an extra with no name, only a marker, is always installed
	add := func(more []pysource.Item) {
		for _, item := range more {
			own, err := pypi.ParseRequirement(item.Text)
			if err != nil || own.Name != pypi.Normalize(s.Name) {
				items = append(items, item)
				continue
			}
			for _, extra := range own.Extras {
				if !slices.Contains(wanted, extra) && len(wanted) < maxMentions {
					wanted = append(wanted, extra)
				}
			}
		}
	}
	add(s.Requires)
	byName := map[string][]pysource.Extra{}
	for _, extra := range s.Extras {
		name, _, _ := strings.Cut(extra.Name, ":")
		name = pypi.Normalize(name)
		byName[name] = append(byName[name], extra)
	}
	for i := 0; i < len(wanted); i++ {
		for _, extra := range byName[wanted[i]] {
			_, condition, hasMarker := strings.Cut(extra.Name, ":")
			if marker, err := pypi.ParseMarker(condition); !hasMarker || err == nil && marker.Holds(r.env) {
				add(extra.Items)
			}
		}
	}
	return items
}

// requireItems reads requirements and requirements files that a program names. It passes over what it cannot read.
func (in *install) requireItems(file string, items []pysource.Item) {
	for _, item := range items {
		at := problem.Position{File: file, Line: max(1, item.Line)}
		if item.IsFile {
			in.includeNear(item.Text, at, false)
			continue
		}
		for _, l := range logicalLines(file, item.Text) {
			in.requireKnown(l.text, at)
		}
	}
}

// requireKnown reads a requirement of which a part may be unknown. If the version is unknown, it keeps the name.
func (in *install) requireKnown(text string, at problem.Position) {
	if known, _, isPartial := strings.Cut(text, pysource.Unknown); isPartial {
		if before, _, hasLocal := strings.Cut(known, "+"); hasLocal && strings.Contains(before, "==") {
			text = before
		} else {
			text = known[:max(0, strings.IndexAny(known, "=<>~!@"))]
		}
	}
	recent := in.packages[max(0, len(in.packages)-maxMentions):]
	isRepeated := slices.ContainsFunc(recent, func(p frameworks.Package) bool {
		return p.Name == text && p.At.File == at.File
	})
	if text != "" && !isRepeated && in.lines < maxLines {
		in.lines++
		_ = in.require(text, at, false) // not every text of a program is a requirement
	}
}

// includeNear reads the requirements file that a program names. The start of the path may be unknown, or a folder
// in a container, so it tries ever shorter endings of the path near the program.
func (in *install) includeNear(written string, at problem.Position, constraint bool) {
	if i := strings.LastIndex(written, pysource.Unknown); i >= 0 {
		written = written[i+len(pysource.Unknown):]
	}
	if strings.Contains(written, "://") || in.lookups >= maxFiles {
		return
	}
	in.lookups++
	const deepest = 8
	parts := strings.Split(written, "/")
	for parts = parts[max(0, len(parts)-deepest):]; len(parts) > 0; parts = parts[1:] {
		for _, dir := range []string{path.Dir(at.File), ".", path.Join(path.Dir(at.File), "requirements")} {
			name, inside := locate(dir, path.Join(parts...))
			if !inside || !isRegular(in.fsys, name) {
				continue
			}
			// A requirements.txt that holds "-e ." is being read already.
			if slices.Contains(in.includeStack, name) {
				return
			}
			if err := in.include(include{name, constraint}, at); err != nil {
				in.note("passed over the rest of %s: %v", name, err)
			}
			return
		}
	}
	// The file is recorded as absent, so that its creation is noticed.
	name, inside := locate(path.Dir(at.File), written)
	if _, seen := in.visited[name]; inside && !seen {
		in.visited[name] = false
	}
}

// requireToBuild records what building the project needs, and returns the frameworks among that.
// Those are needed at run time too, as an extension runs with the framework that it was compiled against.
func (r *reader) requireToBuild(packages []frameworks.Package) []frameworks.Package {
	r.BuildRequires = append(r.BuildRequires, packages...)
	return slices.DeleteFunc(packages, func(p frameworks.Package) bool { return !isFramework(p.Name) })
}
