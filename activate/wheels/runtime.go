package wheels

import (
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/host"
	"gpuenv/resolver/nvidia"
)

// runtime finds the libraries, other than NVIDIA's, that a conda copy links from its own folder,
// by their paths in the view.
// The view needs them because the copy finds them through $ORIGIN, which is the view when it is opened there.
// Those that the system can serve are left out, as the view would put them before every program's own.
func (c Copy) runtime(libraryPath string) map[string]string {
	files := map[string]string{}
	for pending := slices.Clone(c.names); c.inConda && len(pending) > 0; pending = pending[1:] {
		file, err := elffile.Read(filepath.Join(c.Folder, pending[0]))
		// A cluster's MPI has InfiniBand libraries of its own, and only cuFile's optional plugin needs conda's.
		if err != nil || strings.Contains(pending[0], "_rdma.") {
			continue
		}
		for _, needed := range file.Needed {
			_, isNVIDIAs := nvidia.OfLibrary(needed)
			if isNVIDIAs || files["lib/"+needed] != "" || filepath.Base(needed) != needed {
				continue
			}
			beside, err := elffile.Read(filepath.Join(c.Folder, needed))
			if err == nil && !beside.IsStub() && !systemServes(file, needed, libraryPath) {
				files["lib/"+needed], pending = beside.Path, append(pending, needed)
			}
		}
	}
	return files
}

// systemServes reports whether the system has a library with every symbol version that a file demands of it.
func systemServes(user *elffile.File, soname, libraryPath string) bool {
	path, ok := host.DriverLibrary(soname, libraryPath)
	if !ok {
		return false
	}
	library, err := elffile.Read(path)
	if err != nil {
		return false
	}
	demanded, errUser := user.Symbols()
	offered, errLibrary := library.Symbols()
	if errUser != nil || errLibrary != nil {
		return true
	}
	return !slices.ContainsFunc(demanded.Needs, func(need elffile.VersionNeed) bool {
		return need.Library == soname && !need.Weak && !slices.Contains(offered.Versions, need.Version)
	})
}
