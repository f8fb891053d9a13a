package compiles

import (
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
)

var (
	commandStart = pattern(`^(\w+)\s*\(`)
	// A bracket comment or argument, a line comment, a quoted text, or an escaped character.
	cmakeNonCode = pattern(`(?s)#?\[=*\[.*?(?:\]=*\]|\z)|#[^\n]*|"(?:\\.|[^"\\])*"?|\\.`)
	// FindCUDAToolkit has targets.
	// The older FindCUDA has variables, such as CUDA_curand_LIBRARY and CUDA_CUFFT_LIBRARIES.
	cmakeTarget   = pattern(`\b(CUDA::\w+)`)
	cmakeVariable = pattern(`\$\{CUDA_(\w+)_LIBRAR(?:Y|IES)\}`)
)

// command is one call in a CMake file.
type command struct {
	name      string // in lower case
	arguments []string
	line      int
}

// withoutComments drops comments, and the marks in a quoted text that would pass for code. Lines keep their numbers.
func withoutComments(text string) string {
	marks := strings.NewReplacer("#", " ", "(", " ", ")", " ")
	return cmakeNonCode().ReplaceAllStringFunc(text, func(nonCode string) string {
		if nonCode[0] == '#' {
			return strings.Repeat("\n", strings.Count(nonCode, "\n"))
		}
		return marks.Replace(nonCode)
	})
}

func commands(text string) iter.Seq[command] {
	return func(yield func(command) bool) {
		var c command
		depth := 0
		for number, line := range codeLines(withoutComments(text), "#") {
			if depth <= 0 {
				match := commandStart().FindStringSubmatch(line)
				if match == nil {
					continue
				}
				c, depth, line = command{name: strings.ToLower(match[1]), line: number}, 1, line[len(match[0]):]
			}
			depth += strings.Count(line, "(") - strings.Count(line, ")")
			isSeparator := func(r rune) bool { return strings.ContainsRune(" \t\"();", r) }
			c.arguments = append(c.arguments, strings.FieldsFunc(line, isSeparator)...)
			if depth <= 0 && !yield(c) {
				return
			}
		}
	}
}

func (s *scan) readCMake(file entry, text string) {
	// A module counts only if something includes it, which the scan does not follow. Many only help to find CUDA.
	isModule := path.Ext(file.path) == ".cmake"
	if isModule && strings.HasPrefix(path.Base(file.path), "Find") {
		return
	}
	var open branches
	if isModule {
		open.open(unknown)
	}
	for c := range commands(text) {
		switch c.name {
		case "if":
			open.open(s.cmakeCondition(c.arguments))
		case "elseif":
			open.otherwise(s.cmakeCondition(c.arguments))
		case "else":
			open.otherwise(on)
		case "endif":
			open.close()
		default:
			at := file.line(c.line, open.state())
			if isModule && s.hasUnusedBuild {
				at.state = off
			}
			s.readCommand(c, at)
		}
	}
}

func (s *scan) readCommand(c command, at place) {
	if len(c.arguments) == 0 {
		return
	}
	first, last := c.arguments[0], c.arguments[len(c.arguments)-1]
	switch c.name {
	case "option":
		if _, isSet := s.options[first]; !isSet {
			s.options[first] = optionDefault(last)
		}
	case "project", "enable_language":
		if slices.Contains(c.arguments[1:], "CUDA") || c.name != "project" && first == "CUDA" {
			s.addEvidence(buildRule, at, "enables the language CUDA")
		}
	case "find_package":
		if first == "CUDAToolkit" || first == "CUDA" {
			s.addEvidence(buildRule, at, "finds the package "+first)
		} else if slices.Contains(c.arguments, "REQUIRED") {
			s.addUse("-l"+strings.ToLower(first), at)
		}
	case "add_subdirectory":
		for _, here := range []string{
			"${CMAKE_CURRENT_SOURCE_DIR}/", "${CMAKE_CURRENT_LIST_DIR}/", "${PROJECT_SOURCE_DIR}/",
		} {
			first = strings.TrimPrefix(first, here)
		}
		s.walk.require(entry{path.Join(path.Dir(at.File), first), at.state})
	case "target_link_libraries":
		for _, library := range c.arguments[1:] {
			s.addUse("-l"+library, at)
		}
	case "message":
		return
	}
	namesArchitectures := func(word string) bool { return strings.HasSuffix(word, "CUDA_ARCHITECTURES") }
	if i := slices.IndexFunc(c.arguments, namesArchitectures); i >= 0 && c.name != "list" {
		for _, word := range c.arguments[i+1:] {
			number, _, _ := strings.Cut(word, "-") // as in 61-real
			if _, err := strconv.Atoi(number); err != nil {
				break
			}
			s.architecture(number, at)
		}
	}
	for _, argument := range c.arguments {
		s.flags(argument, at)
		if !strings.Contains(argument, "CUDA") {
			continue
		}
		for _, target := range captures(cmakeTarget, argument) {
			s.addUse(target, at)
		}
		for _, library := range captures(cmakeVariable, argument) {
			s.addUse("-l"+strings.ToLower(library), at)
		}
	}
}

// optionDefault reads the last word of an option(). Where that is the end of the help text, the option is off.
func optionDefault(word string) state {
	switch {
	case slices.Contains([]string{"ON", "TRUE", "YES", "1"}, strings.ToUpper(word)):
		return on
	case strings.HasPrefix(word, "$"):
		return unknown
	}
	return off
}

// cmakeCondition judges options that are joined by NOT, AND and OR, without regard to brackets.
func (s *scan) cmakeCondition(words []string) state {
	either := off
	for alternative := range strings.SplitSeq(strings.Join(words, " "), " OR ") {
		both := on
		for term := range strings.SplitSeq(alternative, " AND ") {
			name, isNegated := strings.CutPrefix(term, "NOT ")
			value, isOption := s.options[strings.Trim(name, "${}")]
			if !isOption {
				value = unknown
			} else if isNegated {
				value = value.not()
			}
			both = max(both, value)
		}
		either = min(either, both)
	}
	return either
}
