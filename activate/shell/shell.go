// Package shell speaks to bash, zsh and fish: it prints variables, starts them, and hooks their prompts.
package shell

import (
	"embed"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/environ"
	"gpuenv/activate/internal/sh"
	"gpuenv/resolver/problem"
)

// Shell is a shell's name.
type Shell string

const (
	Bash Shell = "bash"
	Zsh  Shell = "zsh"
	Fish Shell = "fish"
)

// Parse finds the shell with a name, or with a program's path.
func Parse(name string) (Shell, error) {
	s := Shell(strings.ToLower(filepath.Base(name)))
	if !slices.Contains([]Shell{Bash, Zsh, Fish}, s) {
		return "", problem.BadInput("%q is not a shell that gpuenv knows", name).Hint("use bash, zsh or fish")
	}
	return s, nil
}

// Script is the commands that take a shell from one environment to another. Bash's suit any POSIX shell.
func (s Shell) Script(from, to environ.Env) string {
	var script strings.Builder
	for _, name := range from.Touched(to) {
		value, isSet := to[name]
		_, wasSet := from[name]
		switch {
		case isSet && s == Fish:
			script.WriteString("set -gx " + name + " " + s.quote(value) + ";\n")
		case isSet:
			script.WriteString("export " + name + "=" + s.quote(value) + ";\n")
		case s != Fish:
			script.WriteString("unset " + name + ";\n")
		case wasSet: // fish fails on erasing what is not there
			script.WriteString("set -e -g " + name + ";\n")
		}
	}
	if seen := to[environ.SeenVariable]; seen != from[environ.SeenVariable] {
		if s == Fish {
			script.WriteString("set -gu _gpuenv_seen " + s.quote(seen) + ";\n")
		} else {
			script.WriteString("_gpuenv_seen=" + s.quote(seen) + ";\n")
		}
	}
	return script.String()
}

func (s Shell) quote(text string) string {
	if s == Fish {
		return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text) + "'"
	}
	return sh.Quote(text)
}

// Hook is the code for an rc file that activates a project on entering it. gpuenv is this program's path.
func (s Shell) Hook(gpuenv string) string { return s.scripts(gpuenv, "hook", "mark") }

//go:embed scripts
var scriptFiles embed.FS

// scripts joins embedded scripts, and fills in gpuenv's path.
func (s Shell) scripts(gpuenv string, names ...string) string {
	var all []byte
	for _, name := range names {
		text, err := scriptFiles.ReadFile("scripts/" + name + "." + string(s))
		if err != nil {
			panic(err)
		}
		all = append(all, text...)
	}
	return strings.ReplaceAll(string(all), "@GPUENV@", s.quote(gpuenv))
}
