package project

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/activate/internal/paths"
	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// GrantFile is where the permission for the project at root is kept.
func GrantFile(s Settings, root string) string {
	return filepath.Join(s.Home, "allowed", artifact.Sum([]byte(paths.Real(root))).String())
}

// Sources lists where the project's archives come from, other than NVIDIA's server.
func (p *Project) Sources() []string {
	sources := []string{p.Manifest.Index}
	for _, env := range p.Manifest.Envs {
		for _, a := range env.Archives {
			sources = append(sources, a.URL)
		}
	}
	// The variable is what the next lock will record, so that lock does not end the permission.
	if p.Settings.Index != "" {
		sources = append(sources, p.recorded(p.namedSource()))
	} else if lock, err := p.ReadLock(); err == nil && lock.IndexFromVariable {
		sources = append(sources, lock.Index)
	}
	for i, source := range sources {
		sources[i] = fetch.Redact(source)
	}
	slices.Sort(sources)
	return slices.DeleteFunc(slices.Compact(sources), func(source string) bool { return source == "" })
}

// terms is what a permission is given for. If any line changes, it lapses.
func (p *Project) terms() string {
	terms := grantLine("project", paths.Real(p.Root))
	for _, source := range p.Sources() {
		terms += grantLine("source", source)
	}
	for _, env := range p.Manifest.Envs {
		if env.Python.Venv != "" {
			terms += grantLine("venv", env.Python.Venv)
		}
	}
	return terms + "\n"
}

func grantLine(kind, value string) string { return kind + " " + strconv.Quote(value) + "\n" }

// Allow lets the project be activated by the hook and, if venv is not "", edit that Python environment.
// Environments that were allowed before under the same terms stay so.
func (p *Project) Allow(venv string) error {
	grant, ok := p.grant()
	if !ok {
		grant = p.terms()
	}
	if line := grantLine("may-edit", paths.Real(venv)); venv != "" && !strings.Contains(grant, "\n"+line) {
		grant += line
	}
	file := GrantFile(p.Settings, p.Root)
	if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(file, []byte(grant))
}

// Deny takes back what Allow gave. It works even where the manifest cannot be read.
func Deny(s Settings, root string) error {
	if err := os.Remove(GrantFile(s, root)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Allowed reports whether the project is allowed and, if venv is not "", may edit that Python environment.
func (p *Project) Allowed(venv string) bool {
	grant, ok := p.grant()
	return ok && (venv == "" || strings.Contains(grant, "\n"+grantLine("may-edit", paths.Real(venv))))
}

func (p *Project) grant() (string, bool) {
	data, err := os.ReadFile(GrantFile(p.Settings, p.Root))
	return string(data), err == nil && strings.HasPrefix(string(data), p.terms())
}

// checkOwner keeps a manifest that somebody left in /tmp from steering every command run below it.
// Root's files are trusted, as root could change anything else too.
func (p *Project) checkOwner() error {
	info, err := os.Lstat(p.path(manifest.Name))
	if err != nil || p.Root == p.Settings.Dir {
		return err
	}
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	if owner == 0 || owner == os.Geteuid() || p.Allowed("") {
		return nil
	}
	return problem.Refused("%s belongs to another user (uid %d)", p.path(manifest.Name), owner).
		Hint("read it and, if you trust it, run `gpuenv allow`; or start a project of your own here with `gpuenv init`")
}
