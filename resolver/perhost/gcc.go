package perhost

import (
	_ "embed"
	"slices"
	"strconv"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/version"
)

var (
	//go:embed data/gcc.tsv
	gccTable string
	//go:embed data/nvcc.tsv
	nvccTable string
)

// Limits is what an nvcc accepts of its host.
type Limits struct {
	GCC       int             // the newest major that works
	Glibc     version.Version // the first release whose headers clash with CUDA's; zero if none is known
	Functions string          // the functions whose declarations clash, in words
}

// LimitsOf gives the limits of an nvcc release. One beyond the table gets the last row's.
func LimitsOf(nvcc version.Version) (limits Limits) {
	for _, row := range rowsOf(nvccTable) {
		if !nvcc.Less(version.MustParse(row.Text("nvcc"))) {
			limits.GCC, _ = strconv.Atoi(row.Text("gcc"))
			limits.Glibc, _ = version.Parse(row.Text("glibc"))
			limits.Functions = row.Text("functions")
		}
	}
	return limits
}

// ClashesWith reports whether the headers of a glibc release keep the nvcc from compiling anything.
func (l Limits) ClashesWith(glibc version.Version) bool {
	return !l.Glibc.IsZero() && !glibc.Less(l.Glibc)
}

// Compilers lists the GCC releases that can be locked for a platform, oldest first.
func Compilers(platform artifact.Platform) []lockfile.GCC {
	var all []lockfile.GCC
	for _, row := range rowsOf(gccTable) {
		if !serves(row, platform) {
			continue
		}
		for _, text := range row.Words("gcc") {
			release := version.MustParse(text)
			i, found := slices.BinarySearchFunc(all, release, func(g lockfile.GCC, v version.Version) int {
				return g.Version.Compare(v)
			})
			if !found {
				all = slices.Insert(all, i, lockfile.GCC{Version: release})
			}
			all[i].Packages = append(all[i].Packages, packageOf(row))
		}
	}
	return all
}
