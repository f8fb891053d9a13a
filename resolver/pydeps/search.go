package pydeps

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
)

const (
	maxFolders = 256
	// maxEntries is the size from which a folder is taken for data, and is not searched.
	maxEntries = 2000
	// maxGuesses bounds the deeper files, and the scripts, that Search tries.
	maxGuesses = 24
)

// Discovery is what a new manifest should say of a project's Python packages.
type Discovery struct {
	Python  manifest.Python
	Imports []Import // the frameworks that the code imports and no file asks for
	Notes   []string // what is a guess, what else could have been chosen, and how
	Looked  string   // where no framework was found: what was searched, if that is more than From
}

// Search is like Discover, for a given target. If the usual files name no main framework, it guesses from
// the files a folder deeper, from Dockerfiles and install scripts, and from the imports.
// Its result must be written into the manifest, because Read makes no guesses.
func Search(fsys fs.FS, target manifest.Target) (Discovery, error) {
	f := newFiles(fsys)
	f.target = target
	usual, notes, err := f.discover()
	d := Discovery{Python: usual.python, Notes: notes}
	namesMainFramework := usual.namedFrameworks() > 0 && len(usual.mains()) > 0
	isSettled := namesMainFramework && !usual.usesOptionalExtra() && len(usual.found.LacksExtra) == 0
	if err != nil || isSettled {
		return d, err
	}
	deeper, scripts := guessCandidates(fsys)
	var imports []Import
	read := 0
	if isOtherLanguage(fsys) {
		// The Python files of such a project are its tools, whose needs are not the project's.
		deeper, scripts = nil, slices.DeleteFunc(scripts, func(name string) bool { return strings.Contains(name, "/") })
	} else {
		imports, read = mainImports(fsys)
	}
	missing := slices.DeleteFunc(imports, func(i Import) bool { return usual.covers(i.Framework) })
	if usual.usesOptionalExtra() && len(missing) > 0 {
		// The code imports another framework than the extra has, so the extra is for an optional part.
		if usual, err = f.try(manifest.Python{From: usual.python.From}); err != nil {
			return Discovery{}, err
		}
		d = Discovery{Python: usual.python}
	}
	if usual.namedFrameworks() > 0 && len(missing) == 0 {
		return d, nil
	}
	if found, ok := f.guess(usual, deeper, scripts, len(missing) > 0); ok {
		found.Notes = append(found.Notes, d.Notes...)
		return found, nil
	}
	if len(d.Python.From) == 0 && len(deeper) == 1 {
		// It is the project's only list. It can be installed, and uv may find a framework among its dependencies.
		if only, err := f.try(manifest.Python{From: deeper}); err == nil && len(only.Packages) > 0 {
			d.Python = only.python
		}
	}
	if d.Imports = missing; len(missing) == 0 && len(usual.found.Uses) == 0 {
		d.Notes = append(d.Notes, usual.gpuPackageNotes()...)
		looked := slices.Concat(candidateNames(fsys), deeper, scripts)
		if read > 0 || len(looked) > len(d.Python.From) {
			d.Looked = searched(looked, read)
		}
	}
	return d, nil
}

// guess looks for a framework in the deeper files and the scripts.
// If the root lists no package, the deeper files come first. If it lists some, a deeper file is likely
// to be for an optional part, so it is tried last, and only if the code imports a framework that the root lacks.
func (f *files) guess(usual outcome, deeper, scripts []string, lacksImport bool) (Discovery, bool) {
	isDeclared := len(usual.packages()) > 0
	if !isDeclared {
		if found, ok := f.guessAmong(usual, deeper); ok {
			return found, true
		}
	}
	if found, ok := f.guessAmong(usual, scripts); ok || !isDeclared || !lacksImport {
		return found, ok
	}
	return f.guessAmong(usual, deeper)
}

// usesOptionalExtra reports whether an extra or a group was chosen whose name does not say that the GPU needs it.
func (o outcome) usesOptionalExtra() bool {
	selected := slices.Concat(o.python.Extras, o.python.Groups)
	return len(selected) > 0 && !slices.ContainsFunc(selected, isForGPU)
}

// covers reports whether the files settle a framework, in any build. cupy-cuda12x settles cupy.
func (o outcome) covers(framework string) bool {
	isMember := func(u frameworks.Use) bool { return strings.Contains(u.Package, framework) }
	// Libraries ask for a plain jax and leave the extra to the user, so that says nothing against the GPU.
	isForCPU := o.runsOnCPU(framework) && !slices.Contains(o.found.LacksExtra, framework)
	return isForCPU || slices.ContainsFunc(o.found.Uses, isMember)
}

func searched(names []string, sources int) string {
	if sources > 0 {
		imports := fmt.Sprintf("the imports of %d Python files", sources)
		if sources == 1 {
			imports = "the imports of one Python file"
		}
		if len(names) == 0 {
			return imports
		}
		return listSome(names) + ", or in " + imports
	}
	return listSome(names)
}

// guessAmong reads the best of some files together with the project's usual file, which lists its other packages.
func (f *files) guessAmong(usual outcome, names []string) (Discovery, bool) {
	all, _, _ := f.rank(names)
	all = slices.DeleteFunc(all, func(o outcome) bool {
		adds := slices.ContainsFunc(o.found.Uses, func(u frameworks.Use) bool { return !usual.uses(u.Package) })
		return !adds && o.namedFrameworks() <= usual.namedFrameworks()
	})
	if len(all) == 0 {
		return Discovery{}, false
	}
	best, name := all[0], all[0].python.From[0]
	notes := slices.Concat(best.notes, best.alternatives(all[1:]))
	if len(usual.packages()) > 0 {
		both := usual.python
		both.From = append(slices.Clone(both.From), name)
		both.Extras = slices.Concat(both.Extras, best.python.Extras)
		both.Groups = slices.Concat(both.Groups, best.python.Groups)
		var err error
		if best, err = f.try(both); err != nil || len(best.found.Uses) == 0 {
			return Discovery{}, false
		}
	}
	guess := fmt.Sprintf("a guess: %s, from %s; to change it, set from under [python]", all[0].summary(), name)
	return Discovery{Python: best.python, Notes: append([]string{guess}, notes...)}, true
}

// runsOnCPU reports whether the files ask for a CPU-only build of a framework, under any of its package names.
func (o outcome) runsOnCPU(framework string) bool {
	return slices.ContainsFunc(o.found.CPUOnly, func(name string) bool {
		return frameworks.Framework(name) == framework
	})
}

// gpuPackageNotes gives a note with the GPU package for each CPU-only one,
// as many projects leave that swap to the user.
func (o outcome) gpuPackageNotes() []string {
	var notes []string
	for _, p := range o.packages() {
		isOnPurpose := hasWord(p.Name, "cpu")
		isRequired := p.Direct && !p.Constraint
		if twin, ok := frameworks.GPUTwin(p.Name); ok && isRequired && !isOnPurpose {
			notes = append(notes, fmt.Sprintf(
				"%s: %s uses no GPU; if you install %s in its place, run `gpuenv add %[3]s`", p.At, p.Name, twin))
		}
	}
	return notes
}

// guessCandidates lists the dependency files a folder down, and the scripts as far down as docker/NAME/.
func guessCandidates(fsys fs.FS) (deeper, scripts []string) {
	queue := []string{"."}
	for i := 0; i < len(queue); i++ {
		dir := queue[i]
		entries := entriesOf(fsys, dir)
		has := func(base string) bool {
			return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == base })
		}
		isOneDown := dir != "." && !strings.Contains(dir, "/")
		maybeSubproject := isOneDown && !isDependencyFolder(dir) && !hasWord(dir, "scripts tools utils")
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			switch {
			case entry.IsDir():
				mayEnter := dir == "." || hasWord(dir, "docker dockerfiles") && !strings.Contains(dir, "/")
				if mayEnter && len(queue) < maxFolders && !isAuxiliaryFolder(entry.Name()) {
					queue = append(queue, name)
				}
			case !entry.Type().IsRegular() || isAuxiliary(name):
			case isInstallScript(name):
				scripts = append(scripts, name)
			case maybeSubproject && isProjectFile(entry.Name(), has):
				deeper = append(deeper, name)
			}
		}
	}
	return deeper[:min(len(deeper), maxGuesses)], scripts[:min(len(scripts), maxGuesses)]
}

// isProjectFile reports whether a file declares the packages of its folder. A package's own setup.py module does not.
func isProjectFile(base string, has func(base string) bool) bool {
	switch base {
	case "pyproject.toml", "pixi.toml":
		return true
	case "setup.py":
		return !has("__init__.py") && !has("pyproject.toml")
	}
	return isDependencyFile(base) && unreadKind(base) == ""
}

func isInstallScript(name string) bool {
	switch base := path.Base(name); {
	case KindOf(name) != Script:
		return false
	case path.Ext(name) == ".py":
		return hasWord(base, "install installer launch launcher") && strings.Count(name, "/") <= 1
	case path.Ext(name) == ".sh" || path.Ext(name) == ".bash":
		return hasWord(base, "install installer setup env environment bootstrap requirements deps dependencies")
	}
	return true
}

// isAuxiliaryFolder reports whether a folder's name says that it is not the project's own code.
func isAuxiliaryFolder(base string) bool {
	const names = "example demo demos tutorials samples third thirdparty vendor vendored external extern submodules" +
		" node site dist venv virtualenv data datasets assets extensions plugins contrib"
	isHidden := strings.HasPrefix(base, ".") || strings.HasPrefix(base, "_")
	isThirdParty := strings.HasPrefix(base, "3rd") || hasWord(base, names)
	return isHidden || isThirdParty || isAuxiliary(base)
}

// entriesOf lists a folder in order.
// It lists nothing for a subfolder that holds data, a Python environment or a repository of its own.
func entriesOf(fsys fs.FS, dir string) []fs.DirEntry {
	file, err := fsys.Open(dir)
	if err != nil {
		return nil
	}
	defer file.Close()
	folder, ok := file.(fs.ReadDirFile)
	if !ok {
		return nil
	}
	limit := maxEntries + 1
	if dir == "." {
		limit = -1
	}
	entries, _ := folder.ReadDir(limit)
	isForeign := func(e fs.DirEntry) bool {
		return slices.Contains([]string{"pyvenv.cfg", "conda-meta", ".git"}, e.Name())
	}
	if dir != "." && (len(entries) > maxEntries || slices.ContainsFunc(entries, isForeign)) {
		return nil
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

// isOtherLanguage reports whether the root has the build file of another language, and no Python project or program.
func isOtherLanguage(fsys fs.FS) bool {
	isOther := false
	for _, entry := range entriesOf(fsys, ".") {
		name := entry.Name()
		if name == "pyproject.toml" || path.Ext(name) == ".py" {
			return false
		}
		isOther = isOther || slices.Contains([]string{"CMakeLists.txt", "Cargo.toml", "go.mod", "meson.build"}, name)
	}
	return isOther
}
