// Package pypi holds Python's packaging values: names, versions and specifiers
// (PEP 440), requirements and markers (PEP 508), and the constraints of Poetry
// and conda. Pre-releases always count, as they do once a project has named one.
package pypi

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const maxVersionBytes = 256

// Version is a PEP 440 version. The zero value means "none".
type Version struct {
	epoch   int
	release []int
	phase   string // "a", "b", "rc" or ""
	pre     int
	post    optional
	dev     optional
	local   string
}

type optional struct {
	set    bool
	number int
}

func (o optional) or(absent int) int {
	if o.set {
		return o.number
	}
	return absent
}

var versionPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^v?(?:(\d+)!)?(\d+(?:\.\d+)*)` +
		`(?:[-_.]?(alpha|beta|preview|pre|a|b|c|rc)[-_.]?(\d*))?` +
		`(?:-(\d+)|[-_.]?(post|rev|r)[-_.]?(\d*))?` +
		`(?:[-_.]?(dev)[-_.]?(\d*))?` +
		`(?:\+([a-z0-9]+(?:[-_.][a-z0-9]+)*))?$`)
})

// ParseVersion reads a version in any of the spellings that PEP 440 allows.
func ParseVersion(text string) (Version, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	valid := true
	number := func(digits string) int {
		n, err := strconv.Atoi(cmp.Or(digits, "0"))
		valid = valid && err == nil && n < math.MaxInt-1
		return n
	}
	if len(lower) > maxVersionBytes {
		return Version{}, notAVersion(text)
	}
	var v Version
	release := lower
	// Most versions are plain numbers, and need no pattern.
	if strings.Trim(lower, "0123456789.") != "" {
		parts := versionPattern().FindStringSubmatch(lower)
		if parts == nil {
			return Version{}, notAVersion(text)
		}
		v.epoch, release = number(parts[1]), parts[2]
		v.phase, v.pre = phaseOf(parts[3]), number(parts[4])
		v.post = optional{parts[5]+parts[6] != "", number(parts[5] + parts[7])}
		v.dev = optional{parts[8] != "", number(parts[9])}
		v.local = strings.ReplaceAll(strings.ReplaceAll(parts[10], "-", "."), "_", ".")
	}
	for digits := range strings.SplitSeq(release, ".") {
		v.release = append(v.release, number(digits))
		valid = valid && digits != ""
	}
	if !valid {
		return Version{}, notAVersion(text)
	}
	return v, nil
}

func notAVersion(text string) error {
	return fmt.Errorf("%.60q is not a Python version such as 2.5.1 or 2.5.1+cu124", text)
}

func phaseOf(word string) string {
	switch word {
	case "":
		return ""
	case "a", "alpha", "b", "beta":
		return word[:1]
	}
	return "rc"
}

// isZero reports whether there is no version.
func (v Version) isZero() bool { return len(v.release) == 0 }

// Release is the dotted numbers alone: 2.5.1 of 2.5.1rc1+cu124.
func (v Version) Release() []int { return slices.Clone(v.release) }

// Post is the number of a post-release, or 0.
func (v Version) Post() int { return v.post.number }

// Local is what follows the plus sign.
func (v Version) Local() string { return v.local }

// Public is v without its local part.
func (v Version) Public() Version {
	v.local = ""
	return v
}

// Base is v without its pre-release, post-release, development and local parts.
func (v Version) Base() Version { return Version{epoch: v.epoch, release: v.release} }

// IsPrerelease reports whether v is an alpha, a beta, a candidate or a development release.
func (v Version) IsPrerelease() bool { return v.phase != "" || v.dev.set }

func (v Version) String() string {
	var text []byte
	if v.epoch != 0 {
		text = fmt.Appendf(text, "%d!", v.epoch)
	}
	for i, part := range v.release {
		if i > 0 {
			text = append(text, '.')
		}
		text = strconv.AppendInt(text, int64(part), 10)
	}
	if v.phase != "" {
		text = fmt.Appendf(text, "%s%d", v.phase, v.pre)
	}
	if v.post.set {
		text = fmt.Appendf(text, ".post%d", v.post.number)
	}
	if v.dev.set {
		text = fmt.Appendf(text, ".dev%d", v.dev.number)
	}
	if v.local != "" {
		text = append(append(text, '+'), v.local...)
	}
	return string(text)
}

// Compare orders versions as PEP 440 does.
func (v Version) Compare(other Version) int {
	if order := v.compareFirst(max(len(v.release), len(other.release)), other); order != 0 {
		return order
	}
	return cmp.Or(
		cmp.Compare(v.phaseRank(), other.phaseRank()),
		cmp.Compare(v.pre, other.pre),
		cmp.Compare(v.post.or(-1), other.post.or(-1)),
		cmp.Compare(v.dev.or(math.MaxInt), other.dev.or(math.MaxInt)),
		compareLocal(v.local, other.local),
	)
}

func (v Version) part(i int) int {
	if i < len(v.release) {
		return v.release[i]
	}
	return 0
}

func (v Version) compareFirst(n int, other Version) int {
	order := cmp.Compare(v.epoch, other.epoch)
	for i := 0; i < n && order == 0; i++ {
		order = cmp.Compare(v.part(i), other.part(i))
	}
	return order
}

// phaseRank puts 1.0.dev0 before 1.0a0, and 1.0 after 1.0rc0.
func (v Version) phaseRank() int {
	if v.phase == "" && v.dev.set && !v.post.set {
		return -1
	}
	return slices.Index([]string{"a", "b", "rc", ""}, v.phase)
}

// compareLocal goes part by part, with numbers above words.
func compareLocal(a, b string) int {
	if a == "" || b == "" {
		return cmp.Compare(len(a), len(b))
	}
	return slices.CompareFunc(strings.Split(a, "."), strings.Split(b, "."), func(a, b string) int {
		x, errA := strconv.Atoi(a)
		y, errB := strconv.Atoi(b)
		switch {
		case errA == nil && errB == nil:
			return cmp.Compare(x, y)
		case errA == nil:
			return 1
		case errB == nil:
			return -1
		}
		return cmp.Compare(a, b)
	})
}

// next is the first release past those that share v's first n numbers.
func (v Version) next(n int) Version {
	release := make([]int, n)
	copy(release, v.release)
	release[n-1]++
	return Version{epoch: v.epoch, release: release}
}
