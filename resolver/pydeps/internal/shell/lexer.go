package shell

import (
	"cmp"
	"strings"
)

type lexer struct {
	*Reader
	rest    string
	line    int
	heredoc string // the word that ends a here-document which starts after this line
	depth   int

	words  []Word
	word   strings.Builder
	inWord bool
	start  int // the line of word
}

func (l *lexer) take(n int) string {
	taken := l.rest[:min(n, len(l.rest))]
	l.rest, l.line = l.rest[len(taken):], l.line+strings.Count(taken, "\n")
	return taken
}

// takeUntil takes the text before end, and drops end.
func (l *lexer) takeUntil(end string) string {
	before, _, _ := strings.Cut(l.rest, end)
	l.take(len(before) + len(end))
	return before
}

func (l *lexer) write(text string) {
	if !l.inWord {
		l.inWord, l.start = true, l.line
	}
	if l.word.Len()+len(text) <= maxWordBytes {
		l.word.WriteString(text)
	}
}

func (l *lexer) endWord() {
	if l.inWord {
		l.words = append(l.words, Word{l.word.String(), l.start})
	}
	l.word.Reset()
	l.inWord = false
}

// command reads the words up to the next separator.
func (l *lexer) command() (words []Word, separator byte) {
	l.words = nil
	for separator == 0 && l.rest != "" {
		switch c := l.rest[0]; c {
		case ' ', '\t':
			l.take(1)
			l.endWord()
		case '\n', ';', '&', '|', '(', ')':
			separator = l.take(1)[0]
		case '\\':
			if escaped := l.take(2)[1:]; escaped != "\n" {
				l.write(escaped)
			}
		case '\'':
			l.take(1)
			l.write("")
			l.write(l.takeUntil("'"))
		case '"':
			l.take(1)
			l.write("")
			l.write(l.doubleQuoted())
		case '$', '`':
			for i, field := range strings.Split(l.expansion(), " ") {
				if i > 0 {
					l.endWord()
				}
				l.write(field)
			}
		case '<', '>':
			l.redirection()
		default:
			if c == '#' && !l.inWord {
				comment, _, _ := strings.Cut(l.rest, "\n")
				l.take(len(comment))
			} else {
				l.write(l.take(1))
			}
		}
	}
	l.endWord()
	for separator == '\n' && l.heredoc != "" && l.rest != "" {
		if strings.TrimSpace(l.takeUntil("\n")) == l.heredoc {
			l.heredoc = ""
		}
	}
	return l.words, separator
}

// redirection drops the operator and its target. So pip gets only "torch" of an unquoted torch>=2, as in a real shell.
func (l *lexer) redirection() {
	if l.word.String() == "1" || l.word.String() == "2" {
		l.inWord = false
	}
	l.endWord()
	operator := l.take(len(l.rest) - len(strings.TrimLeft(l.rest, "<>&-")))
	l.take(len(l.rest) - len(strings.TrimLeft(l.rest, " ")))
	end := strings.IndexAny(l.rest, " \t\n;&|()")
	if end < 0 {
		end = len(l.rest)
	}
	if target := l.take(end); operator == "<<" || operator == "<<-" {
		l.heredoc = strings.Trim(target, `'"\`)
	}
}

func (l *lexer) doubleQuoted() string {
	var text strings.Builder
	for l.rest != "" {
		switch l.rest[0] {
		case '"':
			l.take(1)
			return text.String()
		case '\\':
			text.WriteString(strings.TrimSuffix(l.take(2)[1:], "\n"))
		case '$', '`':
			text.WriteString(l.expansion())
		default:
			text.WriteString(l.take(1))
		}
	}
	return text.String()
}

func nameLength(text string) int {
	return len(text) - len(strings.TrimLeft(text, "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"))
}

// bracketed takes the text up to the bracket that closes the one at the start.
func (l *lexer) bracketed(closer byte) string {
	opener, open := l.rest[0], 0
	for i := range len(l.rest) {
		if l.rest[i] == opener {
			open++
		} else if l.rest[i] == closer {
			if open--; open == 0 {
				return l.take(i + 1)[1:i]
			}
		}
	}
	return l.take(len(l.rest))[1:]
}

func (l *lexer) expansion() string {
	if l.take(1) == "`" {
		// A comment in backticks is a way to explain one line of a long command.
		if strings.HasPrefix(l.takeUntil("`"), "#") {
			return ""
		}
		return Unknown
	}
	var value string
	switch {
	case strings.HasPrefix(l.rest, "("):
		l.bracketed(')')
		return Unknown
	case strings.HasPrefix(l.rest, "'"), strings.HasPrefix(l.rest, `"`):
		return ""
	case strings.HasPrefix(l.rest, "{"):
		value = l.parameter(l.bracketed('}'))
	default:
		value = l.parameter(l.take(max(1, nameLength(l.rest))))
	}
	if l.expanded += len(value); l.expanded > maxExpansion {
		return Unknown
	}
	return value
}

// parameter reads what stands in ${...}.
func (l *lexer) parameter(text string) string {
	name, operation := text[:nameLength(text)], text[nameLength(text):]
	value, isSet := l.variables[name]
	switch operator := strings.TrimPrefix(operation, ":"); {
	case l.expanded > maxExpansion:
	case operation == "" && isSet:
		return value
	case strings.HasPrefix(operator, "-"), strings.HasPrefix(operator, "="):
		if value != "" || l.depth >= maxNesting {
			return cmp.Or(value, Unknown)
		}
		inner := lexer{Reader: l.Reader, rest: strings.ReplaceAll(operator[1:], `"`, ""), depth: l.depth + 1}
		if value = inner.doubleQuoted(); operator[0] == '=' {
			l.set(name, value)
		}
		return value
	case !isSet:
	case operation == "//./" || operation == "//." || operation == `//\./`:
		return strings.ReplaceAll(value, ".", "")
	case operation == "/./" || operation == "/.":
		return strings.Replace(value, ".", "", 1)
	case operation == "%.*" && strings.Contains(value, "."):
		return value[:strings.LastIndex(value, ".")]
	case operation == "%%.*":
		major, _, _ := strings.Cut(value, ".")
		return major
	}
	return Unknown
}
