package view

import (
	"path"
	"strings"

	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/store"
)

// fromConda picks a component's files from a conda package, and gives them the paths of NVIDIA's toolkit.
// The package cudatoolkit has a whole toolkit in one folder, and what is not locked of it stays out of the view.
func fromConda(c lockfile.Component, files []store.File) []store.File {
	var own []store.File
	for _, file := range files {
		if file.Path = pathInConda(c.Name, file.Path); file.Path != "" {
			own = append(own, file)
		}
	}
	return own
}

// pathInConda gives a conda file's path in the toolkit, or "" if it is another component's or only conda needs it.
func pathInConda(component, name string) string {
	folder, base := path.Split(name)
	owner, target := component, name
	switch {
	case folder == "info/licenses/":
		// fileSetOf knows a licence at the top of an archive by its name.
		if target = base; !isLicence(base) {
			target = "LICENSE." + base
		}
	case strings.HasPrefix(name, "include/"):
	case folder != "lib/":
		return ""
	case strings.HasPrefix(base, "libdevice."):
		owner, target = "nvvm", "nvvm/libdevice/"+base
	case base == "libcudadevrt.a":
		owner = "cudart"
	case isLibrary(name):
		library, _ := nvidia.OfLibrary(base)
		if owner = library.Name; owner == "nvvm" {
			target = "nvvm/lib64/" + base
		}
	}
	if owner != component {
		return ""
	}
	return target
}
