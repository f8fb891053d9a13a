package activate

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/environ"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/preload"
	"gpuenv/activate/internal/state"
	"gpuenv/activate/project"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// LoaderState is what a running process can no longer change.
type LoaderState struct {
	SearchPath string   // LD_LIBRARY_PATH, as it was at the start
	Mapped     []string // the libraries that it has loaded, as /proc/PID/maps names them
}

// Preloading is how a running process gets a stack.
type Preloading struct {
	Files    []string // to be opened; none if the loader searches the view already
	Env      environ.Env
	Warnings []string
}

// Sync is `gpuenv sync` for the Python's project, with the messages going to py.Settings.Report.
func (py *Python) Sync(ctx context.Context, locked bool) error {
	options := Options{Locked: locked}
	if _, ok := Recall(py.Settings, options); ok {
		return nil
	}
	p, err := project.Open(py.Settings)
	if err == nil {
		_, err = Prepare(ctx, p, options)
	}
	return err
}

// Preload works out what a running Python must load. Like Start, it downloads and edits nothing.
func (py *Python) Preload(ctx context.Context, loader LoaderState) (Preloading, error) {
	p, err := project.Open(py.Settings)
	if err != nil {
		return Preloading{}, err
	}
	if py.isActivatedByUser() && py.searchesLockedView(p, loader) {
		return Preloading{Env: py.Env}, nil
	}
	options, own := optionsForPython(py.prefix), p.Python()
	options.isForeignPython = py.attachment == nil && own != nil && paths.Real(own.Prefix) != py.prefix
	result, err := prepareForPython(ctx, p, options)
	if known, ok := problem.Editable(err); ok && options.isForeignPython && !p.Env.Isolate {
		const format = "this Python is not the project's, which is the one that gpuenv syncs; use %s"
		known.Hints = []string{fmt.Sprintf(format, own.Python)}
		err = known
	}
	if err != nil {
		return Preloading{}, err
	}
	folders := libraryFolders(result.Changes)
	// The locked compiler's own libraries are left out, as some of them must load first or not at all.
	libraries := preload.Search(slices.DeleteFunc(slices.Clone(folders), func(folder string) bool {
		return slices.Contains(result.Layers, folder) && !strings.HasPrefix(filepath.Base(folder), hostLayerKind+"-")
	}))
	if err := checkLoaded(result, libraries, loader.Mapped); err != nil {
		return Preloading{}, err
	}
	answer := Preloading{Env: py.envWith(&result.Activation), Warnings: result.Warnings}
	if startsWith(loader.SearchPath, folders) {
		return answer, nil
	}
	defer KeepHomeOwner(py.Settings)()
	layer := libraries.Preloaders()
	folder, err := state.Home(py.Settings.Home).Make(layer)
	for _, name := range slices.Sorted(maps.Keys(layer.Texts)) {
		answer.Files = append(answer.Files, filepath.Join(folder, name))
	}
	answer.Warnings = append(answer.Warnings, unmasked(libraries.Masks, loader.SearchPath)...)
	return answer, err
}

// searchesLockedView reports whether the process started with the project's current view first on its library path.
// A view that --with made for the project counts too.
func (py *Python) searchesLockedView(p *project.Project, loader LoaderState) bool {
	isCurrent := paths.Real(filepath.Join(p.Root, ".gpuenv", p.Env.Name)) == paths.Real(py.Env[ViewVariable])
	isOfWith := py.Env[onceVariable] != "" && py.activationIsOfItsProject()
	return (isCurrent || isOfWith) && startsWith(loader.SearchPath, libraryFolders(py.Env.Changes()))
}

// checkLoaded refuses a process that has another release of a locked library. The loader never replaces one.
func checkLoaded(result *Result, libraries preload.Libraries, mapped []string) error {
	var others []string
	for _, line := range mapped {
		path, isDeleted := strings.CutSuffix(line, " (deleted)")
		if !isDeleted && (libraries.Holds(path) || isLeftInPlace(result.Python, path)) {
			continue
		}
		soname, release := filepath.Base(path), version.Version{}
		if file, err := elffile.Read(path); err == nil && !isDeleted && file.Soname != "" {
			soname, release = file.Soname, file.Version()
		}
		component, _ := nvidia.OfLibrary(soname)
		var locked []string
		isSameRelease := false
		for _, c := range result.Stack.Components {
			if c.Name == component.Name {
				locked = append(locked, c.String())
				isSameRelease = isSameRelease || !release.IsZero() && release.Agrees(c.Version)
			}
		}
		if compat := result.Stack.Compat; soname == driverSoname && compat != nil && libraries.Has(soname) {
			locked = append(locked, compat.String())
		}
		if len(locked) > 0 && !isSameRelease {
			what := strings.TrimSpace(path + " " + release.String())
			others = append(others, fmt.Sprintf("%s is loaded, and the lock has %s",
				what, strings.Join(locked, " and ")))
		}
	}
	if len(others) == 0 {
		return nil
	}
	refusal := problem.Refused("this process has already loaded other GPU libraries than the lock's")
	refusal.Details = others
	return refusal.Hint("restart it, and call gpuenv.activate() before importing a framework").
		Hint("after `gpuenv attach`, every start of this Python has the locked libraries with no call")
}

// isLeftInPlace reports whether a file is one of the environment's own, which the survey of its wheels has accepted.
// A redirect's backup does not count: it is another release, which was loaded before it was moved.
func isLeftInPlace(python *pyenv.Env, path string) bool {
	if python == nil {
		return false
	}
	if python.Kind == pyenv.Conda && paths.Inside(filepath.Join(python.Prefix, "lib"), path) {
		return true
	}
	return slices.ContainsFunc(python.Sites, func(site string) bool { return paths.Inside(paths.Real(site), path) })
}

// unmasked warns if the loader can find a library that the stack masks.
// A mask works only on the search path, which a running process can no longer change.
func unmasked(masks []string, searchPath string) []string {
	cache, _ := host.Cache()
	for _, name := range masks {
		holds := func(folder string) bool {
			_, err := elffile.Read(filepath.Join(folder, name))
			return err == nil
		}
		isCached := slices.ContainsFunc(cache, func(entry host.CacheEntry) bool { return entry.Name == name })
		if isCached || slices.ContainsFunc(slices.Concat(filepath.SplitList(searchPath), host.DefaultDirs()), holds) {
			const format = "the host's %s is no part of the locked release, and cannot be hidden " +
				"from a running process; run `gpuenv attach` and restart"
			return []string{fmt.Sprintf(format, name)}
		}
	}
	return nil
}
