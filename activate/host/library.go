package host

import (
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
)

func multiarch() string {
	if runtime.GOARCH == "arm64" {
		return "aarch64-linux-gnu"
	}
	return "x86_64-linux-gnu"
}

func rooted(dirs ...string) []string {
	for i, dir := range dirs {
		dirs[i] = Path(dir)
	}
	return dirs
}

// DefaultDirs lists the folders that the loader searches last.
// They are built into it and follow the distribution's layout.
func DefaultDirs() []string {
	switch arch := multiarch(); {
	case exists("/usr/lib/"+arch) || exists("/lib/"+arch):
		return rooted("/lib/"+arch, "/usr/lib/"+arch, "/lib", "/usr/lib")
	case exists("/usr/lib64") || exists("/lib64"):
		return rooted("/lib64", "/usr/lib64")
	}
	return rooted("/lib", "/usr/lib")
}

// DriverDirs lists the folders where hosts keep the driver and the loader may not look:
// those of WSL2, NixOS, GKE, Apptainer, Debian and Jetson.
func DriverDirs() []string {
	lib := "/usr/lib/" + multiarch()
	return rooted("/usr/lib/wsl/lib", "/run/opengl-driver/lib", "/usr/local/nvidia/lib64", "/.singularity.d/libs",
		lib+"/nvidia/current", lib+"/nvidia", lib+"/tegra", "/usr/lib64")
}

// DriverLibrary finds one of the driver's libraries, such as libcuda.so.1, as the loader would with
// LD_LIBRARY_PATH set to libraryPath, and failing that in DriverDirs. It passes over stubs, damaged
// files, other processors' files and relative folders. The path that it returns may be a link.
func DriverLibrary(soname, libraryPath string) (string, bool) {
	dirs := strings.FieldsFunc(libraryPath, func(r rune) bool { return r == ':' || r == ';' })
	if path, ok := firstReal(soname, dirs); ok {
		return path, true
	}
	cache, _ := Cache() // the loader, too, goes on without a damaged cache
	for _, entry := range cache {
		if entry.Name == soname && isReal(entry.Path) {
			return entry.Path, true
		}
	}
	return firstReal(soname, slices.Concat(DefaultDirs(), DriverDirs()))
}

func firstReal(soname string, dirs []string) (string, bool) {
	for _, dir := range dirs {
		if path := filepath.Join(dir, soname); filepath.IsAbs(path) && isReal(path) {
			return path, true
		}
	}
	return "", false
}

func isReal(path string) bool {
	file, err := elffile.Read(path)
	return err == nil && file.Native() && !file.IsStub()
}
