package frameworks

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

// rule is a row of data/needs.tsv.
type rule struct {
	packages, components, how []string
	versions                  pypi.Specifier
	cuda                      version.Range
	bounds, why               string
	verified                  bool
}

//go:embed data/needs.tsv
var needTable string

var rules = sync.OnceValue(func() []rule {
	return table.Read(needTable, func(r table.Row) rule {
		return rule{
			packages: r.Words("package"), components: r.Words("components"), how: r.Words("how"),
			versions: mustSpecifier(r.Text("versions")), cuda: version.MustParseRange(r.Text("cuda")),
			bounds: r.Text("range"), why: r.Text("why"), verified: r.Yes("verified"),
		}
	})
})

// build makes release v of the row into a build.
func (r *row) build(v pypi.Version, s setting) Build {
	v = v.Public()
	// A project may write 2.6 for 2.6.0.
	if i := r.indexOf(v); i >= 0 {
		v = r.releases[i]
	}
	if r.variant.isPost() {
		v = mustVersion(v.Base().String() + "." + string(r.variant))
	}
	b := Build{
		Package: r.name, Version: v.String(), Variant: string(r.variant), CUDA: r.cuda, Needs: r.needs(v, s),
		SM: r.sm, PTX: r.ptx, MinSM: r.minSM,
		UnverifiedGPU: slices.Contains(r.unverified, "gpu"), Unverified: slices.Contains(r.unverified, "cuda"),
		Faults: faultsOf(r.name, v), row: r, setting: s,
	}
	b.Warnings = slices.Clone(b.Faults)
	if s.measured {
		return b
	}
	if s.platform != artifact.X86_64 {
		b.SM, b.PTX, b.Unverified = nil, 0, true
		b.loosen()
	} else if _, repackaged := condaBuild(r.name, v); repackaged {
		b.loosen()
		// conda-forge builds with the newest cuDNN of the major, whatever the wheel of that CUDA version has.
		if i := indexOfNeed(b.Needs, "cudnn"); i >= 0 {
			b.Needs[i].Range = version.Within(r.cudnn.Prefix(1))
		}
	}
	return b
}

func (r *row) needs(v pypi.Version, s setting) []Need {
	var needs []Need
	for _, rule := range rules() {
		if !rule.holdsFor(r, v, s) {
			continue
		}
		for _, component := range rule.components {
			need, ok := rule.need(component, r)
			if ok && (!slices.Contains(rule.how, "if-loaded") || indexOfNeed(needs, component) >= 0) {
				needs = addNeed(needs, need)
			}
		}
	}
	if s.bringsWheels(kinds()[r.name].extra) {
		for _, w := range r.wheels {
			// A range alone is no reason to lock a library for several GPUs: its own wheel serves.
			if !w.declared.IsAny() && !isCommon(w.component) && !slices.Contains(s.present, w.component) {
				continue
			}
			need := Need{
				Component: w.component, Pin: w.pin, Bundled: r.bundled,
				Range: w.declared, JITOnly: w.component == "nvcc",
			}
			need.OnlyDeclared = indexOfNeed(needs, w.component) < 0 && !slices.Contains(r.links, w.component)
			need.Floating = w.pin.IsZero() && (r.declares || !w.declared.IsAny())
			if !w.declared.IsAny() {
				need.Why = "its metadata declares that range"
			} else if r.lacksVersionOf(w) && r.cuda.Minor() > 0 && nvidia.Named(w.component).ToolkitVersion {
				need.Range, need.Unverified = version.AtLeast(r.cuda.Prefix(2)), true
				need.Why = "it ships with one of that CUDA release, whose exact version gpuenv lacks"
			}
			needs = addNeed(needs, need)
		}
	}
	for _, component := range r.links {
		// A rule that calls a library optional knows that only an optional module links it.
		if i := indexOfNeed(needs, component); i < 0 || needs[i].Compile {
			needs = addNeed(needs, Need{Component: component})
		}
	}
	for i := range needs {
		needs[i].CUDA = nvidia.Major(r.cuda.Major())
	}
	return needs
}

func (rule rule) holdsFor(r *row, v pypi.Version, s setting) bool {
	if slices.Contains(rule.how, "jetson") && s.jetsonIndex == "" {
		return false
	}
	isForCUDA := rule.cuda.IsAny() || !r.cuda.IsZero() && rule.cuda.Contains(r.cuda)
	return isForCUDA && isAmong(r.name, rule.packages) && rule.versions.Contains(v.Base())
}

// Opens lists the components that a build's own code loads: those that it fails without, and the others.
// Needs has more, such as what only its wheels load.
func (b Build) Opens() (required, spare []string) {
	for _, rule := range rules() {
		has := func(how string) bool { return slices.Contains(rule.how, how) }
		switch {
		case has("jit"), has("if-loaded"):
		case b.row == nil || !rule.holdsFor(b.row, mustVersion(b.Version), b.setting):
		case has("optional") || has("spare"):
			spare = append(spare, rule.components...)
		default:
			required = append(required, rule.components...)
		}
	}
	isListed := map[string]bool{}
	again := func(component string) bool {
		was := isListed[component]
		isListed[component] = true
		return was
	}
	return slices.DeleteFunc(required, again), slices.DeleteFunc(spare, again)
}

// isCommon reports whether a component is one that every platform and CUDA major has archives of.
func isCommon(component string) bool {
	return component == "cudnn" || nvidia.Named(component).InToolkit()
}

// bringsWheels applies the "extra" cell of data/packages.tsv.
func (s setting) bringsWheels(extra string) bool {
	if ending, negated := strings.CutPrefix(extra, "!"); negated {
		return !slices.ContainsFunc(s.extras, func(e string) bool { return strings.HasSuffix(e, ending) })
	}
	return extra == "" || slices.Contains(s.extras, extra)
}

// need makes the rule's need of one component. It is false if the range depends on a CUDA or cuDNN version that the row
// does not give.
func (rule rule) need(component string, r *row) (Need, bool) {
	need := Need{
		Component: component, Why: rule.why, Unverified: !rule.verified,
		Unversioned: slices.Contains(rule.how, "unversioned"), JITOnly: slices.Contains(rule.how, "jit"),
		Compile: slices.Contains(rule.how, "compile"), Optional: slices.Contains(rule.how, "optional"),
		PTXToDriver: slices.Contains(rule.how, "driver-ptx"),
	}
	if rule.bounds != "major" && rule.bounds != "minor" {
		need.Range = version.MustParseRange(rule.bounds)
		return need, true
	}
	built := r.cuda
	if component == "cudnn" {
		built = r.cudnn
		need.Unverified = need.Unverified || slices.Contains(r.unverified, "cudnn")
	}
	if built.IsZero() {
		return need, false
	}
	need.Range = version.Within(built.Prefix(1))
	if rule.bounds == "minor" && built.Len() > 1 {
		need.Range = version.MustParseRange(">=" + built.Prefix(2).String() + ",<" + version.New(built.Major()+
			1).String())
	}
	return need, rule.bounds == "major" || built.Len() > 1 || !slices.Contains(rule.how, "if-loaded")
}

func indexOfNeed(needs []Need, component string) int {
	return slices.IndexFunc(needs, func(n Need) bool { return n.Component == component })
}

// addNeed keeps one entry for each range of a component, so that each keeps its reason. The first has the pin.
func addNeed(needs []Need, added Need) []Need {
	i := indexOfNeed(needs, added.Component)
	if i < 0 {
		return append(needs, added)
	}
	first := &needs[i]
	first.Compile = first.Compile && added.Compile
	first.Optional = first.Optional && added.Optional
	first.Unversioned = first.Unversioned || added.Unversioned
	first.Bundled = first.Bundled || added.Bundled
	first.Floating = first.Floating || added.Floating
	if !added.Pin.IsZero() {
		first.Pin = added.Pin
	}
	switch {
	case added.Range.IsAny():
	case first.Range.IsAny():
		first.Range, first.Why, first.Unverified = added.Range, added.Why, added.Unverified
	default:
		added.Pin, added.JITOnly, added.Optional = version.Version{}, first.JITOnly, first.Optional
		return append(needs, added)
	}
	return needs
}

// loosen turns the facts of the x86-64 wheel into guesses, for an Arm or conda build of the same release. It keeps the
// libraries, and drops their versions.
func (b *Build) loosen() {
	b.UnverifiedGPU = true
	required, _ := b.Opens()
	b.Needs = slices.DeleteFunc(b.Needs, func(n Need) bool {
		isJetsons := b.setting.jetsonIndex != "" && slices.Contains(required, n.Component)
		return !isCommon(n.Component) && !isJetsons && !slices.Contains(b.setting.present, n.Component)
	})
	for i := range b.Needs {
		n := &b.Needs[i]
		n.Pin, n.Bundled, n.Floating, n.Unverified, n.Optional = version.Version{}, false, false, true, true
	}
}

// lacksVersionOf reports whether a typed row names a wheel that the build installs, but not which release.
func (r *row) lacksVersionOf(w wheel) bool { return w.pin.IsZero() && !r.declares && !r.bundled }
