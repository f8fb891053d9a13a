package pydeps

import (
	_ "embed"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pydeps/internal/pysource"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/table"
)

const (
	maxSourceFiles = 400
	maxSourceDepth = 4
	// sourceHead is how much of a Python file is read. Its imports stand at the start.
	sourceHead = 16 << 10
	// A framework counts only if at least one file in rarestImport imports it.
	rarestImport = 20
)

//go:embed data/modules.tsv
var moduleTable string

var modules = sync.OnceValue(func() map[string]string {
	all := map[string]string{}
	for _, row := range table.Read(moduleTable, func(r table.Row) table.Row { return r }) {
		for _, module := range row.Words("modules") {
			all[module] = row.Text("framework")
		}
	}
	return all
})

func frameworkOfModule(module string) string { return modules()[module] }

// Import is a framework that a project's code imports and no file asks for.
type Import struct {
	Framework string
	Module    string
	At        problem.Position // the first import
}

// mainImports finds the frameworks that the most files import, and counts the files that it read.
func mainImports(fsys fs.FS) (main []Import, read int) {
	files := sourceFiles(fsys)
	first, counts := map[string]Import{}, map[string]int{}
	for _, name := range files {
		seen := map[string]bool{}
		for _, imported := range pysource.Imports(head(fsys, name)) {
			framework := frameworkOfModule(imported.Module)
			if brought := frameworks.Brings(pypi.Normalize(imported.Module), nil); framework == "" && len(brought) > 0 {
				framework = brought[0]
			}
			if framework == "" || seen[framework] || isOwnModule(fsys, imported.Module, name) {
				continue
			}
			if seen[framework] = true; counts[framework] == 0 {
				first[framework] = Import{framework, imported.Module, problem.Position{File: name, Line: imported.Line}}
			}
			counts[framework]++
		}
	}
	most := slices.Max(append(slices.Collect(maps.Values(counts)), 0))
	for _, framework := range slices.Sorted(maps.Keys(counts)) {
		if count := counts[framework]; count*2 > most && count*rarestImport >= len(files) {
			main = append(main, first[framework])
		}
	}
	return main, len(files)
}

// isOwnModule reports whether a file's import finds the project's own code, as a game's paddle.py is.
// Python looks beside a script, but not beside a module of a package.
func isOwnModule(fsys fs.FS, module, importer string) bool {
	exists := func(parts ...string) bool {
		_, err := fs.Stat(fsys, path.Join(parts...))
		return err == nil && path.Join(parts...) != importer
	}
	isIn := func(folder string) bool { return exists(folder, module+".py") || exists(folder, module, "__init__.py") }
	folder := path.Dir(importer)
	return isIn(".") || !exists(folder, "__init__.py") && isIn(folder)
}

// sourceFiles lists the project's own Python files, those nearest the root first.
func sourceFiles(fsys fs.FS) []string {
	var files []string
	queue := []string{"."}
	for i := 0; i < len(queue) && len(files) < maxSourceFiles; i++ {
		for _, entry := range entriesOf(fsys, queue[i]) {
			name := path.Join(queue[i], entry.Name())
			switch {
			case entry.IsDir():
				isWithinLimits := len(queue) < maxFolders && strings.Count(name, "/") < maxSourceDepth
				if isWithinLimits && !isAuxiliaryFolder(entry.Name()) {
					queue = append(queue, name)
				}
			case entry.Type().IsRegular() && path.Ext(name) == ".py" && entry.Name() != "__init__.py":
				files = append(files, name)
			}
		}
	}
	return files[:min(len(files), maxSourceFiles)]
}

// head gives the start of a file, or as much of it as can be read.
func head(fsys fs.FS, name string) string {
	file, err := fsys.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, sourceHead))
	return strings.TrimPrefix(string(text), "\ufeff")
}
