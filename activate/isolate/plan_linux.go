package isolate

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/environ"
	"gpuenv/activate/isolate/internal/ldcache"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
)

const (
	cachePath = "/etc/ld.so.cache"
	confPath  = "/etc/ld.so.conf"
	confMark  = " # gpuenv"
)

// plan holds the files in which the namespace differs from the host, besides /usr/local/cuda.
type plan struct {
	cache, conf []byte
	covers      map[string]string // a real path, and the file to put over it; "" for an empty one
}

func (j Jail) plan(env environ.Env) (plan, error) {
	data, err := os.ReadFile(cachePath)
	var hostEntries []ldcache.Entry
	if err == nil {
		hostEntries, err = ldcache.Parse(data)
	}
	if err != nil {
		return plan{}, problem.Refused("--isolate works through glibc's %s, which cannot be used here: %w",
			cachePath, err).
			Hint("have root run `ldconfig`; NixOS and musl have no such cache, so there run without --isolate")
	}
	own := j.libraries()
	return plan{
		cache:  ldcache.Format(mergeEntries(own, hostEntries)),
		conf:   j.conf(),
		covers: j.covers(own, searchedDirs(hostEntries, env)),
	}, nil
}

func (j Jail) dirs() []string { return append([]string{filepath.Join(j.View, "lib")}, j.Layers...) }

// libraries gives the path of each soname and unversioned name that the jail supplies. Masks are left out.
// So are other names, as with ldconfig: ctypes takes the first one that is listed for a soname.
func (j Jail) libraries() map[string]string {
	own := map[string]string{}
	for _, dir := range slices.Backward(j.dirs()) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			name := entry.Name()
			file, err := elffile.Read(filepath.Join(dir, name))
			if err != nil || !file.Native() {
				continue
			}
			if isSoname := name == cmp.Or(file.Soname, name); isSoname || strings.HasSuffix(name, ".so") {
				own[name] = filepath.Join(dir, name)
			}
		}
	}
	if j.Driver != "" {
		for _, name := range []string{"libcuda.so.1", "libcuda.so"} {
			own[name] = cmp.Or(own[name], j.Driver)
		}
		addDriverParts(own, j.Driver)
	}
	return own
}

// addDriverParts keeps the driver whole under `env -i` on hosts such as GKE, where only LD_LIBRARY_PATH leads to it.
func addDriverParts(own map[string]string, driver string) {
	entries, _ := os.ReadDir(filepath.Dir(driver))
	for _, entry := range entries {
		name := entry.Name()
		if own[name] == "" && nvidia.Soname(name).IsDriverPart() {
			own[name] = filepath.Join(filepath.Dir(driver), name)
		}
	}
}

// mergeEntries gives the jail's cache: the host's entries less its GPU libraries, and the jail's own.
func mergeEntries(own map[string]string, host []ldcache.Entry) []ldcache.Entry {
	entries := slices.DeleteFunc(slices.Clone(host), func(e ldcache.Entry) bool {
		return e.Native() && (own[e.Name] != "" || isGPULibrary(e.Name))
	})
	for name, path := range own {
		entries = append(entries, ldcache.NativeEntry(name, path))
	}
	return entries
}

func isGPULibrary(name string) bool {
	// Nearly every name fails this test, which is far cheaper than the tables.
	if !strings.HasPrefix(name, "libcu") && !strings.HasPrefix(name, "libn") {
		return false
	}
	_, known := nvidia.OfLibrary(name)
	return known
}

// conf is the host's ld.so.conf with the jail's folders first, in place of an outer jail's.
func (j Jail) conf() []byte {
	var conf []byte
	for _, dir := range j.dirs() {
		conf = append(conf, dir+confMark+"\n"...)
	}
	host, _ := os.ReadFile(confPath)
	for line := range strings.Lines(string(host)) {
		if !strings.HasSuffix(line, confMark+"\n") {
			conf = append(conf, line...)
		}
	}
	return conf
}

// searchedDirs lists where a program may find the host's GPU libraries with no help from the cache.
func searchedDirs(host []ldcache.Entry, env environ.Env) []string {
	dirs := map[string]bool{"/lib": true, "/usr/lib": true, "/lib64": true, "/usr/lib64": true}
	for _, entry := range host {
		dirs[filepath.Dir(entry.Path)] = true
	}
	for _, dir := range filepath.SplitList(env["LD_LIBRARY_PATH"]) {
		dirs[dir] = true
	}
	patterns := []string{"/usr/local/cuda-*/lib64", "/usr/local/cuda-*/extras/CUPTI/lib64", "/opt/cuda/lib64"}
	for _, pattern := range patterns {
		toolkits, _ := filepath.Glob(pattern)
		for _, dir := range toolkits {
			dirs[dir] = true
		}
	}
	real := map[string]bool{}
	for dir := range dirs {
		if dir, err := realPath(dir); err == nil {
			real[dir] = true
		}
	}
	return slices.Sorted(maps.Keys(real))
}

func realPath(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// covers puts the locked file over each of the host's copies of a locked soname, and an empty file over the other
// GPU libraries. Of the wheels' files it covers only j.Wheels, as the rest do not compete with the lock.
func (j Jail) covers(own map[string]string, dirs []string) map[string]string {
	kept := map[string]bool{}
	for _, path := range own {
		real, _ := realPath(path)
		kept[real] = true
	}
	covers := map[string]string{}
	for _, dir := range dirs {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if !isGPULibrary(entry.Name()) {
				continue
			}
			real, err := realPath(filepath.Join(dir, entry.Name()))
			isOfWheel := strings.Contains(real, "/site-packages/") || strings.Contains(real, "/dist-packages/")
			if err != nil || kept[real] || isOfWheel {
				continue
			}
			if file, err := elffile.Read(real); err == nil && file.Native() {
				covers[real] = own[file.Soname]
			}
		}
	}
	for file, cover := range j.Wheels {
		if real, err := realPath(file); err == nil && !kept[real] {
			covers[real] = cover
		}
	}
	return covers
}
