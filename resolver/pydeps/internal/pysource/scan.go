package pysource

import "strings"

type tokenKind int

const (
	nameToken tokenKind = iota // or a number
	stringToken
	formatToken // an f-string
	operatorToken
)

type token struct {
	kind tokenKind
	text string
	line int
}

// statement is a logical line, with the block that is indented below it.
type statement struct {
	tokens []token
	indent int
	body   []*statement
}

func (s *statement) keyword() string {
	if s.tokens[0].kind != nameToken {
		return ""
	}
	return s.tokens[0].text
}

type scanner struct {
	rest string
	line int
}

// scan splits source into statements.
// It accepts anything, so that Python 2 or a newer syntax does not hide the rest of a file.
func scan(source string) []*statement {
	s := scanner{rest: strings.ReplaceAll(source, "\r\n", "\n"), line: 1}
	open := []*statement{{indent: -1}}
	for s.rest != "" {
		indent := len(s.rest) - len(strings.TrimLeft(s.rest, " \t"))
		next := &statement{tokens: s.logicalLine(), indent: indent}
		if len(next.tokens) == 0 {
			continue
		}
		for open[len(open)-1].indent >= indent {
			open = open[:len(open)-1]
		}
		parent := open[len(open)-1]
		parent.body = append(parent.body, next)
		open = append(open, next)
	}
	return open[0].body
}

func (s *scanner) take(n int) string {
	taken := s.rest[:min(n, len(s.rest))]
	s.rest, s.line = s.rest[len(taken):], s.line+strings.Count(taken, "\n")
	return taken
}

func isNameByte(c byte) bool {
	lower := c | 0x20
	isDigit, isLetter := '0' <= c && c <= '9', 'a' <= lower && lower <= 'z'
	isUnderscoreOrUnicode := c == '_' || c >= 0x80
	return isDigit || isLetter || isUnderscoreOrUnicode
}

func isQuote(c byte) bool { return c == '"' || c == '\'' }

func (s *scanner) logicalLine() []token {
	var tokens []token
	for brackets := 0; s.rest != ""; {
		switch c := s.rest[0]; {
		case c == '\n' && brackets <= 0:
			s.take(1)
			return tokens
		case c <= ' ':
			s.take(1)
		case c == '\\':
			s.take(2)
		case c == '#':
			comment, _, _ := strings.Cut(s.rest, "\n")
			s.take(len(comment))
		case isQuote(c):
			tokens = append(tokens, s.quoted(""))
		case isNameByte(c):
			tokens = append(tokens, s.word())
		default:
			brackets += strings.Count("([{", s.rest[:1]) - strings.Count(")]}", s.rest[:1])
			tokens = append(tokens, s.operator())
		}
	}
	return tokens
}

// word reads a name or a number, or a string that has a prefix.
func (s *scanner) word() token {
	end := 0
	for end < len(s.rest) && isNameByte(s.rest[end]) {
		end++
	}
	word := s.take(end)
	isPrefix := len(word) <= 2 && strings.Trim(strings.ToLower(word), "rbuf") == ""
	if isPrefix && s.rest != "" && isQuote(s.rest[0]) {
		return s.quoted(strings.ToLower(word))
	}
	return token{nameToken, word, s.line}
}

func (s *scanner) operator() token {
	length := 1
	if len(s.rest) > 1 {
		isDoubled := s.rest[1] == s.rest[0] && strings.Contains("*/<>", s.rest[:1])
		if isDoubled || s.rest[1] == '=' && strings.Contains("=!<>+-|*/%&", s.rest[:1]) {
			length = 2
		}
	}
	return token{operatorToken, s.take(length), s.line}
}

func (s *scanner) quoted(prefix string) token {
	t := token{kind: stringToken, line: s.line}
	if strings.Contains(prefix, "f") {
		t.kind = formatToken
	}
	quote := s.rest[:1]
	if strings.HasPrefix(s.rest, quote+quote+quote) {
		quote = s.rest[:3]
	}
	s.take(len(quote))
	end := 0
	for end < len(s.rest) && !strings.HasPrefix(s.rest[end:], quote) {
		if s.rest[end] == '\n' && len(quote) == 1 {
			quote = "" // the string is never closed
			break
		}
		if s.rest[end] == '\\' {
			end++
		}
		end++
	}
	t.text = s.take(end)
	s.take(len(quote))
	if !strings.Contains(prefix, "r") && strings.Contains(t.text, `\`) {
		escapes := strings.NewReplacer("\\\n", "", `\\`, `\`, `\n`, "\n", `\t`, "\t", `\"`, `"`, `\'`, "'")
		t.text = escapes.Replace(t.text)
	}
	return t
}

// Import is a top-level package that a file imports.
type Import struct {
	Module string
	Line   int
}

// Imports lists what a file cannot run without: the imports that are in no function, try or if.
func Imports(source string) []Import {
	var all []Import
	for _, s := range scan(source) {
		keyword := s.keyword()
		if keyword != "import" && keyword != "from" {
			continue
		}
		for i, t := range s.tokens[1:] {
			startsName := i == 0 || keyword == "import" && s.tokens[i].text == ","
			if startsName && t.kind == nameToken {
				all = append(all, Import{t.text, t.line})
			}
		}
	}
	return all
}
