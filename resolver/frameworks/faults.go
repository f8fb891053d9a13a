package frameworks

import (
	_ "embed"
	"slices"
	"strconv"
	"sync"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

// Release is one release of a component.
type Release struct {
	Component string
	Version   version.Version
	Toolkit   version.Version // the first CUDA release that held it, if known
}

// Around is what a release is used with. The zero value finds the faults that strike everyone.
type Around struct {
	Stack  []Release
	Builds []Build
	GPUs   []nvidia.SM
}

// Fault is a known fault of a release.
type Fault struct {
	Summary string
	Source  string
	Refuses bool // no stack may hold the release; otherwise it only warns

	Harms  bool            // it can give wrong results, so no installed release is redirected to this one
	Mended version.Version // the wheel that mends it, for where no archive does; may be zero
}

//go:embed data/faults.tsv
var faultTable string

var faultsBySubject = sync.OnceValue(func() map[string][]table.Row {
	all := map[string][]table.Row{}
	for _, r := range rowsOf(faultTable) {
		all[r.Text("subject")] = append(all[r.Text("subject")], r)
	}
	return all
})

// Faults lists the known faults that a release has in its surroundings.
func Faults(release Release, around Around) []Fault {
	var faults []Fault
	for _, r := range faultsBySubject()[release.Component] {
		bounds, v := r.Text("versions"), release.Version
		if r.Text("toolkits") != "" && !release.Toolkit.IsZero() {
			bounds, v = r.Text("toolkits"), release.Toolkit
		}
		if version.MustParseRange(bounds).Contains(v) && around.meets(r) {
			fault := Fault{
				Summary: r.Text("summary"), Source: r.Text("source"),
				Refuses: r.Yes("refuses"), Harms: r.Text("refuses") != "no",
			}
			fault.Mended, _ = version.Parse(r.Text("mended"))
			faults = append(faults, fault)
		}
	}
	return faults
}

func (a Around) meets(r table.Row) bool {
	is := func(column, name, release string) bool {
		wanted, _ := pypi.ParseRequirement(r.Text(column))
		v, err := pypi.ParseVersion(release)
		return err == nil && wanted.Name == name && wanted.Specifier.Contains(v)
	}
	isFramework := func(b Build) bool { return is("framework", b.Package, b.Version) }
	isComponent := func(other Release) bool { return is("with", other.Component, other.Version.String()) }
	isGPU := func(sm nvidia.SM) bool { return slices.Contains(r.Words("sm"), strconv.Itoa(int(sm)/10)) }
	hasFramework := r.Text("framework") == "" || slices.ContainsFunc(a.Builds, isFramework)
	hasComponent := r.Text("with") == "" || slices.ContainsFunc(a.Stack, isComponent)
	hasGPU := r.Text("sm") == "" || slices.ContainsFunc(a.GPUs, isGPU)
	return hasFramework && hasComponent && hasGPU
}

// FaultsOn lists the known faults that a build has only on some GPUs. Build.Faults has the others.
func (b Build) FaultsOn(gpus []nvidia.SM) []Fault {
	var faults []Fault
	for _, r := range faultsBySubject()[b.Package] {
		strikes := r.Text("sm") != "" && Around{GPUs: gpus}.meets(r) && !b.IsCPU()
		// A build that has machine code for the GPUs is not the one that the reports are about.
		hasCode := !slices.ContainsFunc(gpus, func(gpu nvidia.SM) bool { return b.SupportOf(gpu) != MachineCode })
		if strikes && !hasCode && mustSpecifier(r.Text("versions")).Contains(mustVersion(b.Version).Base()) {
			faults = append(faults, Fault{Summary: r.Text("summary"), Source: r.Text("source")})
		}
	}
	return faults
}

// faultsOf lists the faults that a framework's release has on every GPU, each with its source.
func faultsOf(name string, v pypi.Version) []string {
	var faults []string
	for _, r := range faultsBySubject()[name] {
		if r.Text("sm") == "" && mustSpecifier(r.Text("versions")).Contains(v.Base()) {
			faults = append(faults, r.Text("summary")+" ("+r.Text("source")+")")
		}
	}
	return faults
}
