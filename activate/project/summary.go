package project

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/report"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
)

// report says what a lock changed, and repeats its notes and warnings.
func (c lockChange) report(r *report.Reporter, changed bool) {
	for _, note := range unique(c.notes) {
		r.Info("note: %s", note)
	}
	if len(c.before.Stacks) > 0 && c.before.Index != c.after.Index {
		r.Warn("the lock's archives now come from %s, and no longer from %s",
			describeIndex(c.after), describeIndex(c.before))
	}
	if !changed {
		r.Info("%s is up to date", lockfile.Name)
	}
	verb := "Locked"
	if c.isDry {
		verb = "Would lock"
	}
	isVerbose := r != nil && r.Level >= report.Verbose
	var warnings, open, install []string
	for _, stack := range c.after.Stacks {
		old, ok := c.before.Stack(stack.Env, stack.Platform)
		if !ok {
			old = &lockfile.Stack{}
		}
		if changed {
			r.Info("%s %s", verb, headline(stack, len(c.after.Stacks) > 1))
			shown, more := stack, 0
			if len(old.Components) == 0 && !isVerbose {
				shown.Components, more = mainComponents(stack.Components)
			}
			for _, line := range stackChanges(*old, shown, c.packager) {
				r.Info(" %s", line)
			}
			if more > 0 {
				r.Info(" + %d more libraries, which -v and `gpuenv list` show", more)
			}
		}
		for _, f := range stack.Frameworks {
			isGpuenvsChoice := f.Chosen && !f.Adopted
			if isGpuenvsChoice && len(f.Install) > 0 && !c.installs {
				open, install = append(open, f.Name), append(install, shownCommands(f.Install, isVerbose)...)
			}
		}
		warnings = append(warnings, stack.Warnings...)
	}
	if len(open) > 0 {
		r.Info("The project leaves %s open. To install what is locked, run `gpuenv install`, or by hand:",
			strings.Join(unique(open), " and "))
	}
	for _, command := range unique(install) {
		r.Info("  %s", command)
	}
	for _, warning := range unique(slices.Concat(warnings, c.cautions)) {
		r.Warn("%s", report.Line(warning))
	}
}

// shownCommands leaves out a command of uv's that is only pip's again.
func shownCommands(commands []string, isVerbose bool) []string {
	return slices.DeleteFunc(slices.Clone(commands), func(command string) bool {
		asPip, isUV := strings.CutPrefix(command, "uv ")
		return isUV && !isVerbose && slices.Contains(commands, asPip)
	})
}

// reportOnce says in one line how a stack for one activation differs from the lock's,
// and gives the warnings that the lock has not.
func (c lockChange) reportOnce(s Settings) {
	stack, ok := c.after.Stack(s.Env, host.Platform())
	if !ok {
		return
	}
	old, ok := c.before.Stack(s.Env, host.Platform())
	if !ok {
		old = &lockfile.Stack{}
	}
	if changes := componentChanges(*old, *stack, c.packager); len(changes) > 0 {
		s.Report.Info("For this once: %s", strings.Join(changes, "; "))
	}
	for _, warning := range stack.Warnings {
		if !slices.Contains(old.Warnings, warning) {
			s.Report.Warn("%s", report.Line(warning))
		}
	}
}

// mainComponents keeps a first lock's output short. It gives the libraries that people look for, and counts the others.
func mainComponents(all []lockfile.Component) (main []lockfile.Component, others int) {
	const most = 5
	if len(all) <= most {
		return all, 0
	}
	named := 0
	for _, c := range all {
		isNamed := slices.Contains(c.NeededBy, manifest.Name) && named < most-2
		if isNamed {
			named++
		}
		isCompiler := c.Name == "nvcc" && !c.JITOnly
		isWellKnown := isCompiler || c.Name == "cudart" || c.Name == "cudnn"
		if isNamed || isWellKnown || len(c.Overrides) > 0 {
			main = append(main, c)
		}
	}
	if len(all)-len(main) < 2 {
		return all, 0
	}
	return main, len(all) - len(main)
}

func unique(texts []string) []string {
	var once []string
	for _, text := range texts {
		if !slices.Contains(once, text) {
			once = append(once, text)
		}
	}
	return once
}

func describeIndex(lock *lockfile.Lock) string {
	if lock.Index == lockfile.LocalIndex {
		return "a folder outside the project"
	}
	return cmp.Or(lock.Index, "NVIDIA's server")
}

func headline(s lockfile.Stack, several bool) string {
	where := string(s.Platform)
	if several || s.Env != manifest.DefaultEnv {
		where = s.Env + " on " + where
	}
	if len(s.Components) == 0 && len(s.Frameworks) == 0 && s.GCC == nil {
		files := strings.Join(append(slices.Clone(s.Read), manifest.Name), " or ")
		return "nothing for " + where + ": no GPU framework or library is named in " + files +
			". `gpuenv add` names one"
	}
	count := fmt.Sprintf("%d libraries", len(s.Components))
	if len(s.Components) == 1 {
		count = "1 library"
	}
	if machines := s.Machines(); machines != "" {
		where += " (" + machines + ")"
	}
	return count + " for " + where
}

// stackChanges lists the frameworks and components that differ. packager installed what was adopted; "" is a wheel.
func stackChanges(old, now lockfile.Stack, packager string) []string {
	remark := func(f lockfile.Framework) string {
		if f.Adopted {
			return ", as installed"
		}
		return ""
	}
	frameworks := changes(old.Frameworks, now.Frameworks, func(f lockfile.Framework) string { return f.Name },
		lockfile.Framework.String, remark)
	return slices.Concat(frameworks, componentChanges(old, now, packager), perHostChanges(old, now))
}

func componentChanges(old, now lockfile.Stack, packager string) []string {
	several := slices.ContainsFunc(slices.Concat(old.Components, now.Components), func(c lockfile.Component) bool {
		return c.CUDA != 0 && c.CUDA != now.Toolkit()
	})
	_, didCompile := old.Compiler()
	_, compiles := now.Compiler()
	const jitRemark = " (" + lockfile.JITParts + ")"
	describe := func(c lockfile.Component) string {
		text := c.String()
		if several && c.CUDA != 0 {
			text += fmt.Sprintf(" (CUDA %s)", c.CUDA)
		}
		if c.JITOnly && didCompile != compiles { // that is a change, even at the same version
			text += jitRemark
		}
		return text
	}
	origin := func(c lockfile.Component) string {
		switch {
		case len(c.Overrides) > 0:
			return ", overriding: " + strings.Join(c.Overrides, "; ")
		case c.Provider == lockfile.FromWheel && c.Adopted && packager != "":
			return ", from " + packager
		case c.Provider == lockfile.FromWheel:
			return ", from its wheel"
		}
		return ""
	}
	remark := func(c lockfile.Component) string {
		if c.JITOnly && didCompile == compiles {
			return jitRemark + origin(c)
		}
		return origin(c)
	}
	return changes(old.Components, now.Components, func(c lockfile.Component) string { return c.Name }, describe,
		remark)
}

// changes lists what was added (+), replaced (~) and removed (-).
func changes[T any](old, now []T, name, describe, remark func(T) string) []string {
	without := func(items, others []T) []T {
		return slices.DeleteFunc(slices.Clone(items), func(item T) bool {
			return slices.ContainsFunc(others, func(other T) bool { return describe(other) == describe(item) })
		})
	}
	gone := without(old, now)
	var lines []string
	for _, item := range without(now, old) {
		if i := slices.IndexFunc(gone, func(other T) bool { return name(other) == name(item) }); i >= 0 {
			lines = append(lines, "~ "+describe(gone[i])+" ->"+strings.TrimPrefix(describe(item), name(item))+
				remark(item))
			gone = slices.Delete(gone, i, i+1)
		} else {
			lines = append(lines, "+ "+describe(item)+remark(item))
		}
	}
	for _, item := range gone {
		lines = append(lines, "- "+describe(item))
	}
	return lines
}
