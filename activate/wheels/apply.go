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
	return p.MayEdit() && (len(p.Mixes) > 0 || p.journal.hasFolder)
}

// Tidy undoes the redirects that a kill, pip or uv has left incomplete. Survey again after it.
func (p *Plan) Tidy() error {
	isBroken := func(r *redirect) bool { return !r.isIntact(p.prefix) && !r.isOutOfSight(p.prefix) }
	_, err := revertAll(p.prefix, p.request.Anchors, isBroken)
	return err
}

// Changed reports whether gpuenv has changed the environment at prefix.
// project is the one that it was changed for, or "" if the environment lay inside that project.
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
	err = edit(prefix, anchors, func(e *editor) error {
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
	return restored, err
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

// Apply carries the plan out, with the files of the view in folder.
// The last parameter is kept for compatibility, and is never called: no link leads into the store.
func (p *Plan) Apply(folder string, layout *view.Layout, _ func(links []string) error) error {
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
			if err := p.redirect(e, mix, folder, layout); err != nil {
				return err
			}
		}
		return nil
	})
}

// redirect points one copy at the locked release, unless its links lead there already.
func (p *Plan) redirect(e *editor, mix Mix, folder string, layout *view.Layout) error {
	r := e.journal.find(p.prefix, mix.Copy)
	isNew := r == nil
	if isNew {
		r = &redirect{
			Component: mix.component, Version: mix.release, CUDA: mix.cuda, Package: mix.owner,
			Folder: p.relative(mix.Folder), Info: p.relative(mix.info), Moved: mix.names, Whole: mix.whole,
		}
	}
	components := withNeeds(p.request.Stack, mix.Locked)
	var links, needs []string
	targets := map[string]string{}
	for i, c := range components {
		names := p.namesToLink(e, r, mix, c, layout)
		if len(names) == 0 {
			continue
		}
		if err := e.hold(c, folder, layout); err != nil {
			return err
		}
		for _, name := range names {
			targets[name], _ = filepath.Rel(r.Folder, filepath.Join(heldFolderOf(c), name))
		}
		if i == 0 {
			links = names
		} else {
			needs = append(needs, names...)
		}
	}
	to := fingerprint(components)
	if isNew {
		e.journal.Redirects = append(e.journal.Redirects, r)
	} else if r.lists(to, links, needs) && e.hasLinks(r.Folder, targets) {
		return nil
	}
	r.Release, r.To = mix.Locked.Version.String(), to
	return e.relink(r, isNew, links, needs, targets)
}

// namesToLink lists the files of c that belong in a redirect's folder. c is the locked release or one of
// its needs, which are looked for there too, as $ORIGIN is the link's folder.
func (p *Plan) namesToLink(e *editor, r *redirect, mix Mix, c lockfile.Component, layout *view.Layout) []string {
	var names []string
	switch isTools, isNeed := mix.toolFolder() != "", !isSameComponent(c, mix.Locked); {
	case isTools && !isNeed:
		names = slices.Sorted(maps.Keys(toolsOf(layout, mix, r.Moved)))
	case !isNeed:
		names = librariesOf(layout, c, r.Moved)
	case !isTools:
		names = slices.DeleteFunc(librariesOf(layout, c, nil), func(name string) bool {
			return p.hasOwnCopy(mix.Folder, name)
		})
	}
	isInTheWay := func(name string) bool {
		return e.exists(filepath.Join(r.Folder, name)) && !r.hasMoved(name) && !r.isOwnLink(p.prefix, name)
	}
	return slices.DeleteFunc(names, isInTheWay)
}

func (e *editor) hasLinks(folder string, targets map[string]string) bool {
	for name, target := range targets {
		if now, _ := e.root.Readlink(filepath.Join(folder, name)); now != target {
			return false
		}
	}
	return true
}

// hasOwnCopy reports whether a library's component has a redirect of its own in folder, as in CUDA 13's shared one.
func (p *Plan) hasOwnCopy(folder, name string) bool {
	return slices.ContainsFunc(slices.Concat(p.Mixes, p.Redirected), func(m Mix) bool {
		return m.Folder == folder && competes(name, m.Locked.Sonames())
	})
}

// librariesOf lists the names that a component has in the view's lib: its sonames, its plugins, and any in also.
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
			if folder != "lib/" || !isSameComponent(share.Component, c) || !nvidia.Soname(name).IsLibrary() {
				continue
			}
			_, isListed := nvidia.OfLibrary(name)
			isPart := competes(name, sonames) && nvidia.Soname(name).Version() == suffix
			isSoname := slices.Contains(sonames, name) || isPart
			isPlugin := !isListed && !c.IsCustom()
			if isSoname || isPlugin || slices.Contains(also, name) {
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

// Covers maps each file of the mixes to the file of the view in folder that must be mounted over it,
// or to "" to hide it.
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
