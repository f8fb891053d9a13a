package project

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"gpuenv/activate/internal/paths"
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
	if index := artifact.NewAddress(p.Manifest.Index); index.IsURL() {
		sources[0] = index.String()
	}
	sources = append(sources, artifact.NewAddress(p.Manifest.PyPI).String(),
		artifact.NewChannelAddress(p.Manifest.Conda).String())
	for _, env := range p.Manifest.Envs {
		for _, a := range env.Archives {
			sources = append(sources, a.Address.String())
		}
	}
	// The variable is what the next lock will record, so that lock does not end the permission.
	if p.Settings.Index != "" {
		sources = append(sources, p.recorded(p.namedSource()))
	} else if lock, err := p.ReadLock(); err == nil && lock.IndexFromVariable {
		sources = append(sources, lock.Index)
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

// Permissions selects among what `gpuenv allow` gives.
type Permissions struct {
	Hook bool // the prompt hook may activate the project, and its manifest may be another user's
	Edit bool // wheels may be redirected in a Python environment outside the project
	// Sources lets the user's logins go over plain http to the sources that the project names.
	// It also lets a lock ask the project's Python indexes.
	Sources bool
}

// Allow gives every permission. If venv is "", none is given to edit.
func (p *Project) Allow(venv string) error {
	return p.Permit(Permissions{Hook: true, Edit: true, Sources: true}, venv)
}

// Permit adds to what was allowed before under the same terms.
// Edit is for the Python environment venv, unless that is "".
func (p *Project) Permit(more Permissions, venv string) error {
	g := p.grant()
	g.hook, g.sources = g.hook || more.Hook, g.sources || more.Sources
	if more.Edit && venv != "" && !g.mayEdit(venv) {
		g.edits += editLine(venv)
	}
	if more.Sources {
		g.indexes = ""
		for _, index := range p.PythonIndexes() {
			g.indexes += askLine(index)
		}
	}
	return g.write(GrantFile(p.Settings, p.Root))
}

// Deny takes back all that was allowed. It works even where the manifest cannot be read.
func Deny(s Settings, root string) error { return grant{}.write(GrantFile(s, root)) }

// Revoke is Deny for some permissions. Edit is taken back for every Python environment.
func Revoke(s Settings, root string, fewer Permissions) error {
	if fewer.Hook && fewer.Edit && fewer.Sources {
		return Deny(s, root) // even a grant that cannot be read
	}
	g, err := readGrant(GrantFile(s, root))
	if err != nil {
		return err
	}
	g.hook, g.sources = g.hook && !fewer.Hook, g.sources && !fewer.Sources
	if fewer.Edit {
		g.edits = ""
	}
	return g.write(GrantFile(s, root))
}

// Allowed reports whether the project has the Hook permission or, if venv is not "", may edit that Python environment.
func (p *Project) Allowed(venv string) bool {
	if venv == "" {
		return p.grant().hook
	}
	return p.grant().mayEdit(venv)
}

// trustIfAllowed trusts an address that the project's files name, if it is among the sources that the user has allowed.
func (p *Project) trustIfAllowed(address artifact.Address) artifact.Address {
	isThis := func(source string) bool { return location(source) == location(address.String()) }
	needsPermission := address.IsURL() && !address.IsTrusted()
	if needsPermission && p.grant().sources && slices.ContainsFunc(p.Sources(), isThis) {
		return address.Trusted()
	}
	return address
}

// grant is what holds under the project's present terms.
func (p *Project) grant() grant {
	g, _ := readGrant(GrantFile(p.Settings, p.Root)) // one that cannot be read allows nothing
	if terms := p.terms(); g.terms != terms {
		return grant{terms: terms}
	}
	return g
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
		Hint("read it and, if you trust it, run `gpuenv allow --hook`; " +
			"or start a project of your own here with `gpuenv init`")
}
