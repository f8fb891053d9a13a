package wheels

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/atomicfile"
	"gpuenv/activate/view"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
)

// Prefix is the real path of the Python environment, or "" if there is none.
func (p *Plan) Prefix() string { return p.prefix }

// Edits reports whether Tidy or Apply may change the environment, and so need its lock.
func (p *Plan) Edits() bool {
	return p.MayEdit() && len(p.Mixes)+len(p.Restores)+len(p.Redirected) > 0
}

// Tidy undoes the redirects that a kill, pip or uv has left in part. Survey again after it.
func (p *Plan) Tidy() error {
	_, err := revertAll(p.prefix, p.request.Anchors, func(r *redirect) bool { return !r.isIntact(p.prefix) })
	return err
}

// Changed reports whether gpuenv has changed the environment at prefix and, if it lay outside its project, for which.
func Changed(prefix string) (changed bool, project string, err error) {
	if _, err := os.Lstat(filepath.Join(prefix, ownFolder)); err != nil {
		return false, "", nil
	}
	j, err := readJournal(prefix)
	if err != nil {
		return false, "", err
	}
	return true, j.Project, nil
}

// Restore undoes every redirect in the environment at prefix, a real path, and lists them.
func Restore(prefix, anchors string) ([]Copy, error) {
	return revertAll(prefix, anchors, func(*redirect) bool { return true })
}

func revertAll(prefix, anchors string, chosen func(*redirect) bool) (restored []Copy, err error) {
	return restored, edit(prefix, anchors, func(e *editor) error {
		if len(e.journal.Redirects) == 0 {
			return e.save() // a kill may have left the folder alone
		}
		for _, r := range slices.Clone(e.journal.Redirects) {
			if chosen(r) {
				if err := e.revert(r); err != nil {
					return err
				}
				restored = append(restored, r.copy(prefix))
			}
		}
		return nil
	})
}

// Anchor makes the links through which a view reaches the copies used in place.
func (p *Plan) Anchor() error {
	for _, use := range p.InPlace {
		for anchor, folder := range use.anchors {
			if err := atomicfile.Symlink(folder, anchor); err != nil {
				return err
			}
		}
	}
	return nil
}

// Apply carries the plan out, towards the view in folder. It calls keep with the links that it is about to make.
func (p *Plan) Apply(folder string, layout *view.Layout, keep func(links []string) error) error {
	return edit(p.prefix, p.request.Anchors, func(e *editor) error {
		for _, c := range p.Restores {
			if r := e.journal.find(p.prefix, c); r != nil {
				if err := e.revert(r); err != nil {
					return err
				}
			}
		}
		if !p.isOurs() {
			return nil
		}
		e.journal.Env, e.journal.Project = p.owner()
		for _, mix := range slices.Concat(p.Mixes, p.Redirected) {
			if err := p.redirect(e, mix, folder, layout, keep); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p *Plan) redirect(e *editor, mix Mix, folder string, layout *view.Layout, keep func(links []string) error) error {
	r := e.journal.find(p.prefix, mix.Copy)
	if r == nil {
		r = &redirect{
			Component: mix.component, Version: mix.release, CUDA: mix.cuda, Package: mix.owner,
			Folder: p.relative(mix.Folder), Info: p.relative(mix.info), Moved: mix.names, Whole: mix.whole,
		}
		e.journal.Redirects = append(e.journal.Redirects, r)
	}
	components := withNeeds(p.request.Stack, mix.Locked)
	links := librariesOf(layout, mix.Locked, r.Moved)
	var needs, paths []string
	for _, need := range components[1:] { // $ORIGIN is the link's folder, so they are looked for there
		needs = append(needs, librariesOf(layout, need, nil)...)
	}
	var tools map[string]string
	if mix.toolFolder() != "" {
		tools = toolsOf(layout, mix, r.Moved)
		links, needs = slices.Sorted(maps.Keys(tools)), nil
	}
	inTheWay := func(name string) bool {
		return e.exists(filepath.Join(r.Folder, name)) && !slices.Contains(r.Moved, name) && !r.owns(p.prefix, name)
	}
	links, needs = slices.DeleteFunc(links, inTheWay), slices.DeleteFunc(needs, func(name string) bool {
		return inTheWay(name) || p.hasOwnCopy(mix.Folder, name)
	})
	for _, name := range slices.Concat(links, needs) {
		paths = append(paths, filepath.Join(mix.Folder, name))
	}
	if err := keep(paths); err != nil {
		return err
	}
	to := fingerprint(components)
	if slices.Equal(r.Views, []string{folder}) && slices.Equal(r.To, to) && r.isLive(p.prefix) {
		return nil
	}
	r.Release, r.To = mix.Locked.Version.String(), to
	return e.point(r, folder, links, needs, tools)
}

// hasOwnCopy reports whether a library's component has a redirect of its own in folder, as in CUDA 13's shared one.
func (p *Plan) hasOwnCopy(folder, name string) bool {
	return slices.ContainsFunc(slices.Concat(p.Mixes, p.Redirected), func(m Mix) bool {
		return m.Folder == folder && competes(name, m.Locked.Sonames())
	})
}

// librariesOf lists the names that a component has in the view's lib: its sonames, its plugins, and those of also.
func librariesOf(layout *view.Layout, c lockfile.Component, also []string) []string {
	var names []string
	sonames := c.Sonames()
	if len(sonames) == 0 {
		return nil
	}
	suffix := nvidia.Soname(sonames[0]).Version()
	for _, share := range layout.Shares {
		for _, entry := range share.Entries {
			folder, name := path.Split(entry.Path)
			if folder != "lib/" || !same(share.Component, c) || !nvidia.Soname(name).IsLibrary() {
				continue
			}
			_, isListed := nvidia.OfLibrary(name)
			isSoname := slices.Contains(sonames, name) || competes(name, sonames) && nvidia.Soname(name).Version() == suffix
			if isSoname || !isListed && c.URL == "" || slices.Contains(also, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// relative gives a path's real form below the prefix, or "" if it lies elsewhere.
func (p *Plan) relative(path string) string {
	real, err := filepath.EvalSymlinks(path)
	if inside, ok := strings.CutPrefix(real, strings.TrimSuffix(p.prefix, "/")+"/"); ok && err == nil {
		return inside
	}
	return ""
}

// Covers maps each file of the mixes to the file of the view in folder that must be mounted over it, or to "" to hide it.
func (p *Plan) Covers(folder string, layout *view.Layout) map[string]string {
	covers := map[string]string{}
	for _, mix := range p.Mixes {
		inView := coversOf(layout, mix)
		for _, name := range mix.names {
			covers[filepath.Join(mix.Folder, name)] = ""
			if inView[name] != "" {
				covers[filepath.Join(mix.Folder, name)] = filepath.Join(folder, inView[name])
			}
		}
	}
	return covers
}

// coversOf maps the names of a mix's files to paths in the view.
func coversOf(layout *view.Layout, mix Mix) map[string]string {
	if mix.toolFolder() != "" {
		return toolsOf(layout, mix, mix.names)
	}
	inView := map[string]string{}
	libraries := librariesOf(layout, mix.Locked, nil)
	for _, name := range mix.names {
		// A link and its target are one file to a mount, so every name of a library gets the same cover.
		for _, library := range libraries {
			if nvidia.Soname(library).Stem() == nvidia.Soname(name).Stem() {
				inView[name] = "lib/" + library
			}
		}
	}
	return inView
}
