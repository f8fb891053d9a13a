package doctor

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

const (
	libcuda     = "libcuda.so.1"
	libcudaStem = "libcuda"
)

// stemOf gives libcudnn for /any/folder/libcudnn-463fd6d5.so.9.1.0.
func stemOf(name string) string { return nvidia.Soname(filepath.Base(name)).Public().Stem() }

// suffixOf gives 9.1.0 for the same, and zero for an unversioned name.
func suffixOf(name string) version.Version { return nvidia.Soname(filepath.Base(name)).Version() }

func componentOf(name string) (nvidia.Component, bool) {
	return nvidia.OfLibrary(pyenv.PublicName(filepath.Base(name)))
}

// componentName is "" for a library that is no component's.
func componentName(name string) string {
	component, _ := componentOf(name)
	return component.Name
}

// isMain reports whether a name is that of a component's main library, and not of one of its parts.
func isMain(name string) bool { return nvidia.Soname(filepath.Base(name)).Public().IsMain() }

// isPrivate reports whether a name is that of a package's renamed copy of a library.
func isPrivate(name string) bool { return pyenv.PublicName(filepath.Base(name)) != filepath.Base(name) }

func isDriver(name string) bool { return capabilities()[stemOf(name)] != "" }

// isGPU reports whether a name is that of one of NVIDIA's libraries.
func isGPU(name string) bool { return componentName(name) != "" || isDriver(name) || isNative(name) }

// isNative reports whether a name is that of a library which a framework only wraps, or of one of its parts.
func isNative(name string) bool {
	file := filepath.Base(name)
	return slices.ContainsFunc(nativeStems(), func(stem string) bool { return strings.HasPrefix(file, stem) })
}

// isGPUOrBase also counts the libraries of a framework that extensions link.
func isGPUOrBase(name string) bool { return isGPU(name) || baseOfLibrary(name) != nil }

// cudaMajorOf is the one CUDA major whose toolkit has a soname, or 0.
func cudaMajorOf(name string) int {
	component, _ := componentOf(name)
	public := pyenv.PublicName(filepath.Base(name))
	if isPrivate(name) { // a private copy may keep its full version in its soname
		public = fmt.Sprint(stemOf(name), ".so.", suffixOf(name).Major())
	}
	if majors := nvidia.MajorsOfSoname(public); len(majors) == 1 && component.InToolkit() {
		return int(majors[0])
	}
	return 0
}

// sonameOf is the object's soname. It is the file's name where that says more about what the library stands for.
func sonameOf(o *loader.Object) string {
	isRenamed := o.Found != nil && !isGPU(o.Soname) && isGPU(o.Found.Name)
	if o.Soname == "" || isRenamed {
		return o.Name[strings.LastIndex(o.Name, "/")+1:]
	}
	return o.Soname
}

// family names the files that must be of one release: "cudnn 8". It is "" for a file that is no component's.
func family(o *loader.Object) string {
	name := sonameOf(o)
	switch {
	case componentName(name) == "":
		return ""
	case isPrivate(name):
		return fmt.Sprint(componentName(name), " ", suffixOf(name).Major())
	}
	return fmt.Sprint(componentName(name), " ", suffixOf(name))
}

// olderMinor reports whether a is of an earlier major or minor than b.
func olderMinor(a, b version.Version) bool { return a.Differs(b) && a.Prefix(2).Less(b.Prefix(2)) }

// glob matches a pattern below dir, whose own name may hold any character.
func glob(dir, pattern string) []string {
	escaped := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(dir)
	found, _ := filepath.Glob(filepath.Join(escaped, pattern))
	return found
}

// tidy removes ".." from a path without changing which file it names.
func tidy(path string) string {
	clean := filepath.Clean(path)
	dir, name := filepath.Split(path)
	if strings.Contains(path, "/../") && paths.Real(dir) != paths.Real(filepath.Dir(clean)) {
		return filepath.Join(paths.Real(dir), name)
	}
	return clean
}

func below(path, dir string) bool {
	return strings.HasPrefix(tidy(path), strings.TrimSuffix(dir, "/")+"/")
}

// inRoots lists the files that exist at a relative path below each root.
func inRoots(relative string, roots ...string) []string {
	var all []string
	for _, root := range roots {
		if path := filepath.Join(root, relative); root != "" && paths.Exists(path) {
			all = appendOnce(all, path)
		}
	}
	return all
}
