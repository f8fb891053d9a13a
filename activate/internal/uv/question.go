package uv

import (
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/pydeps"
	"gpuenv/resolver/pypi"
)

// Question is what a project asks of an installer, without anything that says where a package comes from.
type Question struct {
	Requirements, Constraints, Overrides []pypi.Requirement

	Excluded []string // not installed, whatever needs them
	Pythons  []string // the versions that may be tried, best first: "3.12.99"
	Platform artifact.Platform

	Preferred []pypi.Pick // releases to keep where they fit
}

// QuestionOf turns a project's requirements into a question. It returns false where uv has nothing to add:
// the project names no package, has a lockfile or is installed by conda, or the platform is Jetson,
// whose builds are on no general index.
func QuestionOf(project pydeps.Project, entries []manifest.Framework, platform artifact.Platform) (Question, bool) {
	q := Question{Pythons: project.Pythons, Platform: platform}
	if len(q.Pythons) == 0 {
		q.Pythons = pydeps.AnyPython()
	}
	q.Excluded = slices.DeleteFunc(slices.Clone(project.Excluded), func(name string) bool { return !pypi.IsName(name) })
	for _, p := range frameworks.Requirements(project.Packages, entries) {
		r := pypi.Requirement{Name: p.Name, Specifier: p.Specifier.Public()}
		r.Extras = slices.DeleteFunc(slices.Clone(p.Extras), func(extra string) bool { return !pypi.IsName(extra) })
		switch {
		case p.Locked || p.Foreign == frameworks.Conda:
			return Question{}, false
		case !pypi.IsName(p.Name):
		case p.Foreign == frameworks.Source: // only a build could tell what it needs
			q.Excluded = append(q.Excluded, p.Name)
		case p.Override:
			q.Overrides = append(q.Overrides, r)
		case p.Constraint:
			r.Extras = nil
			q.Constraints = append(q.Constraints, r)
		default:
			q.Requirements = append(q.Requirements, r)
		}
	}
	return q, len(q.Requirements)+len(q.Excluded) > 0 && pythonPlatform(platform) != ""
}

// pythonPlatform is uv's name for a platform. Its glibc is fixed, so that the answer does not depend on the machine.
func pythonPlatform(platform artifact.Platform) string {
	if platform != artifact.X86_64 && platform != artifact.SBSA {
		return ""
	}
	return frameworks.Machine(platform) + "-manylinux_2_35"
}

// Digest changes with what is asked, and not with its order. It is the first 16 digits of the sha256 of lines
// such as "require torch>=2", sorted and without repeats.
func (q Question) Digest() string {
	var lines []string
	add := func(kind string, texts []string) {
		for _, text := range texts {
			lines = append(lines, kind+" "+text+"\n")
		}
	}
	add("require", linesOf(q.Requirements))
	add("constrain", linesOf(q.Constraints))
	add("override", linesOf(q.Overrides))
	add("exclude", q.Excluded)
	add("python", q.Pythons[:1])
	slices.Sort(lines)
	const digits = 16
	return artifact.Sum([]byte(strings.Join(slices.Compact(lines), ""))).String()[:digits]
}

func linesOf(requirements []pypi.Requirement) []string {
	lines := make([]string, len(requirements))
	for i, r := range requirements {
		lines[i] = lineOf(r)
	}
	return lines
}

// lineOf leaves out the "or" of Poetry's ranges, which uv cannot read.
func lineOf(r pypi.Requirement) string {
	line := r.Name
	if len(r.Extras) > 0 {
		line += "[" + strings.Join(r.Extras, ",") + "]"
	}
	var clauses []string
	for _, c := range r.Specifier.Clauses() {
		clauses = append(clauses, c.String())
	}
	slices.Sort(clauses)
	return line + strings.Join(clauses, ",")
}

func isFor(name string) func(pypi.Requirement) bool {
	return func(r pypi.Requirement) bool { return r.Name == name }
}

// rangeOf joins all that the question asks of a package. It is false if the package is no requirement.
func (q Question) rangeOf(name string) (r pypi.Requirement, isRequired bool) {
	r.Name = name
	for _, other := range slices.Concat(q.Requirements, q.Constraints, q.Overrides) {
		if other.Name == name {
			r.Specifier = r.Specifier.And(other.Specifier)
		}
	}
	return r, slices.ContainsFunc(q.Requirements, isFor(name))
}

// loosened asks for a package at any version.
func (q Question) loosened(name string) Question {
	q.Requirements = slices.Clone(q.Requirements)
	for i, r := range q.Requirements {
		if r.Name == name {
			q.Requirements[i].Specifier = pypi.Specifier{}
		}
	}
	q.Constraints = slices.DeleteFunc(slices.Clone(q.Constraints), isFor(name))
	q.Overrides = slices.DeleteFunc(slices.Clone(q.Overrides), isFor(name))
	return q
}

func (q Question) without(names ...string) Question {
	q.Excluded = slices.Concat(q.Excluded, names)
	return q
}

// files gives the question as uv reads it. An override whose marker never holds takes a package out.
func (q Question) files() map[string][]string {
	isExcluded := func(r pypi.Requirement) bool { return slices.Contains(q.Excluded, r.Name) }
	lines := func(all []pypi.Requirement) []string {
		return linesOf(slices.DeleteFunc(slices.Clone(all), isExcluded))
	}
	overrides := lines(q.Overrides)
	for _, name := range q.Excluded {
		overrides = append(overrides, name+`; sys_platform == "none"`)
	}
	var preferred []string
	for _, pick := range q.Preferred {
		preferred = append(preferred, pypi.Pick{Name: pick.Name, Version: pick.Version}.String())
	}
	return map[string][]string{
		requirementsFile: lines(q.Requirements), constraintsFile: lines(q.Constraints),
		overridesFile: overrides, answerFile: preferred,
	}
}
