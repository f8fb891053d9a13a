package frameworks

import (
	"cmp"
	"fmt"
	"slices"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// guess makes a build that the table lacks from its own pins, and for the rest from its nearest neighbour.
func (f *finder) guess(d *demand, v pypi.Version, t tag, s setting) Build {
	pins := f.pinsOf(d.name, true)
	cuda := t.cuda()
	neighbour, release := nearest(d.name, v, cuda)
	pinned := neighbour.pinsWheels() && s.bringsWheels(kinds()[d.name].extra)
	if own := f.cudaOf(pins, cuda); pinned && !own.IsZero() {
		cuda = own
		neighbour, release = nearest(d.name, v, cuda)
	} else {
		pinned = false
	}
	r := neighbour.adapted(t, cuda)
	if pinned {
		r.takePins(pins)
	}
	b := r.build(v, s)
	b.UnverifiedGPU = true
	b.Unverified = cuda.IsZero() && !isNamedFor(b.Package, b.Variant)
	for i := range b.Needs {
		b.Needs[i].Unverified = b.Needs[i].Unverified || !pinned
	}
	if pinned {
		f.note("%s: %s is newer than gpuenv's table or missing from it, so it was solved from its own nvidia-* pins",
			d.at, b)
	} else if len(b.Needs) > 0 || !b.CUDA.IsZero() {
		b.Warnings = append(b.Warnings, fmt.Sprintf("gpuenv does not know %s, and goes by its nearest neighbour, "+
			"%s; `gpuenv doctor` checks the installed build", b, neighbour.build(release, s)))
	}
	return b
}

// nearest finds the listed build that is most like release v for a CUDA version, which may be zero.
func nearest(name string, v pypi.Version, cuda version.Version) (*row, pypi.Version) {
	type candidate struct {
		row     *row
		release pypi.Version
		cost    []int
	}
	var all []candidate
	for _, r := range rowsByName()[name] {
		releases := r.releases
		if r.holds(v) {
			releases = []pypi.Version{v}
		}
		for _, release := range releases {
			unlike, minors := !r.isDefault, 0
			if !cuda.IsZero() {
				unlike = r.cuda.Major() != cuda.Major()
				minors = distance(r.cuda.Minor(), cuda.Minor())
			}
			majors := distance(r.cuda.Major(), cmp.Or(cuda.Major(), r.cuda.Major()))
			cost := slices.Concat([]int{boolToInt(unlike), majors}, releaseDistance(v, release), []int{minors})
			all = append(all, candidate{r, release, cost})
		}
	}
	best := slices.MinFunc(all, func(a, b candidate) int { return slices.Compare(a.cost, b.cost) })
	return best.row, best.release
}

// releaseDistance is smaller for a release that shares more leading numbers with v,
// then for an older one, then for a closer one.
func releaseDistance(v, release pypi.Version) []int {
	const parts = 4
	a, b := append(v.Release(), make([]int, parts)...), append(release.Release(), make([]int, parts)...)
	shared := 0
	for shared < parts && a[shared] == b[shared] {
		shared++
	}
	cost := []int{-shared, boolToInt(release.Compare(v.Base()) > 0)}
	for _, part := range b[:parts] {
		cost = append(cost, part*(2*cost[1]-1))
	}
	return cost
}

func distance(a, b int) int { return max(a-b, b-a) }

func boolToInt(b bool) int {
	if b {
		return 1
	}
	return 0
}

// adapted copies a row for another CUDA version, without the facts that go with its own.
func (r *row) adapted(t tag, cuda version.Version) *row {
	copied := *r
	copied.unverified, copied.hostCUDA, copied.isDefault, copied.measured = nil, nil, t == "", false
	if t == "" && !cuda.IsZero() {
		t = tagOfCUDA(cuda)
	}
	if cuda.IsZero() || r.serves(t) {
		return &copied
	}
	copied.variant, copied.cuda, copied.sm, copied.ptx, copied.wheels = t, cuda, nil, 0, nil
	copied.links, copied.declares = nil, false
	for _, w := range r.wheels {
		sameMajor := r.cuda.Major() == cuda.Major()
		mayNotExist := w.component == "nvtx" || !sameMajor && w.component == "nvjitlink"
		switch {
		case sameMajor && !w.pin.IsZero() && !nvidia.Named(w.component).InToolkit():
			copied.wheels = append(copied.wheels, w)
		case isCommon(w.component) && !mayNotExist:
			copied.wheels = append(copied.wheels, wheel{component: w.component})
		}
	}
	return &copied
}

// takePins replaces the row's wheels with the project's own pins of its CUDA major.
func (r *row) takePins(pins []Pin) {
	r.wheels, r.bundled, r.declares = readWheels([]string{"unpinned"}), false, false
	for _, p := range pins {
		if int(p.CUDA) != r.cuda.Major() || p.Version.IsZero() {
			continue
		}
		r.wheels = joinWheel(r.wheels, wheel{component: p.Component, pin: p.Version})
		if p.Component == "cudnn" {
			r.cudnn = p.Version.Prefix(2)
		}
	}
	if !slices.ContainsFunc(pins, func(p Pin) bool { return p.Component == "cudnn" && !p.Version.IsZero() }) {
		r.unverified = []string{"cudnn"}
	}
}

// addWheelsOf adds the wheels that a lockfile lists for the build, where the table lacks them or their versions. A
// lockfile does not say whether the build pins a wheel. That is assumed only if a typed row shows that it pins others.
func (b *Build) addWheelsOf(pins []Pin) {
	for _, p := range pins {
		if int(p.CUDA) != b.CUDA.Major() || len(b.row.wheels) == 0 || p.Version.IsZero() {
			continue
		}
		i := indexOfNeed(b.Needs, p.Component)
		if i < 0 {
			i, b.Needs = len(b.Needs), append(b.Needs, Need{
				Component: p.Component, CUDA: p.CUDA, JITOnly: p.Component == "nvcc", Optional: true,
			})
		}
		mayPin := !b.row.declares && b.row.pinsWheels() && !nvidia.Named(p.Component).IsLinker()
		if mayPin && b.Needs[i].Pin.IsZero() && b.Needs[i].Range.Contains(p.Version) {
			b.Needs[i].Pin = p.Version
		}
	}
}

// pinsWheels reports whether the row pins any of NVIDIA's wheels. A framework that declares only ranges gets the newest
// wheels, so those say little about its build.
func (r *row) pinsWheels() bool {
	return slices.ContainsFunc(r.wheels, func(w wheel) bool { return !w.pin.IsZero() })
}
