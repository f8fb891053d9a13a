// Package wheels makes a Python environment's copies of NVIDIA's libraries agree with a lock.
//
// Frameworks load those copies through DT_RPATH and absolute paths, which no variable outranks.
// A copy at the locked version is used in place. Any other is redirected: its files move to
// <venv>/.gpuenv under a journal, and links to the locked files take their place. Survey only reads.
//
// These hold at every instant:
//
//  1. A link is relative, and leads to a file that the environment holds itself. So the environment
//     can be moved or copied, and nothing that happens to the store breaks it.
//  2. Such a file is called held. It is whole before a link leads to it, and stays until none does.
//  3. An original has its backup before its name is replaced, and the backup's path says where it belongs.
//  4. A backup is deleted only if its package was plainly uninstalled, or the same bytes are back in its place.
//     One that cannot go back for another reason is set aside.
//  5. No file is written in place, and no folder is linked.
package wheels

import (
	"bytes"
	"maps"
	"path/filepath"
	"slices"

	"gpuenv/activate/pyenv"
	"gpuenv/resolver"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
)

// Request is what Survey looks at, and what a plan may do.
type Request struct {
	Python *pyenv.Env
	Stack  *lockfile.Stack
	Root   string             // the project's real path
	Builds []frameworks.Build // the installed frameworks, which tell the versions of what they bundle
	Drift  []string           // what those need and the lock does not give

	Declared []frameworks.Declared // the other installed packages' ranges, which a redirect must keep
	GPUs     []nvidia.SM           // the target's and this machine's, on which it must bring no known fault

	Keep    bool // wheels = "keep"
	Once    bool // the stack is for one activation, so nothing is edited
	Allowed bool // the user lets the project edit this environment
	Isolate bool // the mixes will be covered by mounts, so nothing is edited

	LibraryPath string // the caller's LD_LIBRARY_PATH
	Jailed      string // the view whose files are mounted over this environment's already, inside --isolate

	// Anchors is a folder for links to the folders used in place. A view reaches a wheel
	// through one, so that a job keeps its release when that wheel is later moved aside.
	Anchors string
}

// Plan is what it takes for a Python environment to load only the locked releases.
type Plan struct {
	InPlace    []Use
	Mixes      []Mix                // copies that load another release now
	Redirected []Mix                // copies that already lead to the locked release
	Restores   []Copy               // redirected copies whose redirect is to be undone
	Missing    []lockfile.Component // only a wheel has these, and it is not installed
	Lost       []string             // redirected packages, as NAME==VERSION, whose files in .gpuenv are gone

	request Request
	prefix  string // the environment's real path
	journal *journal
	hazards []string // why the copies may not be redirected
}

// Use is a copy at the locked version, which the view links to.
type Use struct {
	Copy
	of         lockfile.Component
	Files      map[string]string // paths in the view, and what they link to
	AndArchive bool              // some files that are needed are only in the archive

	Runtime map[string]string // the same as Files, for libraries of others that the copy links
	anchors map[string]string // the links that Files lead through, and their folders
}

// Mix is a copy of another release than the locked one.
type Mix struct {
	Copy
	Locked lockfile.Component
}

// NeedsActivation reports whether the locked release's parts find each other only through LD_LIBRARY_PATH.
// That is so for cuDNN 8 and older.
func (m Mix) NeedsActivation() bool { return m.Locked.Name == "cudnn" && m.Locked.Version.Major() < 9 }

// Survey compares a Python environment with a stack.
func Survey(request Request) (*Plan, error) {
	if request.Python == nil {
		p := &Plan{request: request, journal: &journal{}}
		p.findMissing()
		return p, nil
	}
	prefix, err := filepath.EvalSymlinks(request.Python.Prefix)
	if err != nil {
		return nil, err
	}
	for {
		j, err := readJournal(prefix)
		if err != nil {
			return nil, err
		}
		p := &Plan{request: request, prefix: prefix, journal: j}
		p.survey()
		// Every edit writes the journal first. If that is unchanged, no other process edited during the survey.
		if again, err := readJournal(prefix); err != nil || bytes.Equal(again.text, j.text) {
			return p, err
		}
	}
}

func (p *Plan) survey() {
	installed := p.installed()
	p.Lost = installed.lost
	for _, locked := range p.request.Stack.Components {
		for _, c := range installed.copies {
			if c.toolFolder() == "" && c.competesWith(locked) {
				p.classifyCopy(c, locked, installed)
			}
		}
		for _, c := range installed.mismatchedTools(locked) {
			p.Mixes = append(p.Mixes, Mix{c, locked})
		}
	}
	for _, r := range p.journal.Redirects {
		p.classifyRedirect(r, installed)
	}
	for _, locked := range p.request.Stack.Components {
		// A whole nvcc comes from the store, and so does all that it compiles with.
		use, ok := installed.toolsInPlace(locked)
		if ok && (!locked.IsDownloadable() || !p.needsArchive(use)) {
			p.InPlace = append(p.InPlace, use)
		}
	}
	p.findMissing()
	if len(p.Mixes)+len(p.Redirected) > 0 {
		request := resolver.Request{Copies: installed.releases(), Declared: p.request.Declared, GPUs: p.request.GPUs}
		p.hazards = resolver.Hazards(request, p.request.Stack)
	}
}

// classifyCopy decides whether a copy that competes with a locked component is used in place, redirected or left alone.
func (p *Plan) classifyCopy(c Copy, locked lockfile.Component, installed *inventory) {
	_, used := p.Use(locked)
	switch {
	case slices.ContainsFunc(locked.Left, c.release.Twin) && !c.isRelease(locked):
		// The lock says that this release stays as it is.
	case !c.isRelease(locked):
		p.Mixes = append(p.Mixes, Mix{c, locked})
	case !used && c.whole:
		anchor := c.anchor(p.request.Anchors)
		use := Use{
			Copy: c, of: locked, Files: installed.filesOf(c, anchor),
			Runtime: c.runtime(p.request.LibraryPath), anchors: map[string]string{anchor: c.Folder},
		}
		use.AndArchive = locked.IsDownloadable() && p.needsArchive(use)
		p.InPlace = append(p.InPlace, use)
	}
}

// classifyRedirect decides whether a redirect of the journal is kept, undone, or pointed at another release.
func (p *Plan) classifyRedirect(r *redirect, installed *inventory) {
	c := r.copy(p.prefix)
	if r.isOutOfSight(p.prefix) {
		return
	}
	if !r.isIntact(p.prefix) {
		p.Restores = append(p.Restores, c)
		return
	}
	i := slices.IndexFunc(p.request.Stack.Components, c.competesWith)
	if i < 0 {
		if p.isOurs() {
			p.Restores = append(p.Restores, c)
		}
		return
	}
	locked := p.request.Stack.Components[i]
	isToolOfLockedMinor := c.toolFolder() != "" && c.release.HasPrefix(locked.Version.Prefix(2))
	switch {
	case isToolOfLockedMinor && p.isOurs() && p.MayEdit():
		p.Restores = append(p.Restores, c)
	case c.isRelease(locked) && p.isOurs() && p.MayEdit():
		p.Restores = append(p.Restores, c)
		p.classifyCopy(c, locked, installed)
	case slices.Equal(r.To, fingerprint(withNeeds(p.request.Stack, locked))) && r.isLive(p.prefix):
		p.Redirected = append(p.Redirected, Mix{c, locked})
	default:
		c.names, c.leadsTo = r.Links, r.Release
		p.Mixes = append(p.Mixes, Mix{c, locked})
	}
}

func (p *Plan) findMissing() {
	for _, locked := range p.request.Stack.Components {
		_, used := p.Use(locked)
		mixed := slices.ContainsFunc(p.Mixes, func(m Mix) bool { return isSameComponent(m.Locked, locked) })
		isInstalled := used || mixed || p.isBundled(locked)
		if !locked.IsDownloadable() && !isInstalled {
			p.Missing = append(p.Missing, locked)
		}
	}
}

// isBundled reports whether an installed framework carries the release, perhaps linked in or under a private name.
func (p *Plan) isBundled(locked lockfile.Component) bool {
	return slices.ContainsFunc(p.request.Builds, func(b frameworks.Build) bool {
		return slices.ContainsFunc(b.Needs, func(n frameworks.Need) bool {
			return n.Component == locked.Name && n.Bundled && n.Pin.Twin(locked.Version)
		})
	})
}

// Hazards says why redirects that are in force would not be made now, as on a machine with other GPUs.
func (p *Plan) Hazards() []string {
	if len(p.Mixes) > 0 { // Refusal has them
		return nil
	}
	return p.hazards
}

// NeedsStore reports whether a component's files must come from the store, as the environment does not have them all.
func (p *Plan) NeedsStore(locked lockfile.Component) bool {
	if use, inPlace := p.Use(locked); inPlace {
		return use.AndArchive
	}
	isOfLocked := func(m Mix) bool { return isSameComponent(m.Locked, locked) }
	isMixed := slices.ContainsFunc(slices.Concat(p.Mixes, p.Redirected), isOfLocked)
	if isOnlyBundled := locked.Provider != lockfile.FromArchive && p.isBundled(locked) && !isMixed; isOnlyBundled {
		// The framework has its own copy, so only a build needs another.
		_, compiles := p.request.Stack.Compiler()
		return locked.IsDownloadable() && compiles
	}
	return locked.IsDownloadable()
}

// Use finds the copy that serves a component in place.
func (p *Plan) Use(locked lockfile.Component) (Use, bool) {
	i := slices.IndexFunc(p.InPlace, func(u Use) bool { return isSameComponent(u.of, locked) })
	if i < 0 {
		return Use{}, false
	}
	return p.InPlace[i], true
}

func isSameComponent(a, b lockfile.Component) bool {
	return a.Name == b.Name && a.CUDA == b.CUDA && a.Version.Compare(b.Version) == 0
}

// needsArchive reports whether a component needs files of its archive besides those of the copy that is used in place.
func (p *Plan) needsArchive(use Use) bool {
	if use.of.Static || use.lacksPart() {
		return true
	}
	_, compiling := p.request.Stack.Compiler()
	isCompiler := use.of.Name == "nvcc" && !use.of.JITOnly
	isThis := func(need nvidia.Dependency) bool { return need.Name == use.of.Name }
	isCompilerPart := isCompiler || slices.ContainsFunc(nvidia.Named("nvcc").Dependencies(use.of.CUDA), isThis)
	lacksHeaders := !use.hasHeaders() && !use.of.JITOnly
	return compiling && (isCompilerPart || lacksHeaders)
}

// withNeeds lists a component, then all that it links or opens.
func withNeeds(stack *lockfile.Stack, first lockfile.Component) []lockfile.Component {
	all := []lockfile.Component{first}
	for i := 0; i < len(all); i++ {
		for _, need := range nvidia.Named(all[i].Name).Dependencies(all[i].CUDA) {
			for _, c := range stack.Components {
				isThis := func(other lockfile.Component) bool { return isSameComponent(other, c) }
				if c.Name == need.Name && c.CUDA == all[i].CUDA && !slices.ContainsFunc(all, isThis) {
					all = append(all, c)
				}
			}
		}
	}
	return all
}

// fingerprint names each component by its release and its digest, as the journal records what a redirect leads to.
func fingerprint(components []lockfile.Component) []string {
	var all []string
	for _, c := range components {
		digest := c.Archive.Digest
		if digest.IsZero() && len(c.Packages) > 0 {
			digest = c.Packages[0].Digest
		}
		all = append(all, c.String()+" "+digest.String())
	}
	return all
}

// Watched lists paths for a stamp. At least one of them changes when pip, uv or gpuenv changes what the survey read.
func (p *Plan) Watched() []string {
	if p.request.Python == nil {
		return nil
	}
	paths := []string{filepath.Join(p.prefix, journalPath)}
	for _, site := range p.request.Python.Sites {
		paths = append(paths, site, filepath.Join(site, "nvidia"))
	}
	if p.request.Python.Kind == pyenv.Conda {
		paths = append(paths, filepath.Join(p.prefix, "lib"), filepath.Join(p.prefix, "conda-meta"))
	}
	for _, use := range p.InPlace {
		paths = append(slices.AppendSeq(paths, maps.Keys(use.anchors)), use.Files["bin/ptxas"])
		paths = append(paths, use.Paths()...)
	}
	for _, mix := range slices.Concat(p.Mixes, p.Redirected) {
		paths = append(append(paths, mix.Folder), mix.Paths()...)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}
