package view

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
	"gpuenv/store"
)

// fileSet is one component's entries by their paths in a view, before any merging.
type fileSet map[string]store.Entry

func fileSetOf(source Source, toolkit nvidia.Major) fileSet {
	switch source.Kind {
	case artifact.KindWheel:
		source.Files = fromWheel(source.Files)
	case artifact.KindConda:
		source.Files = fromConda(source.Component, source.Files)
	}
	m := newPathMapper(source, cmp.Or(source.CUDA, toolkit))
	files := fileSet{}
	for i, file := range source.Files {
		name := m.move(file.Path)
		if _, taken := files[name]; taken || name == "" {
			continue
		}
		if file.Link == "" {
			files[name] = store.Entry{Path: name, File: &source.Files[i]}
		} else if target := m.move(path.Join(path.Dir(file.Path), file.Link)); target != "" && target != name {
			link, _ := filepath.Rel(path.Dir(name), target)
			files[name] = store.Entry{Path: name, Link: link}
		}
	}
	files.useInPlace(source.InPlace)
	files.dropDangling()
	return files
}

// useInPlace lets a wheel's library replace the archive's under all its names, or a process could load both.
func (s fileSet) useInPlace(files map[string]string) {
	for name := range files {
		if isLibrary(name) {
			maps.DeleteFunc(s, func(other string, _ store.Entry) bool {
				return isLibrary(other) && stemOf(other) == stemOf(name)
			})
		}
	}
	for name, target := range files {
		if _, taken := s[name]; !taken {
			s[name] = store.Entry{Path: name, Link: target}
		}
	}
}

// dropDangling removes links to files that the store left out, or that are for another CUDA major.
func (s fileSet) dropDangling() {
	present := newTree()
	for name, entry := range s {
		if entry.Link == "" || path.IsAbs(entry.Link) {
			present.claim(name)
		}
	}
	for grew := true; grew; {
		grew = false
		for name, entry := range s {
			if present.files[name] {
				continue
			}
			if target := path.Join(path.Dir(name), entry.Link); present.files[target] || present.folders[target] {
				grew = present.claim(name) || grew
			}
		}
	}
	maps.DeleteFunc(s, func(name string, _ store.Entry) bool { return !present.files[name] })
}

// pathMapper turns an archive's paths into a toolkit's.
type pathMapper struct {
	label       string
	folders     [][2]string     // from and to, applied in order
	cudaFolders map[string]bool // the folders for one CUDA release, such as lib/11.0; true for the one to use
}

func newPathMapper(source Source, cuda nvidia.Major) pathMapper {
	m := pathMapper{label: source.Name + "-" + source.Version.String(), cudaFolders: map[string]bool{}}
	for _, file := range source.Files {
		// TensorRT's lib and bin are links into targets/.
		isTopFolder := slices.Contains([]string{"bin", "include", "lib", "lib64"}, file.Path)
		if isTopFolder && file.Link != "" && !strings.HasPrefix(file.Link, "lib") {
			m.folders = append(m.folders, [2]string{file.Link, file.Path})
		}
	}
	m.folders = append(m.folders, [][2]string{
		{"targets/*/include", "include"}, {"targets/*/lib", "lib"}, {"targets/*/bin", "bin"},
		{"extras/CUPTI/include", "include"}, {"extras/CUPTI/lib64", "lib"},
		{"lib64", "lib"}, {"lib/*-linux-gnu", "lib"}, {"pkg-config", "lib/pkgconfig"},
	}...)
	var releases []version.Version
	for _, file := range source.Files {
		folder, name := path.Split(m.move(file.Path))
		if !strings.HasPrefix(folder, "lib/") || !isLibrary("lib/"+name) {
			continue
		}
		if v, err := version.Parse(path.Base(folder)); err == nil && folder == "lib/"+v.String()+"/" {
			releases = append(releases, v)
		}
	}
	for _, v := range releases {
		m.cudaFolders[v.String()] = v.String() == bestCUDAFolder(releases, cuda).String()
	}
	return m
}

// bestCUDAFolder picks among folders such as 10.2, 11.0, 11 and 12, where 11 serves all of CUDA 11 after 11.0.
func bestCUDAFolder(releases []version.Version, cuda nvidia.Major) version.Version {
	return slices.MinFunc(releases, func(a, b version.Version) int {
		notTooNewFirst := trueFirst(a.Major() <= int(cuda), b.Major() <= int(cuda))
		return cmp.Or(notTooNewFirst, b.Major()-a.Major(), a.Len()-b.Len(), b.Compare(a))
	})
}

// move gives a file's path in the toolkit, or "" for one that is left out.
func (m pathMapper) move(name string) string {
	for _, folder := range m.folders {
		name = moveFolder(name, folder[0], folder[1])
	}
	if strings.HasPrefix(name, "lib/") {
		parts := strings.SplitN(name, "/", 3)
		if chosen, isCUDAFolder := m.cudaFolders[parts[1]]; chosen {
			return path.Join(slices.Delete(parts, 1, 2)...)
		} else if isCUDAFolder {
			return ""
		}
	}
	if strings.Contains(name, "/") || slices.Contains([]string{"bin", "include", "lib"}, name) {
		return name
	}
	switch {
	case isLibrary("lib/" + name):
		return "lib/" + name
	case isLicence(name):
		return path.Join("licenses", m.label, name)
	}
	return path.Join("share", m.label, name)
}

// moveFolder replaces a leading folder of name that matches the pattern from.
func moveFolder(name, from, to string) string {
	if fixed, _, _ := strings.Cut(from, "*"); !strings.HasPrefix(name, fixed) {
		return name
	}
	depth := strings.Count(from, "/") + 1
	parts := strings.Split(name, "/")
	if len(parts) < depth {
		return name
	}
	if matches, _ := path.Match(from, path.Join(parts[:depth]...)); !matches {
		return name
	}
	return path.Join(to, path.Join(parts[depth:]...))
}

func isLicence(name string) bool {
	return slices.ContainsFunc([]string{"LICEN", "EULA", "NOTICE", "SLA"}, func(mark string) bool {
		return strings.Contains(strings.ToUpper(name), mark)
	})
}
