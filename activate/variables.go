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
)

//go:embed data/variables.tsv
var variableTable string

// compose works out the activation of a view that is laid out.
func (j *job) compose() error {
	hostLayer, driver, err := j.hostLayer()
	if err != nil {
		return err
	}
	building, err := j.buildChanges()
	if err != nil {
		return err
	}
	if hostLayer != "" {
		j.Layers = []string{hostLayer}
	}
	j.Changes = merged(slices.Concat(building, viewChanges(j.Stack, j.Layout, j.View, hostLayer, driver != ""), j.pythonChanges(), []environ.Change{
		set(projectVariable, j.project.Root), set(envVariable, j.Stack.Env), set("GPUENV_PROMPT", j.prompt()),
	}))
	if j.base["PATH"] == "" { // which means the system's folders, as under env -i
		j.Changes = merged(append(j.Changes, prepend("PATH", "/usr/local/bin", "/usr/bin", "/bin")))
	}
	if j.isolates() && j.base[isolate.Variable] != j.View {
		j.Jail = &isolate.Jail{View: j.View, Layers: j.Layers, Driver: driver, Wheels: j.Wheels.Covers(j.View, j.Layout)}
	}
	return nil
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
		return slices.ContainsFunc(stack.Frameworks, func(f lockfile.Framework) bool { return strings.HasPrefix(f.Name, condition) })
	}
	jit := in(layout.JITRoot)
	fill := strings.NewReplacer("{view}", dir, "{jit}", jit, `{"jit"}`, quoted(jit), "{host}", hostLayer)
	for _, row := range table.Read(variableTable, func(row table.Row) table.Row { return row }) {
		if slices.ContainsFunc(row.Words("when"), holds) {
			changes = append(changes, environ.Change{Name: row.Text("name"), Op: environ.Op(row.Text("op")), Value: fill.Replace(row.Text("value"))})
		}
	}
	return changes
}

func set(name, value string) environ.Change {
	return environ.Change{Name: name, Op: environ.Set, Value: value}
}

func prepend(name string, folders ...string) environ.Change {
	folders = slices.DeleteFunc(folders, func(folder string) bool { return folder == "" })
	return environ.Change{Name: name, Op: environ.Prepend, Value: strings.Join(folders, ":")}
}

// merged leaves one change for each list, with the folders in the order given.
func merged(changes []environ.Change) []environ.Change {
	var all []environ.Change
	for _, change := range changes {
		if i := slices.IndexFunc(all, func(c environ.Change) bool { return c.Name == change.Name }); i >= 0 && change.Op == environ.Prepend {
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
func (j *job) prompt() string {
	mark := "gpuenv:" + strings.Map(func(r rune) rune {
		if isPlain(r) {
			return r
		}
		return '_'
	}, filepath.Base(j.project.Root))
	if j.Stack.Env != manifest.DefaultEnv {
		mark += ":" + j.Stack.Env
	}
	return mark
}
