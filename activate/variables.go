package activate

import (
	_ "embed"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"gpuenv/activate/environ"
	"gpuenv/activate/isolate"
	"gpuenv/activate/view"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/table"
)

const (
	projectVariable = "GPUENV_PROJECT"
	envVariable     = "GPUENV_ENV"
	onceVariable    = "GPUENV_ONCE" // marks an activation that has other libraries than the project's lock
)

//go:embed data/variables.tsv
var variableTable string

// activation gives the variables and warnings of a plan that has a layout, with its view and layers in the folders f.
func (p plan) activation(f folders) Activation {
	changes := slices.Concat(
		p.buildChanges(f),
		copiedChanges(f.copied),
		viewChanges(p.stack, p.layout, f.view, f.host, p.machine.driver != "" || p.compat.inUse()),
		p.compilerChanges,
		p.pythonChanges(),
		[]environ.Change{set(projectVariable, p.root), set(envVariable, p.stack.Env), set("GPUENV_PROMPT", p.prompt())},
	)
	if p.options.once {
		changes = append(changes, set(onceVariable, "1"))
	}
	if !p.caller.hasPath { // an unset PATH, as under env -i, means the system's folders, which must stay reachable
		changes = append(changes, prepend("PATH", systemPath()...))
	}
	a := Activation{View: f.view, Changes: merged(changes), Warnings: slices.Clone(p.messages.recurring)}
	if warning, isCertain := pendingWheelWarning(p.observation); isCertain {
		a.Warnings = append(a.Warnings, warning)
	} else {
		a.IfInstalled = warning
	}
	if p.compiles() && strings.ContainsAny(f.view, "\"`\\") {
		const warning = "nvcc cannot run from a path with a \", ` or \\ in it; set GPUENV_HOME to another folder"
		a.Warnings = append(a.Warnings, warning)
	}
	if f.host != "" {
		a.Layers = []string{f.host}
	}
	a.Layers = append(a.Layers, p.lockedGCC.runtimeFolders(p.lockedGCC.folder)...)
	if p.isolates() && p.caller.jailedView != f.view {
		covers := p.python.wheels.Covers(f.view, p.layout)
		a.Jail = &isolate.Jail{View: f.view, Layers: a.Layers, Driver: p.machine.driver, Wheels: covers}
	}
	return a
}

// ViewChanges are the variables for a view at dir on any machine, as in an image: none names the host or the project.
func ViewChanges(stack *lockfile.Stack, layout *view.Layout, dir string) []environ.Change {
	return viewChanges(stack, layout, dir, "", false)
}

// viewChanges are the variables that lead to the view and to the host's layer, which may be "".
func viewChanges(stack *lockfile.Stack, layout *view.Layout, dir, hostLayer string, hasDriver bool) []environ.Change {
	in := func(folder string) string { return filepath.Join(dir, folder) }
	changes := []environ.Change{
		set(ViewVariable, dir),
		prepend("PATH", in("bin")),
		prepend("LD_LIBRARY_PATH", in("lib"), hostLayer),
		// With stubs here CMake takes them for a system folder, and keeps them out of the RPATH.
		prepend("LIBRARY_PATH", in("lib64"), hostLayer, in("lib64/stubs")),
		prepend("PKG_CONFIG_PATH", in("lib/pkgconfig")),
	}
	_, hasCompiler := stack.Compiler()
	facts := map[string]bool{"nvcc": hasCompiler, "jit": layout.JITRoot != "", "driver": hasDriver}
	holds := func(condition string) bool {
		if fact, ok := facts[condition]; ok {
			return fact
		}
		return slices.ContainsFunc(stack.Frameworks, func(f lockfile.Framework) bool {
			return strings.HasPrefix(f.Name, condition)
		})
	}
	jit := in(layout.JITRoot)
	fill := strings.NewReplacer("{view}", dir, "{jit}", jit, `{"jit"}`, quoted(jit), "{host}", hostLayer)
	for _, row := range table.Read(variableTable, func(row table.Row) table.Row { return row }) {
		if slices.ContainsFunc(row.Words("when"), holds) {
			value := fill.Replace(row.Text("value"))
			changes = append(changes, environ.Change{
				Name: row.Text("name"), Op: environ.Op(row.Text("op")), Value: value,
			})
		}
	}
	return changes
}

func systemPath() []string { return []string{"/usr/local/bin", "/usr/bin", "/bin"} }

func set(name, value string) environ.Change {
	return environ.Change{Name: name, Op: environ.Set, Value: value}
}

func prepend(name string, folders ...string) environ.Change {
	folders = slices.DeleteFunc(folders, func(folder string) bool { return folder == "" })
	return environ.Change{Name: name, Op: environ.Prepend, Value: strings.Join(folders, ":")}
}

// merged joins all the prepends to one variable into one change, with the folders in the order given.
func merged(changes []environ.Change) []environ.Change {
	var all []environ.Change
	for _, change := range changes {
		i := slices.IndexFunc(all, func(c environ.Change) bool { return c.Name == change.Name })
		if i >= 0 && change.Op == environ.Prepend {
			all[i].Value += ":" + change.Value
		} else {
			all = append(all, change)
		}
	}
	return all
}

func isPlain(r rune) bool {
	return unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("/._-+@=", r)
}

// quoted makes text one word for XLA, nvcc and the linker's response files.
func quoted(text string) string {
	if strings.TrimFunc(text, isPlain) == "" {
		return text
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(text) + `"`
}

// prompt is the mark for a shell's prompt. Shells expand prompts, so a folder's name is made harmless.
func (p plan) prompt() string {
	mark := "gpuenv:" + strings.Map(func(r rune) rune {
		if isPlain(r) {
			return r
		}
		return '_'
	}, filepath.Base(p.root))
	if p.stack.Env != manifest.DefaultEnv {
		mark += ":" + p.stack.Env
	}
	return mark
}

// copiedChanges put the Python environment's copies before the view, so that each library has one inode in a process.
func copiedChanges(folders []string) []environ.Change {
	if len(folders) == 0 {
		return nil
	}
	return []environ.Change{prepend("LD_LIBRARY_PATH", slices.Clone(folders)...)}
}
