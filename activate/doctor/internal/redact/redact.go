// Package redact removes user names, host names, addresses and secrets from text that is to be made public.
//
// Each becomes a plain word that Markdown leaves alone: USER, EMAIL, MAC, UUID, SERIAL, REDACTED for a secret, and ~
// for this user's home. Hosts and addresses are numbered, as HOST1 and IP1, so that a reader can still tell them apart.
// The numbers hold within one call of Text.
//
// A name is found in an Identity, or by its place in the text, such as a home folder or a log's prefix. It is then
// removed wherever it stands as a word. An ordinary name, such as "ubuntu" or "gpu", is removed only from such places.
//
// A name that stands in no known place, and a secret of no known shape, stay. So a person should read the result.
package redact

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// kind is what a piece of text gives away. Its value is the word that replaces it.
type kind string

const (
	user    kind = "USER"
	home    kind = "~"
	host    kind = "HOST"
	address kind = "IP"
	email   kind = "EMAIL"
	mac     kind = "MAC"
	uuid    kind = "UUID"
	serial  kind = "SERIAL"
	secret  kind = "REDACTED"
)

// span is a piece of the text to replace.
type span struct {
	start, end int
	kind       kind
}

// Redactor removes one Identity from texts, and whatever else in them looks private.
type Redactor struct {
	identity Identity
}

// New returns a Redactor. The zero Identity suits a text from another machine.
func New(identity Identity) *Redactor {
	return &Redactor{identity: identity}
}

// Text returns text without what is private. Pass a whole report at once, so that a name which is found in one
// part is removed from the others.
func (r *Redactor) Text(text string) string {
	known := newNames()
	for _, name := range r.identity.Users {
		known.add(name, user)
	}
	for _, name := range r.identity.Hosts {
		known.add(name, host)
	}
	lines := linesOf(text)
	// Of two spans with the same extent, the one that is listed first gives the word.
	spans := slices.Concat(
		findSecrets(text, lines, r.identity.Secrets),
		findHome(text, r.identity.Home),
		findAddresses(text),
		findInURLs(text, known),
		findInPlaces(text, lines, known, slices.Concat(r.identity.Users, r.identity.Hosts)),
	)
	spans = append(spans, known.findLogins(text, lines)...)
	return replace(text, append(spans, known.find(text)...))
}

// replace writes one word for each run of spans that overlap.
func replace(text string, spans []span) string {
	slices.SortStableFunc(spans, func(a, b span) int { return cmp.Or(a.start-b.start, b.end-a.end) })
	numbers := map[kind]map[string]int{host: {}, address: {}}
	var out strings.Builder
	written := 0
	for _, s := range spans {
		if s.start < written {
			written = max(written, s.end)
			continue
		}
		out.WriteString(text[written:s.start])
		out.WriteString(string(s.kind))
		if seen, isNumbered := numbers[s.kind]; isNumbered {
			name := strings.ToLower(text[s.start:s.end])
			if s.kind == host {
				name, _, _ = strings.Cut(name, ".") // the short and the full name are one host
			}
			seen[name] = cmp.Or(seen[name], len(seen)+1)
			out.WriteString(strconv.Itoa(seen[name]))
		}
		written = s.end
	}
	return out.String() + text[written:]
}

// findHome finds a home such as /data/lab/kim. One such as /root or /app names nobody, and stays.
func findHome(text, folder string) []span {
	folder = strings.TrimRight(folder, "/")
	if strings.Count(folder, "/") < 2 {
		return nil
	}
	return slices.DeleteFunc(occurrences(text, folder, home), func(s span) bool {
		continuesPath := isNameByte(byteAt(text, s.start-1)) || byteAt(text, s.start-1) == '/'
		return continuesPath || isNameByte(byteAt(text, s.end))
	})
}

func occurrences(text, wanted string, k kind) []span {
	var spans []span
	for from := 0; wanted != ""; {
		i := strings.Index(text[from:], wanted)
		if i < 0 {
			break
		}
		spans = append(spans, span{from + i, from + i + len(wanted), k})
		from += i + len(wanted)
	}
	return spans
}

// byteAt gives 0 outside the text.
func byteAt(text string, i int) byte {
	if i < 0 || i >= len(text) {
		return 0
	}
	return text[i]
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func isLetter(b byte) bool { return 'a' <= b|0x20 && b|0x20 <= 'z' }

func isAlphanumeric(b byte) bool { return isDigit(b) || isLetter(b) }

func isNameByte(b byte) bool { return isAlphanumeric(b) || strings.IndexByte("_-.", b) >= 0 }

// contextLength bounds what is read on each side of a match, which keeps one long line from taking quadratic time.
const contextLength = 100

// before gives the end of the line that leads up to i.
func before(text string, i int) string {
	part := text[max(0, i-contextLength):i]
	return part[strings.LastIndexByte(part, '\n')+1:]
}

// after gives the start of what follows i on its line.
func after(text string, i int) string {
	part, _, _ := strings.Cut(text[i:min(len(text), i+contextLength)], "\n")
	return part
}
