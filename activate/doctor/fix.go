package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/sh"
	"gpuenv/activate/loader"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
)

// lockFix gives the commands that add specs to this project, or to a new one, and enter it.
func (e *exam) lockFix(sentence string, specs ...string) string {
	commands := []string{"gpuenv shell"}
	if len(specs) > 0 {
		words := make([]string, len(specs))
		for i, spec := range specs {
			words[i] = sh.Word(spec)
		}
		commands = slices.Insert(commands, 0, "gpuenv add "+strings.Join(words, " "))
	} else if e.project == nil {
		commands = slices.Insert(commands, 0, "gpuenv lock")
	}
	return advice(sentence, strings.Join(commands, " && "))
}

// source is the arguments with which `gpuenv add` learns a subject's needs.
func (e *exam) source(s *subject) []string {
	switch {
	case s.dist.Name != "" && s.framework() != "opencv" && s.role == framework:
		return []string{"--from", e.shorten(e.python.Prefix)}
	case s.role == ambient || s.place() == "":
		return nil
	}
	return []string{"--from", e.shorten(s.place())}
}

func (e *exam) launcherFix() string {
	if fix := e.attachFix(); fix != "" {
		return fix
	}
	if e.project != nil {
		return advice("have the launcher start it through gpuenv; in Jupyter, put these words first in argv of the kernel's kernel.json",
			"gpuenv run --project "+sh.Word(e.project.root)+" --")
	}
	return advice("have the launcher (JupyterHub's env_keep, a unit file, a job script) pass the variable on; for a Jupyter kernel",
		`python -m ipykernel install --user --name gpu --env LD_LIBRARY_PATH "$LD_LIBRARY_PATH"`)
}

// dropFix takes the entry that exposed a candidate off the search path, and keeps the others. It is "" for other rules.
func (e *exam) dropFix(o *loader.Object) string {
	switch {
	case o.Found == nil:
		return ""
	case o.Found.How == loader.Preloaded:
		return advice("stop preloading it", "unset LD_PRELOAD")
	case o.Found.Decider.Rule != loader.LibraryPath:
		return ""
	}
	entry := o.Found.Decider.Entry
	kept := slices.DeleteFunc(appendOnce(nil, searchFolders(e.env.Undone())...), func(dir string) bool { return filepath.Clean(dir) == filepath.Clean(entry) })
	command := "export LD_LIBRARY_PATH=" + sh.Word(strings.Join(kept, ":"))
	if len(kept) == 0 {
		command = "unset LD_LIBRARY_PATH"
	}
	if e.project != nil && !slices.Contains(searchFolders(e.env.Undone()), entry) {
		return "" // it is the view
	}
	return advice("take "+cmp.Or(entry, "the empty entry")+" off the search path", command)
}

// rebuildFix names the nearest build of a framework that passes a test.
func (e *exam) rebuildFix(s *subject, fits func(frameworks.Build) bool) (string, bool) {
	if s.build.Package == "" {
		return "", false
	}
	for _, b := range frameworks.Alternatives(s.build) {
		if commands := b.Install(); fits(b) && e.runsHere(b) && len(commands) > 0 {
			return advice("install "+b.String(), commands[0]), true
		}
	}
	return "", false
}

func (e *exam) runsHere(b frameworks.Build) bool {
	if !e.driver.IsZero() && e.driver.Major() < nvidia.DriverFloor(b.CUDA).Major() {
		return false
	}
	return !slices.ContainsFunc(e.machine.Architectures(), func(gpu nvidia.SM) bool {
		first, last := gpu.Toolkits()
		inToolkit := !b.CUDA.Less(first) && (last.IsZero() || !last.Less(b.CUDA.Prefix(2)))
		return !inToolkit && len(b.SM) == 0 || gpu < b.MinSM || len(b.SM) > 0 && !hasCode(b.SM, gpu)
	})
}

func hasCode(built []nvidia.SM, gpu nvidia.SM) bool {
	return slices.ContainsFunc(built, func(sm nvidia.SM) bool { return sm.RunsOn(gpu) })
}

func (e *exam) twoMajorsFix(a absence) string {
	component, _ := componentOf(a.name)
	both := e.lockFix("lock both majors, which can load side by side", e.source(a.subject)...)
	one, ok := e.rebuildFix(a.subject, func(b frameworks.Build) bool {
		return slices.ContainsFunc(b.Needs, func(n frameworks.Need) bool {
			return n.Component == component.Name && n.Range.Contains(e.releaseOf(a.file)) && !n.Range.IsAny()
		})
	})
	if !ok {
		return both
	}
	sentence, command, _ := strings.Cut(one, ":\n")
	return advice(fmt.Sprintf("%s, which takes %s %d; or keep it, as `gpuenv lock` holds both majors", sentence, component.Title, suffixOf(a.file).Major()), command)
}
