package activate

import (
	"path/filepath"
	"slices"

	"gpuenv/activate/internal/state"
)

// folders says where a plan's view and layers are. A layer that the plan does not need has "".
// A plan cannot know these paths, as a layer goes to a temporary folder if the home turns out to be read-only or full.
type folders struct {
	view, host, runPath, pkgConfig, cmake string

	copied []string // where the Python environment holds copies of the view's libraries
}

func (f folders) all() []string {
	all := slices.Clone(f.copied)
	for _, folder := range []string{f.view, f.host, f.runPath, f.pkgConfig, f.cmake} {
		if folder != "" {
			all = append(all, folder)
		}
	}
	return all
}

// placeLayers calls place for each layer that the plan needs, and collects the folders that it returns.
// The run path's layer comes first, as the later layers name its folder.
func (p plan) placeLayers(view string, place func(state.Home, state.Layer) (string, error)) (folders, error) {
	var err error
	folderOf := func(home state.Home, layer state.Layer) (folder string) {
		if err == nil && !layer.IsEmpty() {
			folder, err = place(home, layer)
		}
		return folder
	}
	f := folders{view: view, host: folderOf(p.home, p.hostLayer), runPath: folderOf(p.runPathLayer())}
	flags := p.linkerFlags(f.runPath)
	f.pkgConfig, f.cmake = folderOf(p.home, p.pkgConfigLayer(flags)), folderOf(p.home, p.cmakeLayer(flags))
	return f, err
}

// findLayers says where the layers are or would be made, and whether all are there.
func (p plan) findLayers(view string) (f folders, complete bool) {
	complete = true
	f, _ = p.placeLayers(view, func(home state.Home, layer state.Layer) (string, error) {
		folder, exists := home.Find(layer)
		complete = complete && exists
		return folder, nil
	})
	f.copied = p.python.wheels.CopiedFolders(view)
	return f, complete
}

func (p plan) makeLayers(view string) (folders, error) {
	return p.placeLayers(view, func(home state.Home, layer state.Layer) (string, error) {
		folder, err := home.Make(layer)
		if err != nil {
			return "", err
		}
		return folder, checkFolder("the temporary folder", filepath.Dir(folder), "set TMPDIR to another folder")
	})
}
