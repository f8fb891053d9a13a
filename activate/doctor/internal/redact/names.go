package redact

import (
	_ "embed"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"gpuenv/resolver/table"
)

//go:embed data/ordinary.tsv
var ordinaryTable string

var ordinaryWords = sync.OnceValue(func() map[string]bool {
	words := map[string]bool{}
	for _, row := range table.Read(ordinaryTable, func(row table.Row) []string { return row.Words("words") }) {
		for _, word := range row {
			words[word] = true
		}
	}
	return words
})

// technicalName matches numbers, builds such as cu124, GPUs such as a100, and platforms.
var technicalName = pattern(`^(?:[\d._-]+|(?:cu|cuda|cudnn|sm|py|python|torch|ubuntu|gcc|lib)[-_]?[\d._]+` +
	`|(?:gpu|cpu|rank|eth|nvidia)\d|[abhlptv]\d{1,3}s?|(?:gh|gb|rtx|gtx)\d+` +
	`|.*(?:x86_64|aarch64|linux-64|linux-sbsa).*|nvidia-smi)$`)

// isOrdinary reports whether a name is likelier to mean something else wherever it stands.
func isOrdinary(name string) bool {
	name = strings.ToLower(name)
	isShort := len(name) <= 2 // in bytes, as two Chinese characters are a name
	return isShort || ordinaryWords()[name] || technicalName().MatchString(name)
}

// placeholder matches the words that this package writes, so that redacted text can be redacted again.
var placeholder = pattern(`^(?:USER|EMAIL|MAC|UUID|SERIAL|REDACTED|(?:HOST|IP)\d+)$`)

// longestName is the limit on a host's full name.
const longestName = 253

// names holds the names to remove from all of a text, in lower case.
type names struct {
	kinds   map[string]kind
	domains map[string]bool // of private hosts; any host in one of them is private
}

func newNames() *names {
	return &names{kinds: map[string]kind{}, domains: map[string]bool{}}
}

// add learns a name. A host's full name brings its short name and its domain, and a person's brings each word.
func (n *names) add(name string, k kind) {
	if k == host && !isPrivateHost(name) {
		return
	}
	n.addExactly(name, k)
	if short, domain, isFull := strings.Cut(name, "."); k == host && isFull {
		n.addExactly(short, host)
		if strings.Contains(domain, ".") {
			n.domains[strings.ToLower(domain)] = true
		}
	}
	for word := range strings.FieldsSeq(name) {
		n.addExactly(word, k)
	}
}

func (n *names) addExactly(name string, k kind) {
	if isOrdinary(name) || placeholder().MatchString(name) {
		return
	}
	if name = strings.ToLower(name); n.kinds[name] == "" {
		n.kinds[name] = k
	}
}

// isPrivateHost is false for an address too, which findAddresses judges.
func isPrivateHost(name string) bool {
	_, err := netip.ParseAddr(name)
	return err != nil && !placeholder().MatchString(name) && !isPublicHost(name)
}

var (
	// A token is a run of words that are joined as in a file's name or a host's.
	token = pattern(`[\pL\pN]+(?:[._-]+[\pL\pN]+)*`)
	login = pattern(`([\w.-]+)@([A-Za-z][\w-]*(?:\.[\w-]+)*)`)
	// technicalToken matches a soname, a wheel, and a constant such as an error's name.
	technicalToken = pattern(`^lib.*\.so(?:\.\d+)*$|\.(?:whl|dist-info)$|^[A-Z][A-Z\d]*(?:_[A-Z\d]+){2,}$`)
	beforePackage  = pattern(`(?:(?:site|dist)-packages/|\bimport |No module named ')$`)
)

// findLogins finds the host in NAME@HOST, where the name is a known user's.
func (n *names) findLogins(text string, lines []line) []span {
	var spans []span
	for _, m := range matchLines(lines, login(), []string{"@"}) {
		name, place := text[m[2]:m[3]], text[m[4]:m[5]]
		endsInUser := func(s span) bool { return s.kind == user && s.end == len(name) }
		isUser := name == "root" || slices.ContainsFunc(n.findInToken(name), endsInUser)
		if isUser && isPrivateHost(place) && !technicalToken().MatchString(place) {
			n.add(place, host)
			spans = append(spans, span{m[4], m[5], host})
		}
	}
	return spans
}

// find finds the known names wherever they stand as words, as in torchinductor_NAME.
func (n *names) find(text string) []span {
	if len(n.kinds)+len(n.domains) == 0 {
		return nil
	}
	var spans []span
	for _, m := range token().FindAllStringIndex(text, -1) {
		found := n.findInToken(text[m[0]:m[1]])
		if len(found) == 0 || n.isTechnical(text, m[0], m[1]) {
			continue
		}
		for _, s := range found {
			spans = append(spans, span{m[0] + s.start, m[0] + s.end, s.kind})
		}
	}
	return spans
}

// isTechnical reports whether a token names a library, a symbol, an error or a package.
func (n *names) isTechnical(text string, start, end int) bool {
	word := text[start:end]
	if beforePackage().MatchString(before(text, start)) || strings.HasPrefix(text[end:], "==") {
		return true
	}
	if n.kinds[strings.ToLower(word)] != "" {
		return false
	}
	isMangled := byteAt(text, start-1) == '_' && word[0] == 'Z'
	return isMangled || technicalToken().MatchString(word)
}

// findInToken looks up every run of a token's words.
func (n *names) findInToken(token string) []span {
	var spans []span
	words := wordsOf(token)
	for i, first := range words {
		for _, last := range words[i:] {
			if last.end-first.start > longestName {
				break
			}
			run := strings.ToLower(token[first.start:last.end])
			if n.domains[run] {
				spans = append(spans, span{0, last.end, host})
			} else if k := n.kinds[run]; k != "" {
				spans = append(spans, span{first.start, last.end, k})
			}
		}
	}
	return spans
}

// wordsOf splits a token at its separators. It also splits where Latin letters meet a script that has no spaces.
func wordsOf(token string) []span {
	var words []span
	previous := '-'
	for i, r := range token {
		switch end := i + utf8.RuneLen(r); {
		case isSeparator(r):
		case isSeparator(previous) || isUnspaced(r) != isUnspaced(previous):
			words = append(words, span{start: i, end: end})
		default:
			words[len(words)-1].end = end
		}
		previous = r
	}
	return words
}

func isSeparator(r rune) bool { return r == '.' || r == '_' || r == '-' }

func isUnspaced(r rune) bool {
	return r >= utf8.RuneSelf && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul)
}
