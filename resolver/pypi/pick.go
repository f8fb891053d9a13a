package pypi

import (
	"fmt"
	"slices"
	"strings"
)

// Pick is a release that an installer would install. It is written as "jax[cuda13]==0.12.1 via flax optax".
type Pick struct {
	Name    string // normalised, as are the extras and Via
	Extras  []string
	Version Version
	Via     []string // the packages that need it
}

const viaWord = " via "

// ParsePick reads what String gives.
func ParsePick(text string) (Pick, error) {
	pinned, via, _ := strings.Cut(text, viaWord)
	r, err := ParseRequirement(pinned)
	v, isExact := r.Specifier.Exact()
	isOnlyPin := isExact && r.Specifier.Len() <= 1 && !strings.Contains(pinned, ";")
	if err != nil || !isOnlyPin {
		return Pick{}, fmt.Errorf("%.80q is not NAME==VERSION", pinned)
	}
	p := Pick{Name: r.Name, Extras: r.Extras, Version: v}
	for name := range strings.FieldsSeq(via) {
		if !IsName(name) {
			return Pick{}, fmt.Errorf("%.80q is not the name of a package", name)
		}
		p.Via = append(p.Via, name)
	}
	return p, nil
}

// IsName reports whether text is the normalised name of a package or an extra.
func IsName(text string) bool {
	name, rest := cutName(text)
	return name != "" && rest == "" && name == Normalize(name)
}

func (p Pick) String() string {
	text := p.Name
	if len(p.Extras) > 0 {
		text += "[" + strings.Join(p.Extras, ",") + "]"
	}
	text += "==" + p.Version.String()
	if len(p.Via) > 0 {
		text += viaWord + strings.Join(p.Via, " ")
	}
	return text
}

// Is reports whether the pick has that version. It ignores local parts, such as +cu124.
func (p Pick) Is(release string) bool {
	v, err := ParseVersion(release)
	return err == nil && v.Public().Compare(p.Version.Public()) == 0
}

// FindPick finds the pick of a package.
func FindPick(picks []Pick, name string) (Pick, bool) {
	if i := slices.IndexFunc(picks, func(p Pick) bool { return p.Name == name }); i >= 0 {
		return picks[i], true
	}
	return Pick{}, false
}

// Needers returns the given names, and then every pick that needs one of them, directly or not, nearest first.
func Needers(picks []Pick, names ...string) []string {
	via, seen := map[string][]string{}, map[string]bool{}
	for _, p := range picks {
		via[p.Name] = p.Via
	}
	var all []string
	for queue := slices.Clone(names); len(queue) > 0; queue = queue[1:] {
		if name := queue[0]; !seen[name] {
			seen[name] = true
			all = append(all, name)
			queue = append(queue, via[name]...)
		}
	}
	return all
}
