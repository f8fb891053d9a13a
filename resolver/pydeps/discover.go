package pydeps

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/pypi"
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

// Discover chooses among the usual dependency files, and their extras and groups, for any target.
// The notes say what else could have been chosen, and how. From is empty if the project has no such file.
func Discover(fsys fs.FS) (python manifest.Python, notes []string, err error) {
	best, notes, err := newFiles(fsys).discover()
	return best.python, notes, err
}

// discover gives the zero outcome where there is no file.
func (f *files) discover() (best outcome, notes []string, err error) {
	names, unread := candidates(f.fsys)
	all, notes, broken := f.rank(f.withOneProjectFile(names))
	if len(all) == 0 || len(all[0].found.Uses) == 0 {
		if broken != nil {
			return outcome{}, nil, broken
		}
		for _, name := range unread {
			notes = append(notes, fmt.Sprintf("gpuenv cannot read %s; %s, or name the frameworks under [frameworks]", name, unreadKind(name)))
		}
	}
	if len(all) == 0 {
		return outcome{}, notes, nil
	}
	best = f.withBase(all[0], all[1:])
	return best, slices.Concat(best.notes, best.rivals(all[1:]), notes), nil
}

// rank reads each file with its best extra or group, and sorts them, best first.
// broken is the first error in a file that the project is likely to be installed from.
func (f *files) rank(names []string) (all []outcome, notes []string, broken error) {
	names = slices.DeleteFunc(slices.Clone(names), f.isOtherFile)
	condaFiles := 0
	for _, name := range names {
		condaFiles += boolToInt(KindOf(name) == Conda)
	}
	merits := map[*reader][]int{}
	for _, name := range names {
		o, err := f.chooseSelection(name)
		if err == nil {
			// A conda environment is often named for the project, so the only one is the general one.
			isGeneral := isPlain(name) || KindOf(name) == Conda && condaFiles == 1
			all, merits[o.reader] = append(all, o), o.merit(isGeneral)
			continue
		}
		if !isForOtherMachines(name) {
			notes = append(notes, fmt.Sprintf("passed over %s: %v", name, err))
		}
		if kind := KindOf(name); !isSideFile(name) && kind != Setuptools && kind != Pixi {
			broken = cmp.Or(broken, err)
		}
	}
	slices.SortStableFunc(all, func(a, b outcome) int { return slices.Compare(merits[b.reader], merits[a.reader]) })
	return all, notes, broken
}

// isOtherFile reports whether a file has only the name of a dependency file, as a setup.cfg with a linter's settings
// or the configuration in a simulator's envs/ does.
func (f *files) isOtherFile(name string) bool {
	var word string
	switch {
	case path.Base(name) == "setup.cfg":
		word = "[options"
	case path.Base(name) == "setup.py":
		word = "setup("
	case KindOf(name) == Conda && strings.Contains(name, "/"):
		word = "dependencies"
	default:
		return false
	}
	text, _, err := f.newReader(selection{}, "").text(name)
	return err == nil && !bytes.Contains(text, []byte(word))
}

// withOneProjectFile keeps one of pyproject.toml and the setup files, as each is read with the others.
// That is pyproject.toml, unless it has only the settings of tools.
func (f *files) withOneProjectFile(names []string) []string {
	isSetup := func(name string) bool { return KindOf(name) == Setuptools }
	if i := slices.IndexFunc(names, isSetup); i < 0 || f.isOtherFile(names[i]) || !slices.Contains(names, "pyproject.toml") {
		return names
	}
	root, err := f.newReader(selection{}, "").toml("pyproject.toml")
	if err != nil || root.get("project").exists() || root.get("tool", "poetry").exists() || root.get("tool", "pixi").exists() {
		return slices.DeleteFunc(names, isSetup)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "pyproject.toml" })
}

func lockfiles() []string { return []string{"uv.lock", "poetry.lock", "pylock.toml"} }

func isDependencyFolder(name string) bool {
	return slices.Contains([]string{"requirements", "reqs", "environments", "environment", "envs", "env", "conda"}, strings.ToLower(name))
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
		for _, entry := range entriesOf(fsys, dir) {
			name, base := path.Join(dir, entry.Name()), strings.ToLower(entry.Name())
			switch {
			case entry.IsDir():
				if depth == 1 || depth == 0 && isDependencyFolder(base) {
					look(name, depth+1)
				}
			case depth == 0 && slices.Contains([]string{"pipfile", "pdm.lock"}, base):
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
	firstOf := func(alternatives ...string) []string {
		present := slices.DeleteFunc(alternatives, func(name string) bool { return !isRegular(fsys, name) })
		return present[:min(1, len(present))]
	}
	if len(names) == 0 {
		if exists("pyproject.toml") {
			names = []string{"pyproject.toml"}
		}
		names = append(names, firstOf("setup.py", "setup.cfg")...)
	}
	names = append(names, firstOf("pixi.toml")...)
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
func (o outcome) merit(isGeneral bool) []int {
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
	bounded := 0
	for _, use := range o.found.Uses {
		bounded += boolToInt(!use.Open || hasUpperBound(use.Stated()))
	}
	kind := KindOf(name)
	// A conda environment that tells no more than the package itself is its developers', and users install with pip.
	isForPip := kind != Conda && kind != Pixi
	selected := slices.Concat(o.python.Extras, o.python.Groups)
	forGPU := isForGPU(name) || slices.ContainsFunc(selected, isForGPU)
	isDefaultInstall := len(selected) == 0 || forGPU
	return []int{
		standing, boolToInt(slices.Contains(lockfiles(), name)), boolToInt(o.suitsTarget(name)),
		boolToInt(forGPU), boolToInt(hasWord(name, "linux")), cudaMerit(name, o.knowsDriver()),
		boolToInt(len(o.Packages) > 0), boolToInt(forGPU || isGeneral), boolToInt(isDefaultInstall), o.named(), bounded,
		boolToInt(isForPip), boolToInt(kind == Pyproject), -strings.Count(name, "/"), len(o.Packages),
	}
}

func hasUpperBound(s pypi.Specifier) bool {
	return slices.ContainsFunc(s.Clauses(), func(c pypi.Clause) bool { return c.Operator == "==" || c.Operator[0] == '<' })
}

// named counts the GPU frameworks that the files name themselves, apart from those that only run on another.
func (o outcome) named() (count int) {
	for _, use := range o.found.Uses {
		// torchvision==0.16.0 and xformers==0.0.27 tell the release as well as PyTorch's own name would.
		isTold := !use.Implied || !use.Open
		count += boolToInt(isTold && (frameworks.Follows(use.Package) == "" || !use.Builds[0].CUDA.IsZero()))
	}
	return count
}

// packages is empty for the zero outcome too.
func (o outcome) packages() []frameworks.Package {
	if o.reader == nil {
		return nil
	}
	return o.Packages
}

func isPlain(name string) bool {
	const stems = "pyproject setup pixi requirements environment base main prod dockerfile install"
	return slices.Contains(strings.Fields(stems), strings.ToLower(strings.TrimSuffix(path.Base(name), path.Ext(name))))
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
			asked, _, _ := strings.Cut(use.Asked, " for ") // the companions that bound it
			names = append(names, strings.Replace(use.Package+" "+asked, " *", "", 1))
		} else {
			names = append(names, use.Builds[0].String())
		}
	}
	return listOr(names, "no GPU framework")
}

// withBase adds the project's general file to one that holds only what the GPU, or one feature, adds.
func (f *files) withBase(best outcome, others []outcome) outcome {
	name := best.python.From[0]
	if isPlain(name) || KindOf(name) == Lockfile {
		return best
	}
	isForMachine := isForGPU(name) || hasWord(name, "linux")
	for _, base := range others {
		baseName := base.python.From[0]
		isConda := KindOf(baseName) == Conda || KindOf(baseName) == Pixi
		if !isPlain(baseName) || slices.Contains(best.Files, baseName) || isConda != (KindOf(name) == Conda) {
			continue
		}
		both, err := f.try(manifest.Python{From: []string{name, baseName}})
		addsFramework := isForMachine && path.Ext(name) == path.Ext(baseName) && len(both.found.Uses) > len(best.found.Uses)
		if err == nil && (addsFramework || best.isAdditionTo(base) && both.summary() == best.summary()) {
			return both
		}
	}
	return best
}

// isAdditionTo reports whether a list lacks most of another's packages, and so is no alternative to it.
func (o outcome) isAdditionTo(base outcome) bool {
	listed := map[string]bool{}
	for _, p := range o.Packages {
		listed[p.Name] = true
	}
	shared := 0
	for _, p := range base.Packages {
		shared += boolToInt(listed[p.Name])
	}
	// A CPU build in the general file would overwrite the GPU's.
	hasCPUBuild := slices.ContainsFunc(o.found.Uses, func(u frameworks.Use) bool { return base.runsOnCPU(u.Package) })
	return shared*2 < len(base.Packages) && !hasCPUBuild
}

// rivals says which other files would have given other frameworks.
func (o outcome) rivals(others []outcome) []string {
	var rivals []string
	for _, other := range others {
		// A file whose packages only bring what is locked anyway is no other choice.
		isWithin := other.named() == 0 && !slices.ContainsFunc(other.found.Uses, func(u frameworks.Use) bool { return !o.uses(u.Package) })
		if name := other.python.From[0]; !isWithin && other.summary() != o.summary() && !slices.Contains(o.Files, name) && !isForOtherMachines(name) {
			rivals = append(rivals, fmt.Sprintf("%s (%s)", name, other.summary()))
		}
	}
	if len(rivals) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("chose %s (%s) over %s; to choose otherwise, set from under [python], or under [env.NAME.python] to lock both",
		strings.Join(o.python.From, " and "), o.summary(), listSome(rivals))}
}
