package pydeps

import (
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"

	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/tomlsafe"
)

// files reads and parses each of a project's files once, however many selections are tried on them.
type files struct {
	fsys      fs.FS
	texts     map[string][]byte
	documents map[string]*document
	markers   map[string]pypi.Marker // a lockfile repeats a few markers many times
	setups    map[string]setupFile

	target         manifest.Target // what a discovery chooses for
	asFirstRelease bool            // read only what release 0.1.0 did
}

func newFiles(fsys fs.FS) *files {
	return &files{
		fsys: fsys, texts: map[string][]byte{}, documents: map[string]*document{},
		markers: map[string]pypi.Marker{}, setups: map[string]setupFile{},
	}
}

// locate resolves a path that a file in dir names. It is false if that leaves the project.
func locate(dir, written string) (name string, inside bool) {
	written = strings.ReplaceAll(strings.TrimSpace(written), `\`, "/")
	name = path.Join(dir, written)
	hasDrive := len(written) > 2 && written[1:3] == ":/"
	isAbsolute := path.IsAbs(written) || hasDrive || strings.HasPrefix(written, "~/")
	return name, fs.ValidPath(name) && !isAbsolute
}

// text gives a file as UTF-8, and records that it was looked for.
func (r *reader) text(name string) (text []byte, found bool, err error) {
	// Setup files are looked for beside every pyproject.toml, so they have a count of their own.
	count := &r.opened.unconfined
	if r.confined {
		count = &r.opened.confined
	}
	if _, seen := r.visited[name]; !seen {
		*count++
	}
	if *count > maxFiles {
		return nil, false, problem.BadInput("reading %s would open more than %d dependency files", name, maxFiles).
			Hint("name a lockfile, or fewer files, in from under [python]")
	}
	if r.confined && leavesProject(r.fsys, name) {
		return nil, false, linkOutError(name)
	}
	text, found = r.texts[name]
	if !found {
		text, err = tomlsafe.ReadFile(r.fsys, name)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
			r.visited[name] = false
			return nil, false, nil
		}
		if _, explained := errors.AsType[*problem.Error](err); err != nil && !explained {
			err = problem.BadInput("cannot read %s: %w", name, err).
				Hint("check its permissions, and that it is not a link that leaves the project")
		}
		if err == nil {
			text, err = tomlsafe.Text(name, text)
		}
		if err != nil {
			return nil, false, err
		}
		r.texts[name] = text
	}
	r.visited[name] = true
	return text, true, nil
}

// source is like text, for a program such as setup.py. Programs have a lower size limit.
func (r *reader) source(name string) (source string, found bool, err error) {
	text, found, err := r.text(name)
	if len(text) > maxSourceBytes {
		return "", false, problem.BadInput("%s is larger than the limit of %d MiB for a program",
			name, maxSourceBytes>>20).
			Hint("name another file in from under [python], or name the frameworks under [frameworks]")
	}
	return string(text), found, err
}

// toml gives the root of a TOML file. For a missing file, it gives a value that does not exist.
func (r *reader) toml(name string) (value, error) {
	text, found, err := r.text(name)
	if err != nil || !found {
		return value{}, err
	}
	d, ok := r.documents[name]
	if !ok {
		if d, err = parseTOML(name, text); err != nil {
			return value{}, err
		}
		r.documents[name] = d
	}
	return value{d, d.Root}, nil
}

// enter puts a file on the include stack, until leave is called. at is the line that includes it.
func (r *reader) enter(name string, at problem.Position) error {
	if i := slices.Index(r.includeStack, name); i >= 0 {
		return problem.BadInput("%s: these files include each other: %s -> %s",
			at, strings.Join(r.includeStack[i:], " -> "), name).
			Hint("remove that include")
	}
	if len(r.includeStack) > maxIncludeDepth {
		return problem.BadInput("%s: includes nest more than %d deep", at, maxIncludeDepth).
			Hint("merge some of the files, or name a lockfile in from under [python]")
	}
	r.includeStack = append(r.includeStack, name)
	return nil
}

func (r *reader) leave() { r.includeStack = r.includeStack[:len(r.includeStack)-1] }
