package tomlsafe

import (
	"bytes"

	"gpuenv/resolver/problem"
)

const (
	maxDepth    = 32
	maxKeyParts = 32
	maxKeyBytes = 1024
	maxMarks    = 2_000_000 // commas, brackets, equals signs and line ends; a lockfile has 40,000 in each MiB
)

// Guard is Text for a TOML file: it also refuses deep nesting, long keys and too many values.
// It leaves the syntax to the decoder.
func Guard(name string, data []byte) ([]byte, error) {
	data, err := Text(name, data)
	if err != nil {
		return nil, err
	}
	refuse := func(at int, format string, limit int) ([]byte, error) {
		return nil, problem.BadInput("%s: "+format, position(name, data, at), limit).
			Hint("check that it is the file you mean, and flatten that entry")
	}
	// A run is the text since the last punctuation mark. It is a key if "=" or a header's "]" ends it.
	depth, marks, runStart, dots, inValue := 0, 0, 0, 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; c {
		case '"', '\'':
			i = stringEnd(data, i)
		case '#':
			i = lineEnd(data, i) - 1
		case '.':
			if dots++; dots >= maxKeyParts {
				return refuse(i, "a key has more than %d parts", maxKeyParts)
			}
		case '=', '[', ']', '{', '}', ',', '\n':
			isKey := c == '=' || c == ']' && !inValue
			if isKey && len(bytes.TrimSpace(data[runStart:i])) > maxKeyBytes {
				return refuse(i, "a key is longer than %d bytes", maxKeyBytes)
			}
			if marks++; marks > maxMarks {
				return refuse(i, "the file has more than %d lines and punctuation marks", maxMarks)
			}
			switch c {
			case '[', '{':
				depth++
			case ']', '}':
				depth = max(0, depth-1)
			}
			if depth > maxDepth {
				return refuse(i, "values nest more than %d deep", maxDepth)
			}
			endsValue := c == '\n' && depth == 0
			inValue = c == '=' || inValue && !endsValue
			runStart, dots = i+1, 0
		}
	}
	return data, nil
}

func lineEnd(data []byte, from int) int {
	if n := bytes.IndexByte(data[from:], '\n'); n >= 0 {
		return from + n
	}
	return len(data)
}

// stringEnd gives the offset of the last byte of the string that opens at start.
func stringEnd(data []byte, start int) int {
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
