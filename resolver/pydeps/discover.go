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

// outcome is the result of reading some files with some extras and groups, for x86-64.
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

// discover is Discover with the whole outcome. That is zero if the project has no dependency file.
func (f *files) discover() (best outcome, notes []string, err error) {
	names, unread := candidates(f.fsys)
	all, notes, broken := f.rank(f.withOneProjectFile(names))
	if len(all) == 0 || len(all[0].found.Uses) == 0 {
		if broken != nil {
			return outcome{}, nil, broken
		}
		for _, name := range unread {
			notes = append(notes, fmt.Sprintf("gpuenv cannot read %s; %s, or name the frameworks under [frameworks]",
				name, unreadKind(name)))
		}
	}
	if len(all) == 0 {
		return outcome{}, notes, nil
	}
	best = f.withBase(all[0], all[1:])
	return best, slices.Concat(best.notes, best.alternatives(all[1:]), notes), nil
}

// rank reads each file with its best extra or group, and sorts them, best first.
// broken is the first error in a file that the project is likely to be installed from.
func (f *files) rank(names []string) (all []outcome, notes []string, broken error) {
	names = slices.DeleteFunc(slices.Clone(names), f.isOtherFile)
	condaFiles := 0
	for _, name := range names {
		condaFiles += boolToInt(KindOf(name) == Conda)
	}
	scores := map[*reader][]int{}
	for _, name := range names {
		o, err := f.chooseSelection(name)
		if err == nil {
			// A conda environment is often named for the project, so the only one is the general one.
			isGeneral := hasGeneralName(name) || KindOf(name) == Conda && condaFiles == 1
			all, scores[o.reader] = append(all, o), o.score(isGeneral)
			continue
		}
		if !isForOtherMachines(name) {
			notes = append(notes, fmt.Sprintf("passed over %s: %v", name, err))
		}
		if kind := KindOf(name); !isAuxiliary(name) && kind != Setuptools && kind != Pixi {
			broken = cmp.Or(broken, err)
		}
	}
	slices.SortStableFunc(all, func(a, b outcome) int { return slices.Compare(scores[b.reader], scores[a.reader]) })
	return all, notes, broken
}

// isOtherFile reports whether a file is named like a dependency file but is none.
// A setup.cfg may hold only a linter's settings, and a simulator's envs/ holds its own YAML.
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

// withOneProjectFile keeps either pyproject.toml or the setup files, since reading one reads the others too.
// It keeps pyproject.toml, unless that holds only the settings of tools.
func (f *files) withOneProjectFile(names []string) []string {
	isSetup := func(name string) bool { return KindOf(name) == Setuptools }
	i := slices.IndexFunc(names, isSetup)
	if i < 0 || f.isOtherFile(names[i]) || !slices.Contains(names, "pyproject.toml") {
		return names
	}
	root, err := f.newReader(selection{}, "").toml("pyproject.toml")
	if err != nil || declaresProject(root) {
		return slices.DeleteFunc(names, isSetup)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "pyproject.toml" })
}

func declaresProject(root value) bool {
	return root.get("project").exists() || root.get("tool", "poetry").exists() || root.get("tool", "pixi").exists()
}

func lockfiles() []string { return []string{"uv.lock", "poetry.lock", "pylock.toml"} }

func isDependencyFolder(name string) bool {
	names := []string{"requirements", "reqs", "environments", "environment", "envs", "env", "conda"}
	return slices.Contains(names, strings.ToLower(name))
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
	slices.SortStableFunc(others, func(a, b string) int {
		return cmp.Compare(boolToInt(isAuxiliary(a)), boolToInt(isAuxiliary(b)))
	})
	return append(names, others[:min(len(others), maxCandidates)]...), unread
}

func isDependencyFile(name string) bool {
	name = strings.ToLower(name)
	switch path.Ext(name) {
	case ".txt", ".in", ".lock", ".pip":
		isList := strings.Contains(name, "requirement") || strings.HasPrefix(name, "reqs")
		return isList && !hasWord(name, "constraints constraint overrides readme")
	case ".yml", ".yaml":
		isEnvironment := hasWord(name, "environment environments env envs conda")
		return isEnvironment && !strings.HasPrefix(name, ".") && !hasWord(name, "meta build")
	}
	return false
}

func boolToInt(b bool) int {
	if b {
		return 1
	}
	return 0
}

// score gives the criteria by which candidate files are ranked, the weightiest first. Higher is better.
// isGeneral says that the file seems to serve the whole project, and not one machine or feature.
func (o outcome) score(isGeneral bool) []int {
	name, usesGPU := o.python.From[0], len(o.found.Uses) > 0
	relevance := 0
	switch {
	case isForOtherMachines(name):
		relevance = -2
	case usesGPU && !isAuxiliary(name):
		relevance = 3
	case len(o.found.CPUOnly) > 0 && !isAuxiliary(name):
		relevance = 2
	case usesGPU:
		relevance = 1
	case isAuxiliary(name):
		relevance = -1
	}
	bounded := 0
	for _, use := range o.found.Uses {
		bounded += boolToInt(!use.Open || hasUpperBound(use.Stated()))
	}
	kind := KindOf(name)
	// Where a conda environment ties with a pip file, the first is usually for developers and the second for users.
	isForPip := kind != Conda && kind != Pixi
	selected := slices.Concat(o.python.Extras, o.python.Groups)
	forGPU := isForGPU(name) || slices.ContainsFunc(selected, isForGPU)
	isDefaultInstall := len(selected) == 0 || forGPU
	return []int{
		relevance,
		boolToInt(slices.Contains(lockfiles(), name)),
		boolToInt(o.suitsTarget(name)),
		boolToInt(forGPU),
		boolToInt(hasWord(name, "linux")),
		cudaScore(name, o.knowsDriver()),
		boolToInt(len(o.Packages) > 0),
		boolToInt(forGPU || isGeneral),
		boolToInt(isDefaultInstall),
		o.namedFrameworks(),
		bounded,
		boolToInt(isForPip),
		boolToInt(kind == Pyproject),
		-strings.Count(name, "/"),
		len(o.Packages),
	}
}

func hasUpperBound(s pypi.Specifier) bool {
	return slices.ContainsFunc(s.Clauses(), func(c pypi.Clause) bool {
		return c.Operator == "==" || c.Operator[0] == '<'
	})
}

// namedFrameworks counts the GPU frameworks that the files name themselves.
// It leaves out those that only run on another framework.
func (o outcome) namedFrameworks() (count int) {
	for _, use := range o.found.Uses {
		// torchvision==0.16.0 and xformers==0.0.27 tell the release as well as PyTorch's own name would.
		isNamed := !use.Implied || !use.Open
		standsAlone := func() bool { return frameworks.Follows(use.Package) == "" || !use.Builds[0].CUDA.IsZero() }
		count += boolToInt(isNamed && standsAlone())
	}
	return count
}

// packages is o.Packages, but is safe on the zero outcome.
func (o outcome) packages() []frameworks.Package {
	if o.reader == nil {
		return nil
	}
	return o.Packages
}

// hasGeneralName reports whether a file has a name that projects give their main list, such as requirements.txt.
func hasGeneralName(name string) bool {
	const stems = "pyproject setup pixi requirements environment base main prod dockerfile install"
	return slices.Contains(strings.Fields(stems), strings.ToLower(strings.TrimSuffix(path.Base(name), path.Ext(name))))
}

// try reads one selection of files, extras and groups, and finds its frameworks.
func (f *files) try(python manifest.Python) (outcome, error) {
	r, err := f.read(python, artifact.X86_64)
	if err != nil {
		return outcome{}, err
	}
	found, err := frameworks.Find(r.Packages, nil, artifact.X86_64)
	return outcome{python: python, reader: r, found: found}, err
}

// summary names the frameworks, for a note. Two outcomes with the same summary count as the same choice.
func (o outcome) summary() string {
	var names []string
	for _, use := range o.found.Uses {
		if use.Open {
			names = append(names, strings.Replace(use.Package+" "+use.AskedItself, " *", "", 1))
		} else {
			names = append(names, use.Builds[0].String())
		}
	}
	return listOr(names, "no GPU framework")
}

// withBase adds the project's general file, if the best file holds only what the GPU or one feature needs on top.
func (f *files) withBase(best outcome, others []outcome) outcome {
	name := best.python.From[0]
	if hasGeneralName(name) || KindOf(name) == Lockfile {
		return best
	}
	isForMachine := isForGPU(name) || hasWord(name, "linux")
	for _, base := range others {
		baseName := base.python.From[0]
		isConda := KindOf(baseName) == Conda || KindOf(baseName) == Pixi
		if !hasGeneralName(baseName) || slices.Contains(best.Files, baseName) || isConda != (KindOf(name) == Conda) {
			continue
		}
		both, err := f.try(manifest.Python{From: []string{name, baseName}})
		if err != nil {
			continue
		}
		hasMoreFrameworks := len(both.found.Uses) > len(best.found.Uses)
		addsFramework := isForMachine && path.Ext(name) == path.Ext(baseName) && hasMoreFrameworks
		addsOnlyOtherPackages := best.isAdditionTo(base) && both.summary() == best.summary()
		if addsFramework || addsOnlyOtherPackages {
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

// alternatives gives a note on the other files that would have given other frameworks, if there are any.
func (o outcome) alternatives(others []outcome) []string {
	var alternatives []string
	for _, other := range others {
		// A file whose packages only bring what is locked anyway is no other choice.
		isWithin := other.namedFrameworks() == 0 && !slices.ContainsFunc(other.found.Uses, func(u frameworks.Use) bool {
			return !o.uses(u.Package)
		})
		name := other.python.From[0]
		differs := !isWithin && other.summary() != o.summary()
		if differs && !slices.Contains(o.Files, name) && !isForOtherMachines(name) {
			alternatives = append(alternatives, fmt.Sprintf("%s (%s)", name, other.summary()))
		}
	}
	if len(alternatives) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("chose %s (%s) over %s; "+
		"to choose otherwise, set from under [python], or under [env.NAME.python] to lock both",
		strings.Join(o.python.From, " and "), o.summary(), listSome(alternatives))}
}
