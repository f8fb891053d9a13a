package frameworks

import (
	_ "embed"
	"slices"
	"sync"

	"gpuenv/resolver/problem"
	"gpuenv/resolver/table"
)

//go:embed data/parts.tsv
var partTable string

var partRules = sync.OnceValue(func() []table.Row { return rowsOf(partTable) })

// Mismatch is two parts of a framework that must be of one release, and are not.
type Mismatch struct {
	Part, Core Part

	isCertain bool // the project's files pin both, and the core is known to reject the part
}

// Part is a release of one of the packages that make up a framework.
type Part struct {
	Name, Version string
	At            problem.Position
}

func (p Part) String() string { return p.Name + " " + p.Version }

// Mismatches lists the parts that the project's files pin to a release that their framework rejects.
func (f Found) Mismatches() []Mismatch {
	return slices.DeleteFunc(f.mismatches(), func(m Mismatch) bool { return !m.isCertain })
}

func (f Found) mismatches() []Mismatch {
	var all []Mismatch
	for _, rule := range partRules() {
		cores := rule.Words("core")
		i := slices.IndexFunc(f.Uses, func(use Use) bool { return use.Package == Framework(cores[0]) })
		if i < 0 {
			continue
		}
		isInstalled := f.Uses[i].Builds[0].Basis == FromFiles
		var core release
		for _, name := range cores {
			if !core.isKnown {
				core, _ = f.releaseOf(name, isInstalled)
			}
		}
		if !core.isKnown || !core.mayBeIn(mustSpecifier(rule.Text("versions"))) {
			continue
		}
		isCorePinned := core.from == fromProject && core.Name == cores[0]
		for _, name := range rule.Words("parts") {
			part, _ := f.releaseOf(name, isInstalled)
			if part.isKnown && core.version.Base().Compare(part.version.Base()) != 0 {
				all = append(all, Mismatch{part.asPart(), core.asPart(), isCorePinned && part.from == fromProject})
			}
		}
	}
	return all
}

func (r release) asPart() Part { return Part{r.Name, r.version.String(), r.At} }

// partCautions words the mismatches that are no reason to refuse a lock.
func (f Found) partCautions() []string {
	var all []string
	for _, m := range f.mismatches() {
		const format = "%s will not be used beside %s, as their versions differ; install %s==%s"
		all = append(all, cite(m.Part.At, format, m.Part, m.Core, m.Part.Name, m.Core.Version))
	}
	return all
}
