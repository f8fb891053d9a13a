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
	Imports []Import // set only where no file tells a framework
	Notes   []string // what is a guess, what else could have been chosen, and how
	Looked  string   // where no framework was found, what was searched
}

// Search is Discover for a target. Where the usual files name no GPU framework, it guesses from those a folder deeper,
// from Dockerfiles and install scripts, and from the imports. Its result belongs in a manifest, as Read makes no guess.
func Search(fsys fs.FS, target manifest.Target) (Discovery, error) {
	f := newFiles(fsys)
	f.target = target
	usual, notes, err := f.discover()
	d := Discovery{Python: usual.python, Notes: notes}
	if err != nil || usual.named() > 0 {
		return d, err
	}
	deeper, scripts := guessCandidates(fsys)
	isDeclared, isBrought := len(usual.packages()) > 0, len(usual.found.Uses) > 0
	// The Python files of a project in another language are its tools, whose needs are not the project's.
	isForeign := isOtherLanguage(fsys)
	if isForeign {
		deeper, scripts = nil, slices.DeleteFunc(scripts, func(name string) bool { return strings.Contains(name, "/") })
	}
	if !isDeclared {
		if found, ok := f.guessDeeper(usual, deeper); ok {
			return found, nil
		}
	}
	if found, ok := f.guessScript(usual, scripts); ok {
		return found, nil
	} else if isBrought {
		return d, nil
	}
	read := 0
	if !isForeign {
		d.Imports, read = mainImports(fsys)
		d.Imports = slices.DeleteFunc(d.Imports, func(i Import) bool { return usual.runsOnCPU(i.Framework) })
	}
	if len(d.Imports) == 0 {
		d.Notes = append(d.Notes, usual.twins()...)
		d.Looked = searched(slices.Concat(candidateNames(fsys), scripts), read)
		return d, nil
	}
	// Beside a project's own list, a deeper file is for an optional part, unless the code cannot do without a framework.
	if found, ok := f.guessDeeper(usual, deeper); ok {
		return found, nil
	}
	return d, nil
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

// guessDeeper chooses among the dependency files of the project's folders.
func (f *files) guessDeeper(usual outcome, names []string) (Discovery, bool) {
	all, _, _ := f.rank(names)
	if len(all) == 0 || len(all[0].found.Uses) == 0 || isSideFile(all[0].python.From[0]) {
		return Discovery{}, false
	}
	return f.guessed(usual, all)
}

// guessScript chooses among Dockerfiles and install scripts.
func (f *files) guessScript(usual outcome, names []string) (Discovery, bool) {
	all, _, _ := f.rank(names)
	all = slices.DeleteFunc(all, func(o outcome) bool {
		return len(o.found.Uses) == 0 || o.named() == 0 && len(usual.found.Uses) > 0
	})
	if len(all) == 0 {
		return Discovery{}, false
	}
	return f.guessed(usual, all)
}

// guessed reads the best of some guesses together with the project's usual file, which has its other packages.
func (f *files) guessed(usual outcome, all []outcome) (Discovery, bool) {
	best, name := all[0], all[0].python.From[0]
	notes := slices.Concat(best.notes, best.rivals(all[1:]))
	if len(usual.packages()) > 0 {
		both := usual.python
		both.From = append(slices.Clone(both.From), name)
		both.Extras, both.Groups = slices.Concat(both.Extras, best.python.Extras), slices.Concat(both.Groups, best.python.Groups)
		var err error
		if best, err = f.try(both); err != nil || len(best.found.Uses) == 0 {
			return Discovery{}, false
		}
	}
	guess := fmt.Sprintf("a guess: %s has %s, and the usual files name no GPU framework; to change it, set from under [python]", name, all[0].summary())
	return Discovery{Python: best.python, Notes: append([]string{guess}, notes...)}, true
}

// runsOnCPU reports whether the files ask for a framework, or its twin, in a build for the CPU.
func (o outcome) runsOnCPU(framework string) bool {
	return slices.ContainsFunc(o.found.CPUOnly, func(name string) bool { return frameworks.Framework(name) == framework })
}

// twins names the GPU package for each CPU-only one, as many projects leave that swap to the user.
func (o outcome) twins() []string {
	var notes []string
	for _, p := range o.packages() {
		if twin, ok := frameworks.GPUTwin(p.Name); ok && p.Direct && !p.Constraint {
			notes = append(notes, fmt.Sprintf("%s: %s uses no GPU; if you install %s in its place, run `gpuenv add %[3]s`", p.At, p.Name, twin))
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
		for _, entry := range entries {
			name := path.Join(dir, entry.Name())
			isFolderFile := dir != "." && !strings.Contains(dir, "/") && !isDependencyFolder(dir) && !hasWord(dir, "scripts tools utils")
			switch {
			case entry.IsDir():
				mayEnter := dir == "." || hasWord(dir, "docker dockerfiles") && !strings.Contains(dir, "/")
				if mayEnter && len(queue) < maxFolders && !isSideFolder(entry.Name()) {
					queue = append(queue, name)
				}
			case !entry.Type().IsRegular() || isSideFile(name):
			case isInstallScript(name):
				scripts = append(scripts, name)
			case isFolderFile && isProjectFile(entry.Name(), has):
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

// isSideFolder reports whether a folder's name says that it is not the project's own code.
func isSideFolder(base string) bool {
	const names = "example demo demos tutorials samples third thirdparty vendor vendored external extern submodules" +
		" node site dist venv virtualenv data datasets assets extensions plugins contrib"
	return strings.HasPrefix(base, ".") || strings.HasPrefix(base, "_") || strings.HasPrefix(base, "3rd") || isSideFile(base) || hasWord(base, names)
}

// entriesOf lists a folder in order. One that holds data, a Python environment or a repository of its own is empty here.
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
	entries, _ := folder.ReadDir(maxEntries + 1)
	isForeign := func(e fs.DirEntry) bool {
		return slices.Contains([]string{"pyvenv.cfg", "conda-meta", ".git"}, e.Name())
	}
	if len(entries) > maxEntries || dir != "." && slices.ContainsFunc(entries, isForeign) {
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
