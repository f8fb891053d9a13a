// Package view lays a stack's files out as one CUDA toolkit. It touches no file.
//
//	bin/ include/ nvvm/   from one release of each component: that of nvcc's CUDA major, else the newest
//	lib/                  every locked library under all its names; the only folder of the run path
//	lib/stubs/            for linking only
//	lib64                 what linkers search: a link to lib, unless an unversioned name must differ
//	lib/pkgconfig/        one file for each library
//	licenses/NAME-VERSION/
//	cuda-MAJOR/           ptxas and libdevice of another major than the compiler's
package view

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
	"gpuenv/store"
)

// Source is where one component's files come from.
type Source struct {
	lockfile.Component
	Kind  artifact.Kind // of the artifact that Files are of; "" for an archive
	Files []store.File
	// InPlace maps paths such as lib/libcudnn.so.9 to files of a Python environment. They replace the archive's.
	InPlace map[string]string
	// Runtime does the same for the libraries, other than NVIDIA's, that those files link.
	// They get no further name, so no linker finds them.
	Runtime map[string]string
}

// Share is one component's entries in a view, sorted by path.
type Share struct {
	Component lockfile.Component
	Entries   []store.Entry
}

// Layout is the content of a view.
type Layout struct {
	Shares []Share       // in the order of the sources
	Common []store.Entry // links and generated files that belong to no component
	// JITRoot is the folder, "." for the top, with the ptxas and libdevice for run-time compilers.
	// It is "" if there is none.
	JITRoot string

	tree     tree
	packages map[string]pkgConfig
}

// Lay merges the sources. toolkit is the CUDA major that headers, programs and link-time names follow.
func Lay(toolkit nvidia.Major, sources []Source) *Layout {
	l := &Layout{Shares: make([]Share, len(sources)), tree: newTree()}
	fileSets := make([]fileSet, len(sources))
	for i, source := range sources {
		l.Shares[i].Component, fileSets[i] = source.Component, fileSetOf(source, toolkit)
	}
	ranked := rank(toolkit, sources)
	l.tree.folders["lib"], l.tree.folders["lib64"] = true, true
	linkNames := l.addUnversioned(ranked, fileSets)
	seen := map[string]bool{}
	for _, i := range ranked {
		l.addComponent(i, fileSets[i], !seen[sources[i].Name], toolkit)
		seen[sources[i].Name] = true
	}
	for _, i := range ranked {
		for alias, target := range fileSets[i].aliases(sources[i].Component) {
			l.add(i, store.Entry{Path: "lib/" + alias, Link: target})
		}
		for name, target := range sources[i].Runtime {
			l.add(i, store.Entry{Path: name, Link: target})
		}
	}
	l.addPkgConfig(linkNames, fileSets)
	l.addCommonLinks(linkNames)
	for _, share := range append(l.Shares, Share{Entries: l.Common}) {
		slices.SortFunc(share.Entries, func(a, b store.Entry) int { return strings.Compare(a.Path, b.Path) })
	}
	return l
}

// Entries lists everything in the view.
func (l *Layout) Entries() []store.Entry {
	all := slices.Clone(l.Common)
	for _, share := range l.Shares {
		all = append(all, share.Entries...)
	}
	return all
}

// has reports whether the view has a file, link or folder at name.
func (l *Layout) has(name string) bool { return l.tree.files[name] || l.tree.folders[name] }

// rank orders the sources for where two have a file of one name: the toolkit's CUDA major first, then the newest.
func rank(toolkit nvidia.Major, sources []Source) []int {
	order := make([]int, len(sources))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := sources[i], sources[j]
		return cmp.Or(trueFirst(a.CUDA == toolkit, b.CUDA == toolkit), cmp.Compare(b.CUDA, a.CUDA),
			b.Version.Compare(a.Version))
	})
	return order
}

func trueFirst(a, b bool) int {
	place := map[bool]int{true: 0, false: 1}
	return place[a] - place[b]
}

func (l *Layout) add(share int, entry store.Entry) {
	if l.tree.claim(entry.Path) {
		l.Shares[share].Entries = append(l.Shares[share].Entries, entry)
	}
}

func (l *Layout) addCommon(entry store.Entry) {
	if l.tree.claim(entry.Path) {
		l.Common = append(l.Common, entry)
	}
}

// addUnversioned gives each name such as libcudnn.so to one release at run time.
// It returns what the names mean to a linker.
func (l *Layout) addUnversioned(ranked []int, fileSets []fileSet) map[string]string {
	linkNames := map[string]string{}
	for _, i := range slices.Backward(ranked) {
		maps.Copy(linkNames, fileSets[i].unversioned())
	}
	atRunTime := slices.Clone(ranked)
	slices.SortStableFunc(atRunTime, func(i, j int) int {
		return trueFirst(l.Shares[i].Component.Unversioned, l.Shares[j].Component.Unversioned)
	})
	for _, i := range atRunTime {
		for name, target := range fileSets[i].unversioned() {
			l.add(i, store.Entry{Path: "lib/" + name, Link: target})
		}
	}
	return linkNames
}

// addComponent adds a component's files. The first in rank of each name gets all of them.
// Another release of that name gets only what a running program needs.
func (l *Layout) addComponent(i int, files fileSet, first bool, toolkit nvidia.Major) {
	c := l.Shares[i].Component
	root := "."
	if !first {
		root = "cuda-" + c.CUDA.String()
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		entry := files[name]
		switch {
		case isJIT(name):
			entry.Path = path.Join(root, name)
		case strings.HasPrefix(name, "licenses/"):
		case c.CUDA == toolkit && strings.HasPrefix(name, "include/crt/"):
			// The runtime's headers include these, also under NVRTC.
		case c.JITOnly && c.Name == "nvcc", !first && !isLibrary(name), isPkgConfig(name):
			continue
		}
		l.add(i, entry)
		if strings.HasPrefix(name, "nvvm/libdevice/") && (l.JITRoot == "" || l.jitOnly(c.CUDA)) {
			l.JITRoot = root
		}
		// Loaders of NVVM try its soname before they look below CUDA_HOME.
		if strings.HasPrefix(name, "nvvm/lib64/") {
			l.add(i, store.Entry{Path: "lib/" + path.Base(name), Link: "../" + entry.Path})
		}
	}
}

func (l *Layout) jitOnly(cuda nvidia.Major) bool {
	return slices.ContainsFunc(l.Shares, func(s Share) bool { return s.Component.JITOnly && s.Component.CUDA == cuda })
}

func isJIT(name string) bool {
	return name == "bin/ptxas" || name == "bin/nvlink" || strings.HasPrefix(name, "nvvm/")
}

// addCommonLinks adds CUPTI's usual folders, and lib64. That is one link to lib,
// unless some unversioned name must mean another release to a linker than to the loader.
func (l *Layout) addCommonLinks(linkNames map[string]string) {
	if l.has("lib/libcupti.so") {
		l.addCommon(store.Entry{Path: "extras/CUPTI/lib64", Link: "../../lib64"})
		if l.has("include") {
			l.addCommon(store.Entry{Path: "extras/CUPTI/include", Link: "../../include"})
		}
	}
	inLib := map[string]string{}
	differs := false
	for _, entry := range l.Entries() {
		if rest, ok := strings.CutPrefix(entry.Path, "lib/"); ok {
			name, _, _ := strings.Cut(rest, "/")
			inLib[name] = cmp.Or(linkNames[name], name)
			differs = differs || linkNames[name] != "" && linkNames[name] != entry.Link
		}
	}
	if differs {
		for name, target := range inLib {
			l.addCommon(store.Entry{Path: "lib64/" + name, Link: "../lib/" + target})
		}
	} else if len(inLib) > 0 {
		l.Common = append(l.Common, store.Entry{Path: "lib64", Link: "lib"})
	}
}

// cudaRelease is the major.minor that NVIDIA puts in the names of its pkg-config files.
func (l *Layout) cudaRelease() version.Version {
	for _, share := range l.Shares {
		isHeader := func(e store.Entry) bool { return strings.HasPrefix(e.Path, "include/") }
		if share.Component.Name == "cudart" && slices.ContainsFunc(share.Entries, isHeader) {
			return share.Component.Version.Prefix(2)
		}
	}
	return version.Version{}
}

// tree keeps entries from clashing, with each other and with each other's folders.
type tree struct{ files, folders map[string]bool }

func newTree() tree { return tree{map[string]bool{}, map[string]bool{}} }

// claim reserves a path for a file. It fails if the path is taken, or if a file has the name of one of its folders.
func (t tree) claim(name string) bool {
	if t.folders[name] || t.files[name] || !t.claimFolderOf(name) {
		return false
	}
	t.files[name] = true
	return true
}

func (t tree) claimFolderOf(name string) bool {
	slash := strings.LastIndexByte(name, '/')
	if slash < 0 || t.folders[name[:slash]] {
		return true
	}
	folder := name[:slash]
	t.folders[folder] = !t.files[folder] && t.claimFolderOf(folder)
	return t.folders[folder]
}
