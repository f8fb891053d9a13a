package lockfile

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/version"
)

// formatVersion is the newest that this gpuenv reads.
const formatVersion = 2

// Encode gives the lock's text. It uses no TOML encoder, so that every list has one item a line,
// which merges and reviews well.
func (l *Lock) Encode() []byte {
	var w writer
	w.WriteString("# Written by `gpuenv lock`. Commit this file; do not edit it.\n")
	if slices.ContainsFunc(l.Stacks, Stack.needsFormat2) || slices.ContainsFunc(l.Stacks, Stack.dependsOnPerHost) {
		w.number("version", 2)
	} else {
		w.number("version", 1)
	}
	w.text("index", artifact.NewAddress(l.Index).String())
	w.flag("index_from_variable", l.IndexFromVariable)
	for _, s := range l.Stacks {
		w.stack(s)
	}
	return w.Bytes()
}

type writer struct{ bytes.Buffer }

func (w *writer) stack(s Stack) {
	w.WriteString("\n[[stack]]\n")
	w.text("env", s.Env)
	w.text("platform", string(s.Platform))
	w.version("min_driver", s.MinDriver)
	w.version("full_driver", s.FullDriver)
	w.number("min_sm", int64(s.MinSM))
	w.number("max_sm", int64(s.MaxSM))
	w.list("demands", s.Demands)
	w.list("read", s.Read)
	w.list("warnings", s.Warnings)
	w.answer(s.Answer)
	for _, f := range s.Frameworks {
		w.framework(f)
	}
	for _, c := range s.Components {
		w.component(c)
	}
	w.gcc(s.GCC)
	w.compat(s.Compat)
}

func (w *writer) framework(f Framework) {
	w.WriteString("\n[[stack.framework]]\n")
	w.text("name", f.Name)
	w.text("version", f.Version)
	w.text("variant", f.Variant)
	w.number("cuda", int64(f.CUDA))
	w.flag("chosen", f.Chosen)
	w.list("install", f.Install)
	w.flag("adopted", f.Adopted)
	w.version("built_with", f.BuiltWith)
	if len(f.SM) > 0 {
		fmt.Fprintf(w, "sm = %s\n", strings.ReplaceAll(fmt.Sprintf("%d", f.SM), " ", ", "))
	}
	w.number("ptx", int64(f.PTX))
	var needs []string
	for _, need := range f.Needs {
		needs = append(needs, need.String())
	}
	w.list("needs", needs)
}

func (w *writer) component(c Component) {
	w.WriteString("\n[[stack.component]]\n")
	w.text("name", c.Name)
	w.version("version", c.Version)
	w.number("cuda", int64(c.CUDA))
	w.version("toolkit", c.Toolkit)
	w.text("provider", string(c.Provider))
	if c.Provider == FromArchive {
		w.text("url", manifest.PublicURL(c.URL))
		w.text("path", c.Archive.Path)
		w.text("sha256", c.Archive.Digest.String())
		w.number("size", int64(c.Archive.Size))
	}
	w.packages(c.Packages)
	w.flag("static", c.Static)
	w.flag("jit_only", c.JITOnly)
	w.flag("unversioned", c.Unversioned)
	w.flag("adopted", c.Adopted)
	var left []string
	for _, v := range c.Left {
		left = append(left, v.String())
	}
	w.list("left", left)
	w.flag("provisional", c.Provisional)
	w.list("needed_by", c.NeededBy)
	w.list("overrides", c.Overrides)
}

func (w *writer) text(key, value string) {
	if value != "" {
		fmt.Fprintf(w, "%s = %s\n", key, quote(value))
	}
}

func (w *writer) version(key string, value version.Version) { w.text(key, value.String()) }

func (w *writer) number(key string, value int64) {
	if value != 0 {
		fmt.Fprintf(w, "%s = %d\n", key, value)
	}
}

func (w *writer) flag(key string, value bool) {
	if value {
		fmt.Fprintf(w, "%s = true\n", key)
	}
}

func (w *writer) list(key string, values []string) {
	switch len(values) {
	case 0:
	case 1:
		fmt.Fprintf(w, "%s = [%s]\n", key, quote(values[0]))
	default:
		fmt.Fprintf(w, "%s = [\n", key)
		for _, value := range values {
			fmt.Fprintf(w, "    %s,\n", quote(value))
		}
		w.WriteString("]\n")
	}
}

// quote writes a TOML basic string; strconv.Quote has escapes that TOML lacks.
func quote(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			quoted.WriteString(`\` + string(r))
		case unicode.IsControl(r):
			fmt.Fprintf(&quoted, `\u%04X`, r)
		default:
			quoted.WriteRune(r)
		}
	}
	return `"` + quoted.String() + `"`
}
