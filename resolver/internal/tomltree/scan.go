package tomltree

import (
	"bytes"

	"github.com/BurntSushi/toml"
)

// LineOfDecodeError is the line to blame for an error of the decoder.
// The decoder's own number is one too high where the byte that it did not expect is a line break.
func LineOfDecodeError(text []byte, err toml.ParseError) int {
	line := lineOfMistake(text, err.Position.Start+err.Position.Len-1)
	// The decoder's error may span many lines, as in a long string, and the parser's names one byte.
	if _, syntax := Parse(text, nil); syntax != nil {
		return min(line, syntax.Line)
	}
	return line
}

// lineOfMistake is the line to blame where a parser gave up at an offset.
// A parser notices only later that a bracket or a string is never closed, so the line that opens it counts first.
func lineOfMistake(text []byte, offset int) int {
	offset = max(0, min(offset, firstUnclosed(text), len(text)-1))
	return 1 + bytes.Count(text[:offset], []byte("\n"))
}

// firstUnclosed gives the offset of a string or a bracket that is never closed, or the length of the text.
func firstUnclosed(text []byte) int {
	var open []int
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"', '\'':
			end := StringEnd(text, i)
			if isClosed := end > i && end < len(text) && text[end] == text[i]; !isClosed {
				return i // it has swallowed the brackets after it
			}
			i = end
		case '#':
			i = LineEnd(text, i)
		case '[', '{':
			open = append(open, i)
		case ']', '}':
			open = open[:max(0, len(open)-1)]
		}
	}
	if len(open) > 0 {
		return open[len(open)-1]
	}
	return len(text)
}

// LineEnd gives the offset of the next line break, or the length of the text if there is none.
func LineEnd(data []byte, from int) int {
	if n := bytes.IndexByte(data[from:], '\n'); n >= 0 {
		return from + n
	}
	return len(data)
}

// StringEnd gives the offset of the last byte of the string that opens at start.
func StringEnd(data []byte, start int) int {
	quote := data[start]
	triple := []byte{quote, quote, quote}
	multiline := bytes.HasPrefix(data[start:], triple)
	if multiline {
		start += 2
	}
	for i := start + 1; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\' && quote == '"':
			i++
		case c == '\n' && !multiline:
			return i - 1
		case c == quote && !multiline:
			return i
		case c == quote && bytes.HasPrefix(data[i:], triple):
			// Up to two quotes just before the closing three belong to the text.
			end := i + 2
			for end < i+4 && end+1 < len(data) && data[end+1] == quote {
				end++
			}
			return end
		}
	}
	return len(data)
}
