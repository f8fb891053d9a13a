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

// toolFolders hold the files of a run-time compiler, which is more than shared libraries.
// Numba and XLA take these files from the wheels by their paths.
var toolFolders = []string{"bin", nvvmFolder, "nvvm/libdevice"}

const nvvmFolder = "nvvm/lib64"

// isToolName reports whether a file that is no library may be redirected.
func isToolName(name string) bool {
	isLibdevice := strings.HasPrefix(name, "libdevice.") && filepath.Ext(name) == ".bc"
	return name == "ptxas" || name == "nvlink" || isLibdevice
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

// toolsInPlace serves a component from the installed packages of its release, where its files are not ordinary
// shared libraries. Examples are nvcc's ptxas and CCCL's headers.
func (in *inventory) toolsInPlace(locked lockfile.Component) (Use, bool) {
	use := Use{of: locked, Files: map[string]string{}, anchors: map[string]string{}}
	for _, p := range in.packagesOf(locked) {
		files := toolkitFiles(p)
		movable := movableTools(p)
		leadsElsewhere := func(name string) bool { return in.leadsElsewhere(name, files[name]) }
		if !p.Release.Twin(locked.Version) || !allExist(files) || slices.ContainsFunc(movable, leadsElsewhere) {
			continue
		}
		for _, name := range movable {
			tools := Copy{component: locked.Name, release: p.Release, Folder: paths.Real(filepath.Dir(files[name]))}
			anchor := tools.anchor(in.request.Anchors)
			files[name], use.anchors[anchor] = filepath.Join(anchor, filepath.Base(name)), tools.Folder
		}
		use.Copy = toolCopy(p, p.Site)
		maps.Copy(use.Files, files)
	}
	sonames := locked.Sonames()
	return use, use.whole && (len(sonames) == 0 || use.Files[nvvmFolder+"/"+sonames[0]] != "")
}

// toolCopy describes a package's files in one folder. The caller adds their names.
func toolCopy(p pyenv.Package, folder string) Copy {
	return Copy{
		component: p.Component.Name, release: p.Release, cuda: p.CUDA, owner: p.String(),
		Folder: folder, info: p.Info, whole: true, inConda: p.FromConda,
	}
}

// movableTools names the files of a run-time compiler that a redirect would move.
func movableTools(p pyenv.Package) []string {
	if !p.Component.WritesPTX() {
		return nil
	}
	files := p.Files()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool {
		if !slices.Contains(toolFolders, filepath.Dir(name)) {
			return true
		}
		// Where nvcc itself is installed, it keeps its own assembler and libdevice, and stays whole.
		isTool := isToolName(filepath.Base(name)) && !paths.Exists(strings.TrimSuffix(files[name], name)+"bin/nvcc")
		return !isTool && !nvidia.Soname(filepath.Base(name)).IsLibrary()
	})
}

// leadsElsewhere reports whether a tool's path gives another release than its package's, and will go on doing so.
func (in *inventory) leadsElsewhere(name, path string) bool {
	folder := paths.Real(filepath.Dir(path))
	isRestored := slices.ContainsFunc(in.Restores, func(c Copy) bool { return c.Folder == folder }) && in.MayEdit()
	return in.isRedirected(folder, filepath.Base(name)) && !isRestored || in.isCoveredAs(name, path)
}

// allExist reports whether the files are there. It skips headers, of which there are thousands.
func allExist(files map[string]string) bool {
	for name, path := range files {
		if !strings.HasPrefix(name, "include/") && !paths.Exists(path) {
			return false
		}
	}
	return true
}

// mismatchedTools lists, one for each folder, the run-time compiler's files that are of another CUDA
// minor than the locked one.
func (in *inventory) mismatchedTools(locked lockfile.Component) []Copy {
	var all []Copy
	for _, p := range in.packagesOf(locked) {
		if p.Release.HasPrefix(locked.Version.Prefix(2)) {
			continue
		}
		files := toolkitFiles(p)
		for _, name := range movableTools(p) {
			base, folder := filepath.Base(name), paths.Real(filepath.Dir(files[name]))
			if !paths.Exists(files[name]) || in.isRedirected(folder, base) {
				continue
			}
			if len(all) == 0 || all[len(all)-1].Folder != folder {
				all = append(all, toolCopy(p, folder))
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
				isThisFile := strings.HasSuffix("/"+entry.Path, "/"+mix.toolFolder()+"/"+name)
				if isThisFile && isSameComponent(share.Component, mix.Locked) {
					found[name] = entry.Path
				}
			}
		}
	}
	return found
}
