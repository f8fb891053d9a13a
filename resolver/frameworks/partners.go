package frameworks

import (
	"slices"

	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// Partner is the package that another must match: an extension's framework, or the core of a part.
type Partner struct {
	Name   string
	IsCore bool // the two must have the very same version
}

// PartnerOf gives the partner that the tables know for a package.
func PartnerOf(name string) (Partner, bool) {
	for _, rule := range partRules() {
		if slices.Contains(rule.Words("parts"), name) {
			return Partner{rule.Words("core")[0], true}, true
		}
	}
	if rows := extensions()[name]; len(rows) > 0 {
		return Partner{Name: rows[0].framework}, true
	}
	return Partner{}, false
}

// RulesOut reports whether release own of a package is known not to work beside that release of its partner.
// An extension works across the last number of a release that it pins.
func RulesOut(name string, own, partner pypi.Version) bool {
	for _, rule := range partRules() {
		if slices.Contains(rule.Words("parts"), name) {
			return mustSpecifier(rule.Text("versions")).Contains(partner.Base()) && own.Base().Compare(partner.Base()) != 0
		}
	}
	rows := slices.DeleteFunc(slices.Clone(extensions()[name]), func(e extension) bool {
		return !e.versions.Contains(own.Base())
	})
	return len(rows) > 0 && !slices.ContainsFunc(rows, func(e extension) bool { return Admits(e.requires, partner) })
}

// Admits reports whether an extension that requires some releases of its framework loads beside release v.
func Admits(required pypi.Specifier, v pypi.Version) bool {
	if pin, isPinned := required.Exact(); isPinned {
		return !version.Leading(pin.String()).Prefix(2).Differs(version.Leading(v.String()).Prefix(2))
	}
	return required.Contains(v.Base())
}

// ReleasesFor gives the newest releases of a package that are known to go with that release of its partner.
func ReleasesFor(name string, partner pypi.Version) (pypi.Specifier, bool) {
	if known, ok := PartnerOf(name); ok && known.IsCore {
		return pypi.Exactly(partner.Public()), true
	}
	for _, e := range extensions()[name] {
		if e.requires.Contains(partner.Base()) {
			return e.versions, true
		}
	}
	return pypi.Specifier{}, false
}
