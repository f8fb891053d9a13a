// Package environ describes an activation as changes to environment variables, and takes them back.
//
// An activated environment carries its own record in GPUENV_UNDO: each change,
// with the value that the variable had before. Undoing restores a variable
// exactly if nothing else has touched it, and otherwise removes only gpuenv's part.
package environ

import (
	"maps"
	"slices"
	"strings"
)

// Env is a process's environment.
type Env map[string]string

// Parse reads NAME=value pairs. Of two with one name the first counts, as for getenv.
func Parse(pairs []string) Env {
	env := make(Env, len(pairs))
	for _, pair := range slices.Backward(pairs) {
		if name, value, ok := strings.Cut(pair, "="); ok {
			env[name] = value
		}
	}
	return env
}

// Pairs lists the environment as NAME=value, sorted.
func (e Env) Pairs() []string {
	pairs := make([]string, 0, len(e))
	for name, value := range e {
		pairs = append(pairs, name+"="+value)
	}
	slices.Sort(pairs)
	return pairs
}

// Op is what a change does to its variable.
type Op string

const (
	Set     Op = "set"
	Unset   Op = "unset"
	Prepend Op = "prepend" // Value holds folders, which go first in a colon-separated list
	Option  Op = "option"  // Value is added to a list of command-line options; --name=x replaces an earlier --name
)

// Change is what an activation does to one variable.
type Change struct {
	Name  string
	Op    Op
	Value string
}

// With returns the environment with the changes applied, in place of any earlier activation.
func (e Env) With(changes []Change) Env {
	env := e.Undone()
	var record []step
	for _, change := range changes {
		done := step{change, env.get(change.Name)}
		record = append(record, done)
		env.put(change.Name, done.after())
	}
	if len(record) > 0 {
		env[recordName] = encode(record)
	}
	return env
}

// Undone returns the environment without its activation, if it has one.
func (e Env) Undone() Env {
	env := Env{}
	maps.Copy(env, e)
	delete(env, recordName)
	for _, done := range slices.Backward(decode(e[recordName])) {
		env.put(done.Name, done.revert(env.get(done.Name)))
	}
	return env
}

// Changes returns the activation that the environment has, or nil.
func (e Env) Changes() []Change {
	var changes []Change
	for _, done := range decode(e[recordName]) {
		changes = append(changes, done.Change)
	}
	return changes
}

// Touched lists, sorted, the variables that a shell must set or unset to get from e to next.
func (e Env) Touched(next Env) []string {
	var names []string
	for _, change := range slices.Concat(e.Changes(), next.Changes()) {
		names = append(names, change.Name)
	}
	for _, former := range decode(e[SeenVariable]) {
		if e.get(former.Name) != next.get(former.Name) {
			names = append(names, former.Name)
		}
	}
	if e[recordName]+next[recordName] != "" {
		names = append(names, recordName)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// value tells an empty variable from a missing one.
type value struct {
	text  string
	isSet bool
}

func (e Env) get(name string) value {
	text, isSet := e[name]
	return value{text, isSet}
}

func (e Env) put(name string, v value) {
	if v.isSet {
		e[name] = v.text
	} else {
		delete(e, name)
	}
}
