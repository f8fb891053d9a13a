package redact

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gpuenv/resolver/table"
)

//go:embed data/places.tsv
var placeTable string

// place is a row of data/places.tsv, which explains the fields.
type place struct {
	pattern *regexp.Regexp
	cues    []string
	certain bool
}

var places = sync.OnceValue(func() []place {
	shorthand := strings.NewReplacer(
		"{user}", `(?P<user>[\pL\pN_](?:[\pL\pN_.-]*[\pL\pN_])?)`,
		"{host}", `(?P<host>[A-Za-z\d](?:[\w.-]*[A-Za-z\d])?)`,
		"{hosts}", `(?P<hosts>(?:[\w.-]|\[[\d,-]+\]|,\b)+)`,
		"{path}", `(?:^|[^\w./-]|-[IL]|://)`,
	)
	return table.Read(placeTable, func(row table.Row) place {
		return place{regexp.MustCompile(shorthand.Replace(row.Text("pattern"))), row.Words("cues"), row.Yes("certain")}
	})
})

// findInPlaces finds what stands in the known places, and adds the names among it to known.
// The names in own are this user's and this machine's.
func findInPlaces(text string, lines []line, known *names, own []string) []span {
	var spans, uncertain []span
	isName := map[string]bool{}
	for _, name := range own {
		isName[name] = true
	}
	for _, p := range places() {
		for _, s := range p.find(text, lines, known) {
			if p.certain {
				isName[text[s.start:s.end]] = true
				spans = append(spans, s)
			} else {
				uncertain = append(uncertain, s)
			}
		}
	}
	delete(isName, "root") // /root/.local names nobody
	return append(spans, slices.DeleteFunc(uncertain, func(s span) bool { return !isName[text[s.start:s.end]] })...)
}

func (p place) find(text string, lines []line, known *names) []span {
	var spans []span
	for _, m := range matchLines(lines, p.pattern, p.cues) {
		for i, group := range p.pattern.SubexpNames() {
			start, end := m[2*i], m[2*i+1]
			if group == "" || start == end {
				continue
			}
			if k, isPrivate := judge(group, text[start:end], known); isPrivate {
				spans = append(spans, span{start, end, k})
			}
		}
	}
	return spans
}

// judge says what a pattern's group holds, and adds any name to known.
func judge(group, value string, known *names) (k kind, isPrivate bool) {
	if placeholder().MatchString(value) {
		return "", false
	}
	switch group {
	case "user":
		known.add(value, user)
		return user, true
	case "host":
		known.add(value, host)
		return host, isPrivateHost(value)
	case "site":
		if !isPrivateHost(value) {
			return "", false
		}
		known.addExactly(value, host)
		return host, true
	case "hosts":
		for _, name := range expandHostList(value) {
			name, _, _ = strings.Cut(name, ":") // MPI's count of slots
			known.add(name, host)
		}
		return host, true
	case "email":
		return email, isEmail(value)
	case "mac":
		return mac, true
	case "uuid":
		return uuid, true
	case "serial":
		return serial, true
	case "secret":
		return secret, !isReference(value)
	}
	panic("data/places.tsv has an unknown group " + group)
}

var (
	mailDomain = pattern(`(?i)\.(?:[a-z]{2}|com|org|net|edu|gov|mil|int|info|biz|dev|app|xyz|tech|cloud|email|example|test)$`)
	// These are countries' codes too.
	fileSuffix = pattern(`\.(?:so|py|sh|cc|cu)$`)
)

// isEmail tells an address from a symbol with its version, and from a product such as x@self.weight.
func isEmail(text string) bool {
	return mailDomain().MatchString(text) && !fileSuffix().MatchString(text) && !strings.HasPrefix(text, "git@")
}
