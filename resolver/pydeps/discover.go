package pydeps

import (
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
)

// maxCandidates bounds the files, and the extras and groups of each, that Discover tries.
const maxCandidates = 64

// outcome is what some files, extras and groups come to on x86-64.
type outcome struct {
	python manifest.Python
	*reader
	found frameworks.Found
	notes []string
}

// Discover chooses the dependency files, extras and groups that a new manifest reads.
// The notes say what else could have been chosen, and how. From is empty if the project has no such file.
func Discover(fsys fs.FS) (python manifest.Python, notes []string, err error) {
	return newFiles(fsys).discover()
}

func (f *files) discover() (python manifest.Python, notes []string, err error) {
	names, unread := candidates(f.fsys)
	var all []outcome
	var broken error
	for _, name := range names {
		o, err := f.chooseSelection(name)
		if err == nil {
			all = append(all, o)
		} else if notes = append(notes, fmt.Sprintf("passed over %s: %v", name, err)); !isSideFile(name) {
			broken = cmp.Or(broken, err)
		}
	}
	slices.SortStableFunc(all, func(a, b outcome) int { return slices.Compare(b.merit(), a.merit()) })
	if len(all) == 0 || len(all[0].found.Uses) == 0 {
		if broken != nil {
			return manifest.Python{}, nil, broken
		}
		for _, name := range unread {
			notes = append(notes, fmt.Sprintf("gpuenv cannot read %s; %s, or name the frameworks under [frameworks]", name, unreadKind(name)))
		}
	}
	if len(all) == 0 {
		return manifest.Python{}, notes, nil
	}
	best := f.withBase(all[0], all[1:])
	return best.python, slices.Concat(best.notes, best.rivals(all[1:]), notes), nil
}

func lockfiles() []string { return []string{"uv.lock", "poetry.lock", "pylock.toml"} }

func isDependencyFolder(name string) bool {
	return slices.Contains([]string{"requirements", "reqs", "environments", "envs", "conda"}, strings.ToLower(name))
}

// candidateNames lists the files among which Discover chooses. It reads none of them.
func candidateNames(fsys fs.FS) []string {
	names, _ := candidates(fsys)
	return names
}

// candidates lists the project's dependency files, best kind first, and those in formats that gpuenv does not read.
func candidates(fsys fs.FS) (names, unread []string) {
	var others []string
	var look func(dir string, depth int)
	look = func(dir string, depth int) {
		entries, _ := fs.ReadDir(fsys, dir)
		for _, entry := range entries {
			name, base := path.Join(dir, entry.Name()), strings.ToLower(entry.Name())
			switch {
			case entry.IsDir():
				if depth == 1 || depth == 0 && isDependencyFolder(base) {
					look(name, depth+1)
				}
			case depth == 0 && slices.Contains([]string{"setup.py", "pipfile", "pdm.lock", "pixi.toml"}, base):
				unread = append(unread, name)
			case isDependencyFile(name) && unreadKind(name) == "":
				others = append(others, name)
			}
		}
	}
	look(".", 0)
	exists := func(name string) bool {
		_, err := fs.Stat(fsys, name)
		return err == nil
	}
	names = slices.DeleteFunc(lockfiles(), func(name string) bool { return !exists(name) })
	if len(names) == 0 && exists("pyproject.toml") {
		names = []string{"pyproject.toml"}
	}
	others = slices.DeleteFunc(others, func(name string) bool {
		source, isInput := strings.CutSuffix(name, ".in")
		return isInput && exists(source+".txt")
	})
	slices.SortStableFunc(others, func(a, b string) int { return cmp.Compare(boolToInt(isSideFile(a)), boolToInt(isSideFile(b))) })
	return append(names, others[:min(len(others), maxCandidates)]...), unread
}

func isDependencyFile(name string) bool {
	name = strings.ToLower(name)
	switch path.Ext(name) {
	case ".txt", ".in", ".lock", ".pip":
		return (strings.Contains(name, "requirement") || strings.HasPrefix(name, "reqs")) && !hasWord(name, "constraints constraint overrides readme")
	case ".yml", ".yaml":
		return hasWord(name, "environment environments env envs conda") && !strings.HasPrefix(name, ".") && !hasWord(name, "meta build")
	}
	return false
}

func boolToInt(b bool) int {
	if b {
		return 1
	}
	return 0
}

// merit orders the candidates; the first difference decides.
func (o outcome) merit() []int {
	name, usesGPU := o.python.From[0], len(o.found.Uses) > 0
	standing := 0
	switch {
	case isForOtherMachines(name):
		standing = -2
	case usesGPU && !isSideFile(name):
		standing = 3
	case len(o.found.CPUOnly) > 0 && !isSideFile(name):
		standing = 2
	case usesGPU:
		standing = 1
	case isSideFile(name):
		standing = -1
	}
	exact := 0
	for _, use := range o.found.Uses {
		exact += boolToInt(!use.Open)
	}
	return []int{
		standing, boolToInt(slices.Contains(lockfiles(), name)), boolToInt(isForGPU(name)), boolToInt(hasWord(name, "linux")),
		cudaMerit(name), boolToInt(len(o.Packages) > 0), boolToInt(isForGPU(name) || isPlain(name)), len(o.found.Uses), exact,
	}
}

func isPlain(name string) bool {
	return slices.Contains([]string{"pyproject", "requirements", "environment", "base", "main", "prod"}, strings.TrimSuffix(path.Base(name), path.Ext(name)))
}

func (f *files) try(python manifest.Python) (outcome, error) {
	r, err := f.read(python, artifact.X86_64)
	if err != nil {
		return outcome{}, err
	}
	found, err := frameworks.Find(r.Packages, nil, artifact.X86_64)
	return outcome{python: python, reader: r, found: found}, err
}

// summary names the frameworks, so that two outcomes can be compared and told to people.
func (o outcome) summary() string {
	var names []string
	for _, use := range o.found.Uses {
		if use.Open {
			names = append(names, strings.Replace(use.Package+" "+use.Asked, " *", "", 1))
		} else {
			names = append(names, use.Builds[0].String())
		}
	}
	return listOr(names, "no GPU framework")
}

// withBase adds the project's general file to one that holds only what the GPU adds.
func (f *files) withBase(best outcome, others []outcome) outcome {
	if !isForGPU(best.python.From[0]) && !hasWord(best.python.From[0], "linux") {
		return best
	}
	for _, base := range others {
		name := base.python.From[0]
		if !isPlain(name) || slices.Contains(best.Files, name) || path.Ext(name) != path.Ext(best.python.From[0]) {
			continue
		}
		both, err := f.try(manifest.Python{From: []string{best.python.From[0], name}})
		if err == nil && len(both.found.Uses) > len(best.found.Uses) {
			return both
		}
	}
	return best
}

// rivals says which other files would have given other frameworks.
func (o outcome) rivals(others []outcome) []string {
	var rivals []string
	for _, other := range others {
		if name := other.python.From[0]; len(other.found.Uses) > 0 && other.summary() != o.summary() && !slices.Contains(o.Files, name) && !isForOtherMachines(name) {
			rivals = append(rivals, fmt.Sprintf("%s (%s)", name, other.summary()))
		}
	}
	if len(rivals) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("chose %s (%s) over %s; to choose otherwise, set from under [python], or under [env.NAME.python] to lock both",
		strings.Join(o.python.From, " and "), o.summary(), listOr(rivals, ""))}
}
