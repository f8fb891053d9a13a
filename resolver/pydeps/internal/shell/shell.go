// Package shell lists the commands of a shell script or a Dockerfile, with their variables filled in. It runs none.
//
// It is no full parser: what it does not understand becomes Unknown or a command that nobody looks for.
package shell

import (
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

	variables map[string]string
	settled   map[string]string // what the variables that branches set will be after them
	branches  []branch
	expanded  int
}

type branch struct{ isCase, ruledOut bool }

// Script reads shell code that starts on a line of its file.
func (r *Reader) Script(code string, line int) {
	if r.variables == nil {
		r.variables, r.settled = map[string]string{}, map[string]string{}
	}
	l := lexer{Reader: r, rest: strings.ReplaceAll(code, "\r\n", "\n"), line: line}
	for l.rest != "" {
		r.command(l.command())
	}
	r.branches = nil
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
		words = words[1:]
	}
	if len(words) == 0 {
		return
	}
	inCase := len(r.branches) > 0 && r.branches[len(r.branches)-1].isCase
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
		r.simple(words)
	}
}

func (r *Reader) enter(condition []Word) {
	if len(r.branches) == 0 {
		return
	}
	words := texts(condition)
	isNegated := slices.ContainsFunc(words, func(word string) bool { return word == "!" || word == "!=" || word == "-z" })
	r.branches[len(r.branches)-1].ruledOut = !isNegated && r.RulesOut(strings.Join(words, " "))
}

func (r *Reader) leave() {
	if len(r.branches) > 0 {
		r.branches = r.branches[:len(r.branches)-1]
	}
	if len(r.branches) > 0 {
		return
	}
	for name, value := range r.settled {
		r.variables[name] = value
	}
	r.settled = map[string]string{}
}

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

// set gives a variable its value. After the branches that set it, it keeps its default if it had one.
func (r *Reader) set(name, value string) {
	if len(r.branches) > 0 {
		earlier, inBranch := r.settled[name]
		if !inBranch {
			earlier = r.variables[name]
		}
		isVacant := earlier == "" || strings.Contains(earlier, Unknown) || r.RulesOut(earlier)
		if r.settled[name] = earlier; isVacant || inBranch && r.Prefers(value, earlier) {
			r.settled[name] = value
		}
	}
	r.variables[name] = value
}
