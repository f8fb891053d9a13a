package wheels

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/view"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
)

// A run-time compiler is more than shared libraries. Numba and XLA take these files from the wheels by their paths.
var toolFolders = []string{"bin", "nvvm/lib64", "nvvm/libdevice"}

// isToolName reports whether a file that is no library may be redirected.
func isToolName(name string) bool {
	return name == "ptxas" || name == "nvlink" || strings.HasPrefix(name, "libdevice.") && filepath.Ext(name) == ".bc"
}

// toolFolder is the folder of a toolkit that the copy's files belong in, or "" if they are ordinary libraries.
func (c Copy) toolFolder() string {
	for _, folder := range toolFolders {
		if strings.HasSuffix(c.Folder, "/"+folder) && nvidia.Named(c.component).WritesPTX() {
			return folder
		}
	}
	return ""
}

func (in *inventory) packagesOf(locked lockfile.Component) []pyenv.Package {
	return slices.DeleteFunc(slices.Clone(in.packages), func(p pyenv.Package) bool {
		return p.Component.Name != locked.Name || p.CUDA != 0 && p.CUDA != locked.CUDA
	})
}

// toolsInPlace serves a component that has no shared library, such as nvcc's ptxas or CCCL, from the packages of its release.
func (in *inventory) toolsInPlace(locked lockfile.Component) (Use, bool) {
	use := Use{of: locked, Files: map[string]string{}}
	for _, p := range in.packagesOf(locked) {
		files := toolkitFiles(p)
		if !p.Release.Twin(locked.Version) || !areThere(files) {
			continue
		}
		use.Copy = Copy{component: locked.Name, release: p.Release, cuda: p.CUDA, owner: p.String(), Folder: p.Site, info: p.Info, whole: true, inConda: p.FromConda}
		maps.Copy(use.Files, files)
	}
	return use, use.whole && len(locked.Sonames()) == 0
}

// areThere looks at the programs, and takes the thousands of headers on trust.
func areThere(files map[string]string) bool {
	for name, path := range files {
		if !strings.HasPrefix(name, "include/") && !paths.Exists(path) {
			return false
		}
	}
	return true
}

// strayTools lists, one for each folder, the run-time compiler's files that are of another CUDA minor than the locked one.
func (in *inventory) strayTools(locked lockfile.Component) []Copy {
	var all []Copy
	for _, p := range in.packagesOf(locked) {
		if !p.Component.WritesPTX() || p.Release.HasPrefix(locked.Version.Prefix(2)) {
			continue
		}
		files := p.Files()
		for _, name := range slices.Sorted(maps.Keys(files)) {
			base, folder := filepath.Base(name), paths.Real(filepath.Dir(files[name]))
			// Where nvcc itself is installed, it keeps its own assembler and libdevice, and stays whole.
			isTool := isToolName(base) && !paths.Exists(strings.TrimSuffix(files[name], name)+"bin/nvcc")
			isMovable := slices.Contains(toolFolders, filepath.Dir(name)) && (isTool || nvidia.Soname(base).IsLibrary())
			if !isMovable || !paths.Exists(files[name]) || in.isRedirected(folder, base) {
				continue
			}
			if len(all) == 0 || all[len(all)-1].Folder != folder {
				all = append(all, Copy{component: locked.Name, release: p.Release, cuda: p.CUDA, owner: p.String(), Folder: folder, info: p.Info, whole: true, inConda: p.FromConda})
			}
			all[len(all)-1].names = append(all[len(all)-1].names, base)
		}
	}
	return all
}

// toolsOf maps the names of a mix's files to the locked release's in the view. One that the release lacks is left out.
func toolsOf(layout *view.Layout, mix Mix, names []string) map[string]string {
	found := map[string]string{}
	for _, share := range layout.Shares {
		for _, entry := range share.Entries {
			for _, name := range names {
				// The view has another major's compiler below a folder of its own.
				if same(share.Component, mix.Locked) && strings.HasSuffix("/"+entry.Path, "/"+mix.toolFolder()+"/"+name) {
					found[name] = entry.Path
				}
			}
		}
	}
	return found
}
