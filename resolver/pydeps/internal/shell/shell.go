// Package shell lists the commands of a shell script or a Dockerfile, with their variables filled in. It runs none.
//
// It is no full parser: what it does not understand becomes Unknown or a command that nobody looks for.
package shell

import (
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/pydeps/internal/pysource"
)

// Unknown stands in a word for a part that only running the script would tell.
const Unknown = pysource.Unknown

const (
	maxWordBytes = 16 << 10
	maxExpansion = 4 << 20 // bytes that all variables may add to a script
	maxNesting   = 64
	maxShells    = 3 // inside each other
)

// Word is an argument, without its quotes.
type Word struct {
	Text string
	Line int
}

// Command is a simple command. A Dockerfile's FROM is one too.
type Command struct {
	Words       []Word
	Conditional bool              // it is in an if or a case
	Environment map[string]string // those of Reader.Watched that are set
}

// Reader holds the variables from one part of a script to the next.
type Reader struct {
	// RulesOut reports whether a branch with that condition is never taken. Its commands are left out.
	RulesOut func(condition string) bool
	// Prefers chooses between the values that branches give one variable.
	Prefers  func(value, earlier string) bool
	Watched  []string
	Commands []Command

	variables     map[string]string
	afterBranches map[string]string // what the variables that branches set will be after them
	branches      []branch
	expanded      int
	shells        int  // how many `sh -c` the current command is in
	afterOr       bool // the current command follows ||
}

type branch struct {
	isCase, ruledOut bool
	awaitsThen       bool // its condition may have further tests
}

// Script reads shell code that starts on a line of its file.
func (r *Reader) Script(code string, line int) {
	if r.variables == nil {
		r.variables, r.afterBranches = map[string]string{}, map[string]string{}
	}
	r.read(strings.ReplaceAll(code, "\r\n", "\n"), line)
}

// read closes the branches that the code leaves open.
func (r *Reader) read(code string, line int) {
	outer := slices.Clone(r.branches)
	l := lexer{Reader: r, rest: code, line: line}
	for l.rest != "" {
		words, separator := l.command()
		r.command(words, separator)
		if len(words) > 0 {
			r.afterOr = separator == '|' && strings.HasPrefix(l.rest, "|")
		}
	}
	r.branches = outer
}

func texts(words []Word) []string {
	all := make([]string, len(words))
	for i, word := range words {
		all[i] = word.Text
	}
	return all
}

// command takes in the words before a separator.
func (r *Reader) command(words []Word, separator byte) {
	for len(words) > 0 && slices.Contains([]string{"then", "do", "{", "export", "local", "readonly"}, words[0].Text) {
		if words[0].Text == "then" && len(r.branches) > 0 {
			r.innermost().awaitsThen = false
		}
		words = words[1:]
	}
	if len(words) == 0 {
		return
	}
	inCase := len(r.branches) > 0 && r.innermost().isCase
	switch first := words[0].Text; {
	case first == "if" || first == "case":
		if len(r.branches) < maxNesting {
			r.branches = append(r.branches, branch{isCase: first == "case"})
		}
		if first == "if" {
			r.enter(words[1:])
		} else if separator == ')' {
			r.enter(words[len(words)-1:])
		}
	case first == "elif":
		r.enter(words[1:])
	case inCase && separator == ')' && len(words) == 1:
		r.enter(words)
	case first == "else":
		r.enter(nil)
		r.simple(words[1:])
	case first == "fi" || first == "esac":
		r.leave()
	default:
		r.extendCondition(words)
		r.simple(words)
	}
}

func (r *Reader) innermost() *branch { return &r.branches[len(r.branches)-1] }

func (r *Reader) enter(condition []Word) {
	if len(r.branches) == 0 {
		return
	}
	b := r.innermost()
	b.ruledOut, b.awaitsThen = r.neverHolds(condition), !b.isCase && len(condition) > 0
}

// extendCondition takes in a further test of an if, which follows || or &&.
func (r *Reader) extendCondition(test []Word) {
	if len(r.branches) == 0 || !r.innermost().awaitsThen {
		return
	}
	if b := r.innermost(); r.afterOr {
		b.ruledOut = b.ruledOut && r.neverHolds(test)
	} else {
		b.ruledOut = b.ruledOut || r.neverHolds(test)
	}
}

// neverHolds reports whether a test is false on Linux with an NVIDIA GPU.
// Of the negated tests, it understands only "!= Linux".
func (r *Reader) neverHolds(test []Word) bool {
	words := texts(test)
	if !slices.ContainsFunc(words, func(word string) bool { return word == "!" || word == "!=" || word == "-z" }) {
		return r.RulesOut(strings.Join(words, " "))
	}
	return !slices.Contains(words, "!") && strings.Contains(strings.ToLower(strings.Join(words, " ")), "!= linux")
}

// scriptOf gives the code that a command such as `bash -lc CODE` runs.
func scriptOf(words []Word) (code Word, ok bool) {
	isShell := slices.Contains([]string{"sh", "bash", "zsh"}, path.Base(words[0].Text))
	for i := 1; isShell && i+1 < len(words); i++ {
		option := words[i].Text
		isShortOption := strings.HasPrefix(option, "-") && !strings.HasPrefix(option, "--")
		if isShortOption && strings.Contains(option, "c") {
			return words[i+1], true
		}
	}
	return Word{}, false
}

func (r *Reader) leave() {
	if len(r.branches) > 0 {
		r.branches = r.branches[:len(r.branches)-1]
	}
	if len(r.branches) > 0 {
		return
	}
	for name, value := range r.afterBranches {
		r.variables[name] = value
	}
	r.afterBranches = map[string]string{}
}

// simple records a simple command, or the assignments that stand in its place.
func (r *Reader) simple(words []Word) {
	if slices.ContainsFunc(r.branches, func(b branch) bool { return b.ruledOut }) {
		return
	}
	own := map[string]string{}
	for ; len(words) > 0; words = words[1:] {
		name, value, isAssignment := strings.Cut(words[0].Text, "=")
		if !isAssignment || name == "" || nameLength(name) < len(name) {
			break
		}
		own[name] = value
	}
	if len(words) == 0 {
		for name, value := range own {
			r.set(name, value)
		}
		return
	}
	if code, ok := scriptOf(words); ok && r.shells < maxShells {
		r.shells++
		r.read(code.Text, code.Line)
		r.shells--
		return
	}
	c := Command{Words: words, Conditional: len(r.branches) > 0, Environment: map[string]string{}}
	for _, name := range r.Watched {
		if value, ok := own[name]; ok {
			c.Environment[name] = value
		} else if value, ok := r.variables[name]; ok {
			c.Environment[name] = value
		}
	}
	r.Commands = append(r.Commands, c)
}

// set gives a variable its value. Inside a branch, it also decides the value after the if or the case.
// A usable value from before the branches stays, until a second branch offers one that Prefers likes better.
func (r *Reader) set(name, value string) {
	if len(r.branches) > 0 {
		earlier, inBranch := r.afterBranches[name]
		if !inBranch {
			earlier = r.variables[name]
		}
		isVacant := earlier == "" || strings.Contains(earlier, Unknown) || r.RulesOut(earlier)
		if r.afterBranches[name] = earlier; isVacant || inBranch && r.Prefers(value, earlier) {
			r.afterBranches[name] = value
		}
	}
	r.variables[name] = value
}
