// Package preload gives a view's libraries to a running process, whose loader will never search the view.
//
// The loader remembers every name that it has found a library by, and answers later requests from that list before
// it searches. Loading libcudnn.so.9 by its path does not put libcudnn.so on the list. So each library gets a
// preloader: an empty library that links it by all its names, and links all that it needs from the view too.
package preload

import (
	_ "embed"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/state"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/table"
)

// LayerKind starts the name of a folder of preloaders.
const LayerKind = "preload"

//go:embed data/preloaded.tsv
var preloadedTable string

// Libraries is what a search of some folders finds.
type Libraries struct {
	folders []string
	byName  map[string]*library
	Masks   []string // the names that lead to a file which is no library
}

type library struct {
	info  os.FileInfo
	names []string
	needs []string
}

// Search reads the folders. As for the loader, the first file of a name counts.
func Search(folders []string) Libraries {
	l := Libraries{folders: folders, byName: map[string]*library{}}
	var distinct []*library
	for _, folder := range folders {
		for _, name := range paths.NamesIn(folder) {
			path := filepath.Join(folder, name)
			info, err := os.Stat(path)
			isTaken := l.byName[name] != nil || slices.Contains(l.Masks, name)
			if err != nil || isTaken || !nvidia.Soname(name).IsLibrary() {
				continue
			}
			i := slices.IndexFunc(distinct, func(known *library) bool { return os.SameFile(known.info, info) })
			if i < 0 {
				file, err := elffile.Read(path)
				if err != nil {
					l.Masks = append(l.Masks, name)
					continue
				}
				i, distinct = len(distinct), append(distinct, &library{info: info, needs: file.Needed})
			}
			distinct[i].names, l.byName[name] = append(distinct[i].names, name), distinct[i]
		}
	}
	return l
}

// Has reports whether a name leads to a library.
func (l Libraries) Has(name string) bool { return l.byName[name] != nil }

// Holds reports whether the file at path is one of the libraries.
func (l Libraries) Holds(path string) bool {
	info, err := os.Stat(path)
	isIt := func(known *library) bool { return os.SameFile(known.info, info) }
	return err == nil && slices.ContainsFunc(slices.Collect(maps.Values(l.byName)), isIt)
}

// Preloaders returns a layer with one preloader for each library, so that a library which cannot load stops no other.
func (l Libraries) Preloaders() state.Layer {
	rules := table.Read(preloadedTable, func(row table.Row) table.Row { return row })
	layer := state.Layer{Kind: LayerKind, Texts: map[string]string{}}
	for name, one := range l.byName {
		rule := slices.IndexFunc(rules, func(row table.Row) bool {
			matches, _ := filepath.Match(row.Text("pattern"), name)
			return matches
		})
		if name == one.names[0] && rules[rule].Text("load") == "yes" {
			layer.Texts["for-"+name] = string(emptyLibrary(strings.Join(l.folders, ":"), l.withNeeds(one)))
		}
	}
	return layer
}

// withNeeds lists a library's names, and those of all that it needs among the others. The loader goes breadth first,
// so it has these before the library's own DT_RUNPATH could let LD_LIBRARY_PATH choose.
func (l Libraries) withNeeds(one *library) []string {
	names := slices.Clone(one.names)
	for i := 0; i < len(names); i++ {
		for _, need := range l.byName[names[i]].needs {
			if l.Has(need) && !slices.Contains(names, need) {
				names = append(names, need)
			}
		}
	}
	return names
}

// Origin gives the view and the folders that the preloader at path loads from. For any other file the view is "".
func Origin(path string) (view string, folders []string) {
	if matches, _ := filepath.Match(LayerKind+"-*", filepath.Base(filepath.Dir(path))); !matches {
		return "", nil
	}
	file, err := elffile.Read(path)
	if err != nil {
		return "", nil
	}
	for _, folder := range file.RPath {
		if filepath.Base(filepath.Dir(filepath.Dir(folder))) == "views" {
			view = filepath.Dir(folder)
		}
	}
	return view, file.RPath
}
