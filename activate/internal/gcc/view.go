package gcc

import (
	_ "embed"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/environ"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
	"gpuenv/store"
)

var (
	//go:embed data/wrapper.sh
	wrapperScript string
	//go:embed data/host.specs
	hostSpecs string
	//go:embed data/runtime.specs
	runtimeSpecs string
	//go:embed data/single_threaded.h
	singleThreadedHeader string
)

const (
	wrappers = "wrappers"
	// RuntimeVariable lists the folders that the wrappers give an executable as its run path.
	RuntimeVariable = "GPUENV_GCC_RUNTIME"
	// Libstdcxx is the one run-time library whose version matters.
	Libstdcxx = "libstdc++.so.6"
)

// View is a locked GCC as one tree: its conda packages, and wrappers under the usual names.
type View struct {
	Entries []store.Entry
	// Runtime has the sonames of the libraries that its programs need and a host may lack. See RuntimeFolder.
	Runtime []string
	// Libstdcxx is the version that it links against, as in the file's name: 6.0.29.
	Libstdcxx version.Version
}

// RuntimeFolder is the folder of a view that holds nothing but one library of Runtime.
func RuntimeFolder(view, soname string) string {
	return filepath.Join(view, "runtime", nvidia.Soname(soname).Stem())
}

// Changes make the compiler whose view is at dir the one that nvcc, CMake and setuptools take.
func Changes(dir string) []environ.Change {
	cc, cxx := filepath.Join(dir, wrappers, "gcc"), filepath.Join(dir, wrappers, "g++")
	return []environ.Change{
		{Name: "PATH", Op: environ.Prepend, Value: filepath.Join(dir, wrappers)},
		{Name: "CC", Op: environ.Set, Value: cc},
		{Name: "CXX", Op: environ.Set, Value: cxx},
		{Name: "CUDAHOSTCXX", Op: environ.Set, Value: cxx},
	}
}

// tree is a view's entries by their paths.
type tree map[string]store.Entry

// Lay merges a compiler's packages. It takes one listing for each of its components.
func Lay(locked *lockfile.GCC, listings []*store.Listing) (View, error) {
	t := tree{}
	for i, c := range locked.Components() {
		for j, file := range listings[i].Files {
			if name := placeOf(c, file); name != "" {
				t[name] = store.Entry{Path: name, File: &listings[i].Files[j]}
			}
		}
	}
	if err := t.copyLinkerScripts(); err != nil {
		return View{}, err
	}
	arch := t.architecture()
	if arch == "" {
		return View{}, problem.BadInput("the packages that %s lists for %v hold no g++", lockfile.Name, locked).
			Hint("run `gpuenv lock --upgrade gcc`")
	}
	target := arch + "-conda-linux-gnu"
	t.addWrappers(target, locked.Version.Major())
	t.text("host.specs", strings.ReplaceAll(hostSpecs, "@MULTIARCH@", arch+"-linux-gnu"))
	t.text("runtime.specs", runtimeSpecs)
	t.text(target+"/sysroot/usr/include/sys/single_threaded.h", singleThreadedHeader)
	v := View{Runtime: t.addRuntime(), Libstdcxx: t.linkAgainstOldest()}
	v.Entries = slices.Collect(maps.Values(t))
	return v, nil
}

// placeOf gives a file's path in the view, or "" for one that is left out.
func placeOf(c lockfile.Component, file store.File) string {
	folder, name := path.Split(file.Path)
	switch {
	case strings.Contains(folder, "/licenses/") && file.Link == "":
		return path.Join("licenses", c.Name+"-"+c.Version.String(), name)
	case strings.HasPrefix(folder, "info/"), strings.Contains("/"+folder, "/share/"):
		return ""
	case name == "specs": // it gives every program a run path to the packager's build folder
		return ""
	case folder == "lib/" && (path.Ext(name) == ".a" || name == "libzstd.so"):
		// These are the tools' own libraries, which would hide the host's from the linker.
		return ""
	}
	return file.Path
}

// copyLinkerScripts makes real files of those such as libc.so. ld reads their paths as below the sysroot
// only if the script itself is there, which in a view of symlinks it would not be.
func (t tree) copyLinkerScripts() error {
	const largestScript = 1024
	for name, entry := range t {
		isLibrary := strings.Contains(name, "/sysroot/") && slices.Contains([]string{".so", ".a"}, path.Ext(name))
		if !isLibrary || entry.File.Link != "" || entry.File.Size > largestScript {
			continue
		}
		text, err := os.ReadFile(entry.File.Object)
		if err != nil {
			return problem.Failed("the store has lost the file for %s: %w", name, err).
				Hint("run `gpuenv store verify --repair`, then the command again")
		}
		if strings.HasPrefix(string(text), "/* GNU ld script") {
			t.text(name, string(text))
		}
	}
	return nil
}

func (t tree) architecture() string {
	for _, arch := range []string{"x86_64", "aarch64"} {
		if t.has("bin/" + arch + "-conda-linux-gnu-g++") {
			return arch
		}
	}
	return ""
}

func (t tree) has(name string) bool {
	_, ok := t[name]
	return ok
}

func (t tree) text(name, text string) { t[name] = store.Entry{Path: name, Text: text} }

func (t tree) link(name, target string) { t[name] = store.Entry{Path: name, Link: target} }

// addWrappers adds the compilers and the binutils under their usual names.
// It leaves out ld and as, which only the compiler calls: on PATH they would serve the host's other compilers too.
func (t tree) addWrappers(target string, major int) {
	for name, program := range map[string]string{"gcc": "gcc", "cc": "gcc", "g++": "g++", "c++": "g++"} {
		fill := strings.NewReplacer("@MAJOR@", fmt.Sprint(major), "@PROGRAM@", target+"-"+program)
		script := fill.Replace(wrapperScript)
		t[wrappers+"/"+name] = store.Entry{Path: wrappers + "/" + name, Text: script, Executable: true}
	}
	for _, tool := range []string{"ar", "ranlib", "nm", "strip", "objcopy", "objdump", "gcc-ar", "gcc-ranlib", "gcov"} {
		if program := "bin/" + target + "-" + tool; t.has(program) {
			t.link(wrappers+"/"+tool, "../"+program)
		}
	}
}

// addRuntime gives each library a folder, so that a host takes only those that it lacks.
func (t tree) addRuntime() (sonames []string) {
	names := slices.Sorted(maps.Keys(t))
	for _, soname := range []string{Libstdcxx, "libgcc_s.so.1", "libgomp.so.1", "libatomic.so.1"} {
		isLibrary := func(name string) bool {
			return strings.HasPrefix(name, "lib/"+soname) && nvidia.Soname(name).IsLibrary()
		}
		if i := slices.IndexFunc(names, isLibrary); i >= 0 {
			t.link(path.Join(RuntimeFolder("", soname), soname), "../../"+names[i])
			sonames = append(sonames, soname)
		}
	}
	return sonames
}

// linkAgainstOldest returns the version of the libstdc++ that programs are linked against. lib/ has
// conda-forge's newest, whose symbols few hosts have, so the linker is led to the compiler's own if it has one.
func (t tree) linkAgainstOldest() (oldest version.Version) {
	var file string
	for _, name := range slices.Sorted(maps.Keys(t)) {
		release := nvidia.Soname(path.Base(name)).Version()
		if !strings.HasPrefix(path.Base(name), Libstdcxx+".") || release.IsZero() || t[name].File.Link != "" {
			continue
		}
		if file == "" || release.Less(oldest) {
			file, oldest = name, release
		}
	}
	if file != "" {
		t.link("lib/libstdc++.so", "../"+file)
	}
	return oldest
}
