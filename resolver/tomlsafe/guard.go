package tomlsafe

import (
	"bytes"

	"gpuenv/resolver/internal/tomltree"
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
			i = tomltree.StringEnd(data, i)
		case '#':
			i = tomltree.LineEnd(data, i) - 1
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
