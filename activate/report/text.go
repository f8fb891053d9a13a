package report

import (
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"gpuenv/resolver/problem"
)

// This file is the one place where text from a project, an index or a virtualenv is made safe for a terminal.
// What could move the cursor, reorder a line or start a new one is written as an escape, such as \x1b.

// Line makes a value safe to print within one line, or in one cell of a table.
func Line(text string) string { return escape(text, "") }

// Writer makes safe all that is written to w, and keeps line ends and tabs. Each write must hold whole characters.
// It is for text that people read. Data for programs must stay exact.
func Writer(w io.Writer) io.Writer { return safeWriter{w} }

type safeWriter struct{ to io.Writer }

func (w safeWriter) Write(text []byte) (int, error) {
	if _, err := io.WriteString(w.to, escape(string(text), "\n\t")); err != nil {
		return 0, err
	}
	return len(text), nil
}

// Failure prints the error that ends a command.
func Failure(w io.Writer, err error) {
	safe := errors.New(paragraph(err.Error()))
	if known, ok := errors.AsType[*problem.Error](err); ok {
		failure := problem.Failed("%w", safe)
		for _, detail := range known.Details {
			failure.Detail("%s", Line(detail))
		}
		for _, hint := range known.Hints {
			failure.Hint("%s", paragraph(hint))
		}
		safe = failure
	}
	fmt.Fprint(w, "gpuenv: "+problem.Explain(safe))
}

// sprintf is fmt.Sprintf with every argument escaped, so that only the format can break a line.
// The format "%s" is an exception: it passes on a whole message, which may have several lines.
func sprintf(format string, args []any) string {
	if format == "%s" {
		return paragraph(fmt.Sprintf(format, args...))
	}
	values := make([]any, len(args))
	for i, arg := range args {
		values[i] = lineValue{arg}
	}
	return escape(fmt.Sprintf(format, values...), "\n")
}

// lineValue formats its value as fmt would, and then as a Line.
type lineValue struct{ value any }

func (v lineValue) Format(state fmt.State, verb rune) {
	io.WriteString(state, Line(fmt.Sprintf(fmt.FormatString(state, verb), v.value)))
}

// paragraph is Line for a message that may have several lines.
// It indents all but the first, so that none can pass for another message.
func paragraph(text string) string {
	lines := strings.Split(escape(text, "\n"), "\n")
	for i := 1; i < len(lines); i++ {
		if !strings.HasPrefix(lines[i], "  ") {
			lines[i] = "  " + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}

// escape leaves the characters in kept as they are.
func escape(text, kept string) string {
	var safe strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		isInvalid := r == utf8.RuneError && size == 1
		isUnsafe := unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl,
			unicode.Zp) && !strings.ContainsRune(kept, r)
		if isInvalid || isUnsafe {
			safe.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			safe.WriteString(text[:size])
		}
		text = text[size:]
	}
	return safe.String()
}
