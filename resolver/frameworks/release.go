package frameworks

import (
	"cmp"
	"fmt"
	"slices"

	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

// release is what is known of the release of one Python package that a project has, or will get.
type release struct {
	Package              // the mentions in the project's files, merged
	version pypi.Version // with its local part; set only if isKnown
	isKnown bool
	from    releaseSource
}

// releaseSource is what tells the version of a release.
type releaseSource int

const (
	fromProject releaseSource = iota
	fromEnvironment
	fromInstaller
)

// releaseOf finds a package's release in the project's files, else in the Python environment, else in uv's answer.
// The environment counts only if isInstalled, as an installer that replaces a framework replaces its extensions too.
func (f Found) releaseOf(name string, isInstalled bool) (_ release, found bool) {
	r := release{}
	r.Package, found = merged(f.required, name)
	if _, agree := r.Specifier.Public().Example(); !agree {
		return r, false
	}
	r.version, r.isKnown = r.Specifier.Exact()
	installed, err := pypi.ParseVersion(f.versions[name])
	if isInstalled && err == nil && r.Specifier.Contains(installed) {
		if !r.isKnown {
			r.from = fromEnvironment
		}
		// The installed version's local part tells the variant, whichever indexes the files name.
		r.version, r.isKnown, r.Index, r.Offers = installed, true, "", nil
		return r, true
	}
	// uv may not have asked the project's own indexes, which can have other releases.
	usesDefaultIndex := r.Index == "" && len(r.Offers) == 0
	pick, isPicked := pypi.FindPick(f.picks, name)
	if found && !r.isKnown && isPicked {
		if usesDefaultIndex && r.Specifier.Contains(pick.Version) {
			r.version, r.isKnown, r.from = pick.Version, true, fromInstaller
		}
	}
	return r, found
}

// merged joins the mentions of a package. It is false if there are none, or only constraints.
func merged(packages []Package, name string) (all Package, isRequired bool) {
	all.Name = name
	for _, p := range packages {
		if p.Name != name {
			continue
		}
		all.Specifier = all.Specifier.And(p.Specifier)
		if p.Constraint {
			continue
		}
		isRequired = true
		all.At, all.Direct = cmp.Or(all.At, p.At), all.Direct || p.Direct
		all.Index, all.Foreign = cmp.Or(all.Index, p.Index), cmp.Or(all.Foreign, p.Foreign)
		all.Offers = slices.Concat(all.Offers, p.Offers)
	}
	all.Offers = slices.DeleteFunc(all.Offers, func(index string) bool { return index == "" || isPyPI(index) })
	return all, isRequired
}

// mayBeIn reports whether the release is in a range or, where its version is open, can be.
func (r release) mayBeIn(versions pypi.Specifier) bool {
	if r.isKnown {
		return versions.Contains(r.version.Public())
	}
	_, overlaps := versions.And(r.Specifier.Public()).Example()
	return overlaps
}

func (r release) String() string {
	switch {
	case !r.isKnown:
		return r.Name
	case r.from == fromEnvironment:
		return fmt.Sprintf("the installed %s %s", r.Name, r.version)
	case r.from == fromInstaller:
		return fmt.Sprintf("%s %s, which pip and uv would install,", r.Name, r.version)
	}
	return fmt.Sprintf("%s %s", r.Name, r.version)
}

// cite starts a message with a place in the project, if there is one.
func cite(at problem.Position, format string, args ...any) string {
	if at.File == "" {
		return fmt.Sprintf(format, args...)
	}
	return at.String() + ": " + fmt.Sprintf(format, args...)
}
