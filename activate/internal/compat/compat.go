// Package compat lays out a forward-compatibility driver, from NVIDIA's archive or from conda-forge's package.
package compat

import (
	_ "embed"
	"path"
	"slices"
	"strconv"
	"strings"

	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/table"
	"gpuenv/store"
)

//go:embed data/parts.tsv
var partTable string

// View is a driver as one tree, with its libraries in lib/.
type View struct {
	Entries []store.Entry
	Names   []string // those in lib/
	Libcuda string   // where its bytes can be read before the view is built
	Lacks   []string // the parts that libcuda may open, and that the package leaves out
}

// Lay takes the libraries in libcuda's folder, which is compat/ in an archive and cuda-compat/ in a conda package.
func Lay(locked *lockfile.Compat, listing *store.Listing) (View, error) {
	i := slices.IndexFunc(listing.Files, func(f store.File) bool {
		return f.Link == "" && strings.HasPrefix(path.Base(f.Path), "libcuda.so.")
	})
	if i < 0 {
		return View{}, problem.BadInput("%s holds no libcuda", locked.Artifact.File()).
			Hint("run `gpuenv lock --upgrade %s`", lockfile.CompatName)
	}
	libcuda := listing.Files[i]
	v := View{Libcuda: libcuda.Object}
	for j, file := range listing.Files {
		switch name := path.Base(file.Path); {
		case path.Dir(file.Path) == path.Dir(libcuda.Path) && nvidia.Soname(name).IsLibrary():
			v.add(store.Entry{Path: "lib/" + name, File: &listing.Files[j]})
		case file.Path == "LICENSE" || path.Dir(file.Path) == "info/licenses":
			licence := path.Join("licenses", lockfile.CompatName+"-"+locked.Version.String(), name)
			v.Entries = append(v.Entries, store.Entry{Path: licence, File: &listing.Files[j]})
		}
	}
	for _, name := range []string{"libcuda.so.1", "libcuda.so"} {
		if !slices.Contains(v.Names, name) {
			v.add(store.Entry{Path: "lib/" + name, Link: path.Base(libcuda.Path)})
		}
	}
	for _, row := range table.Read(partTable, func(row table.Row) table.Row { return row }) {
		part := row.Text("name")
		since, _ := strconv.Atoi(row.Text("since"))
		isPart := func(name string) bool { return strings.HasPrefix(name, part) }
		if since <= locked.Version.Major() && !slices.ContainsFunc(v.Names, isPart) {
			v.Lacks = append(v.Lacks, part)
		}
	}
	return v, nil
}

func (v *View) add(library store.Entry) {
	v.Entries, v.Names = append(v.Entries, library), append(v.Names, path.Base(library.Path))
}

// Masks lists the missing parts that another driver's copy could stand in for.
func (v View) Masks() []string {
	return slices.DeleteFunc(slices.Clone(v.Lacks), func(name string) bool {
		return nvidia.Soname(name).Version().IsZero()
	})
}
