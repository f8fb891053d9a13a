package pypi

import (
	"errors"
	"fmt"
	"strings"
)

// Requirement is a PEP 508 dependency, such as `jax[cuda12]>=0.5; sys_platform == "linux"`.
type Requirement struct {
	Name      string   // normalised
	Extras    []string // normalised
	Specifier Specifier
	URL       string // from "name @ URL"
	Marker    Marker
}

// Normalize spells the name of a package or an extra as PEP 503 does: "Faster_Whisper" is "faster-whisper".
func Normalize(name string) string {
	name = strings.ToLower(strings.TrimSpace(name))
	if !strings.ContainsAny(name, "_.") && !strings.Contains(name, "--") {
		return name
	}
	return strings.Join(strings.FieldsFunc(name, func(r rune) bool { return r == '-' || r == '_' || r == '.' }), "-")
}

// ParseRequirement reads a requirement.
func ParseRequirement(text string) (Requirement, error) {
	var r Requirement
	name, rest := cutName(strings.TrimSpace(text))
	if name == "" {
		return r, errors.New("it does not start with a package name")
	}
	r.Name = Normalize(name)
	var err error
	if r.Extras, rest, err = cutExtras(strings.TrimSpace(rest)); err != nil {
		return r, err
	}
	var marker string
	var hasMarker bool
	if url, ok := strings.CutPrefix(rest, "@"); ok {
		if r.URL, marker, hasMarker = CutURLMarker(url); r.URL == "" {
			return r, errors.New("no URL follows the @")
		}
	} else {
		rest, marker, hasMarker = strings.Cut(rest, ";")
		if rest = strings.TrimSpace(rest); strings.HasPrefix(rest, "(") && strings.HasSuffix(rest, ")") {
			rest = rest[1 : len(rest)-1]
		}
		if r.Specifier, err = ParseSpecifier(rest); err != nil {
			return r, err
		}
	}
	if hasMarker {
		r.Marker, err = ParseMarker(marker)
	}
	return r, err
}

// CutURLMarker splits a URL from the marker after it. A URL may hold ";", so the separator has a space beside it.
func CutURLMarker(text string) (url, marker string, found bool) {
	for i := 1; i < len(text); i++ {
		if text[i] != ';' {
			continue
		}
		if isSpace(text[i-1]) || i+1 < len(text) && isSpace(text[i+1]) {
			return strings.TrimSpace(text[:i]), text[i+1:], true
		}
	}
	return strings.TrimSpace(text), "", false
}

func isSpace(c byte) bool { return strings.IndexByte(" \t\n\r", c) >= 0 }

func isAlphanumeric(c byte) bool {
	lower := c | 0x20
	isDigit, isLetter := '0' <= c && c <= '9', 'a' <= lower && lower <= 'z'
	return isDigit || isLetter
}

// cutName takes a name, which starts and ends with a letter or a digit, from the start of text.
func cutName(text string) (name, rest string) {
	end := 0
	for i := 0; i < len(text); i++ {
		if isAlphanumeric(text[i]) {
			end = i + 1
		} else if i == 0 || !strings.Contains("-_.", text[i:i+1]) {
			break
		}
	}
	return text[:end], text[end:]
}

func cutExtras(text string) (extras []string, rest string, err error) {
	if !strings.HasPrefix(text, "[") {
		return nil, text, nil
	}
	list, rest, closed := strings.Cut(text[1:], "]")
	if !closed {
		return nil, "", errors.New("the [ before its extras is never closed")
	}
	for field := range strings.SplitSeq(list, ",") {
		extra, junk := cutName(strings.TrimSpace(field))
		if junk != "" {
			return nil, "", fmt.Errorf("%.60q is not the name of an extra", field)
		}
		if extra != "" {
			extras = append(extras, Normalize(extra))
		}
	}
	return extras, strings.TrimSpace(rest), nil
}
