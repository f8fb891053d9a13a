package export

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"gpuenv/activate"
	"gpuenv/activate/environ"
	"gpuenv/activate/internal/sh"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// changes syncs, and returns the activation's variables, except the one that only gpuenv's own shells read.
func (r request) changes(ctx context.Context) ([]environ.Change, error) {
	result, err := activate.Prepare(ctx, r.Project, activate.Options{Purpose: activate.ToPrint, Locked: r.Locked})
	if err != nil {
		return nil, err
	}
	for _, warning := range result.Warnings {
		r.Settings.Report.Warn("%s", warning)
	}
	isPrompt := func(c environ.Change) bool { return c.Name == "GPUENV_PROMPT" }
	return slices.DeleteFunc(slices.Clone(result.Changes), isPrompt), nil
}

func staleNote(format string) string {
	return fmt.Sprintf("Made by `%s %s` for one lock on one machine. Export it again when the lock changes.\n",
		signature, format)
}

// dotenv writes each variable's whole value, as systemd and VS Code's debuggers cannot extend a variable.
func dotenv(ctx context.Context, r request) ([]byte, error) {
	changes, err := r.changes(ctx)
	if err != nil {
		return nil, err
	}
	env := environ.Parse(os.Environ()).With(changes)
	var lines []string
	for _, change := range changes {
		value, isSet := env[change.Name]
		switch {
		case !isSet:
			continue
		case strings.ContainsFunc(value, unicode.IsControl), strings.Contains(value, "${"):
			return nil, problem.BadInput("%s holds a control character or ${, which a .env file cannot carry",
				change.Name).
				Hint("take that entry out of the variable, and export again")
		case strings.ContainsAny(value, `'\`):
			value = `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(value) + `"`
		case !sh.IsPlain(value):
			value = "'" + value + "'"
		}
		lines = append(lines, change.Name+"="+value+"\n")
	}
	slices.Sort(lines)
	return []byte("# " + staleNote("dotenv") + strings.Join(slices.Compact(lines), "")), nil
}

func modulefile(ctx context.Context, r request) ([]byte, error) {
	changes, err := r.changes(ctx)
	if err != nil {
		return nil, err
	}
	_, stack, err := r.stack(ctx)
	if err != nil {
		return nil, err
	}
	var components []string
	for _, c := range stack.Components {
		components = append(components, c.String())
	}
	text := fmt.Appendf(nil, "-- %swhatis(%s)\nfamily(\"gpuenv\")\n", staleNote("modulefile"),
		luaString("The GPU libraries of "+r.title()+": "+strings.Join(components, ", ")))
	// pushenv, unlike setenv, brings the earlier value back on unloading.
	for _, change := range changes {
		name, value := luaString(change.Name), luaString(change.Value)
		switch change.Op {
		case environ.Prepend:
			text = fmt.Appendf(text, "prepend_path(%s, %s)\n", name, value)
		case environ.Option:
			text = fmt.Appendf(text, "pushenv(%s, (os.getenv(%[1]s) and os.getenv(%[1]s) .. \" \" or \"\") .. %s)\n",
				name, value)
		case environ.Set:
			text = fmt.Appendf(text, "pushenv(%s, %s)\n", name, value)
		case environ.Unset:
			text = fmt.Appendf(text, "if os.getenv(%s) then unsetenv(%[1]s) end\n", name)
		}
	}
	return text, nil
}

func luaString(text string) string {
	quoted := []byte{'"'}
	for _, b := range []byte(text) {
		if b < ' ' || b == '"' || b == '\\' {
			quoted = fmt.Appendf(quoted, `\%03d`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}

// envrc asks gpuenv at each load, so it follows the lock.
// In the project's own folder it names no path, and can be committed.
func envrc(ctx context.Context, r request) ([]byte, error) {
	if _, _, err := r.stack(ctx); err != nil {
		return nil, err
	}
	gpuenv, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if found, err := exec.LookPath("gpuenv"); err == nil && sameFile(found, gpuenv) {
		gpuenv = "gpuenv"
	}
	command := append([]string{gpuenv, "env", "--shell", "bash"}, r.envArgs()...)
	watched := []string{"watch_file", manifest.Name, lockfile.Name}
	watched = append(watched, r.Env.Python.From...)
	isFile := r.Output != "" && r.Output != "-"
	if isFile && !sameFile(r.Output, r.Root) && !sameFile(filepath.Dir(r.Output), r.Root) {
		command = append(command, "-C", r.Root)
		for i, name := range watched[1:] {
			watched[i+1] = filepath.Join(r.Root, name)
		}
	}
	return fmt.Appendf(nil, "# Made by `%s direnv`.\n%s\nactivation=$(%s) && eval \"$activation\"\n",
		signature, sh.Words(watched), sh.Words(command)), nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
