package wheels

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"gpuenv/activate/elffile"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// inventory is what a Python environment holds, apart from intact redirects.
type inventory struct {
	*Plan
	distributions func() []pyenv.Distribution
	folders       map[string][]pyenv.Library // by real path
}

// installed passes over what cannot be read: Python could not load it either.
func (p *Plan) installed() *inventory {
	in := &inventory{Plan: p, folders: map[string][]pyenv.Library{}}
	in.distributions = sync.OnceValue(func() []pyenv.Distribution {
		all, _ := p.request.Python.Distributions()
		return all
	})
	libraries, _ := p.request.Python.Libraries()
	for _, library := range libraries {
		folder, err := filepath.EvalSymlinks(filepath.Dir(library.Path))
		if _, dangling := os.Stat(library.Path); err != nil || dangling != nil {
			continue
		}
		if r := p.journal.owning(p.prefix, folder, filepath.Base(library.Path)); r == nil || !r.isIntact(p.prefix) {
			in.folders[folder] = append(in.folders[folder], library)
		}
	}
	return in
}

// copiesOf finds the copies that could load in place of a locked component, wheels first.
func (in *inventory) copiesOf(locked lockfile.Component) []Copy {
	var wheels, others []Copy
	for _, folder := range slices.Sorted(maps.Keys(in.folders)) {
		if c, ok := in.copyIn(folder, locked); ok && c.isWheel() {
			wheels = append(wheels, c)
		} else if ok {
			others = append(others, c)
		}
	}
	return append(wheels, others...)
}

func (in *inventory) copyIn(folder string, locked lockfile.Component) (Copy, bool) {
	sonames := locked.Sonames()
	var rivals, rest []pyenv.Library
	for _, library := range in.folders[folder] {
		switch {
		case library.Component.Name != locked.Name || library.Place == pyenv.Private:
		case competes(filepath.Base(library.Path), sonames) || competes(sonameOf(library.Path), sonames):
			rivals = append(rivals, library)
		default:
			rest = append(rest, library)
		}
	}
	// NVRTC's builtins carry their minor in their soname. Alone, they serve a private copy of NVRTC.
	if !slices.ContainsFunc(rivals, func(l pyenv.Library) bool { return !strings.Contains(filepath.Base(l.Path), "-") }) {
		return Copy{}, false
	}
	c := Copy{component: locked.Name, Folder: folder, inConda: rivals[0].Place == pyenv.InPrefix}
	owner, sole := ownerOf(rivals)
	if owner.Name != "" {
		c.owner, c.info = owner.Name+" "+owner.Version, owner.Info
	}
	if _, _, isWheel := nvidia.OfWheel(owner.Name); isWheel && sole {
		c.release, c.cuda = wheelRelease(owner)
		rivals = append(rivals, slices.DeleteFunc(rest, func(l pyenv.Library) bool {
			return len(l.Claims) != 1 || l.Claims[0].By.Info != owner.Info
		})...)
	} else {
		c.release = in.releaseOf(rivals, locked, owner.Name)
	}
	for _, library := range rivals {
		c.names = append(c.names, filepath.Base(library.Path))
	}
	slices.Sort(c.names)
	c.names = slices.Compact(c.names)
	c.whole = slices.Contains(c.names, sonames[0]) && isComplete(owner) &&
		!slices.ContainsFunc(c.names, func(name string) bool {
			return in.journal.owning(in.prefix, folder, name) != nil || in.isCovered(filepath.Join(folder, name))
		})
	return c, true
}

// isCovered reports whether a file is the view's only here, through a mount. No view may link to it.
func (in *inventory) isCovered(path string) bool {
	if in.request.Jailed == "" {
		return false
	}
	own, _ := filepath.EvalSymlinks(path)
	cover, _ := filepath.EvalSymlinks(filepath.Join(in.request.Jailed, "lib", filepath.Base(path)))
	a, errOwn := os.Stat(own)
	b, errCover := os.Stat(cover)
	return errOwn == nil && errCover == nil && own != cover && os.SameFile(a, b)
}

func sonameOf(path string) string {
	if file, err := elffile.Read(path); err == nil {
		return file.Soname
	}
	return ""
}

// ownerOf goes by RECORD's hashes, since two wheels can claim one path and only one file is on disk.
// It reports whether that distribution accounts for every file.
func ownerOf(libraries []pyenv.Library) (owner pyenv.Distribution, sole bool) {
	sole = true
	for _, library := range libraries {
		if link, err := os.Readlink(library.Path); err == nil && !strings.Contains(link, "/") {
			continue // another name for a file beside it
		}
		claim, ok := pyenv.Owner(library.Claims)
		if !ok && len(library.Claims) > 0 {
			claim = library.Claims[0]
		}
		if owner.Name == "" {
			owner = claim.By
		}
		sole = sole && ok && claim.By.Info == owner.Info
	}
	return owner, sole
}

func isComplete(owner pyenv.Distribution) bool {
	if owner.Name == "" {
		return true
	}
	binaries, _ := owner.Binaries()
	return !slices.ContainsFunc(binaries, func(claim pyenv.Claim) bool {
		_, isNVIDIAs := nvidia.OfLibrary(filepath.Base(claim.Path))
		_, err := os.Stat(claim.Path)
		return isNVIDIAs && err != nil
	})
}

func wheelRelease(wheel pyenv.Distribution) (version.Version, nvidia.Major) {
	_, cuda, _ := nvidia.OfWheel(wheel.Name)
	release, _, _ := strings.Cut(wheel.Version, ".post") // the same binaries, packed again
	v, _ := version.Parse(release)
	return v, cuda
}

// releaseOf asks the files themselves, and failing that what is known of the package that holds them.
func (in *inventory) releaseOf(libraries []pyenv.Library, locked lockfile.Component, owner string) version.Version {
	var found version.Version
	for _, library := range libraries {
		file, err := elffile.Read(library.Path)
		if err != nil {
			continue
		}
		switch v := file.Version(); {
		case v.Len() < 3 || v.Major() != locked.Version.Major(): // CUPTI's and NVTX's files are numbered otherwise
		case v.HasPrefix(found):
			found = v
		case !found.HasPrefix(v):
			return version.Version{}
		}
	}
	if !found.IsZero() {
		return found
	}
	if libraries[0].Place == pyenv.InPrefix {
		return in.condaRelease(locked)
	}
	for _, build := range in.request.Builds {
		for _, need := range build.Needs {
			if build.Package == owner && need.Component == locked.Name && need.Bundled {
				found = need.Pin
			}
		}
	}
	return found
}

// condaRelease reads file names such as conda-meta/cuda-cupti-12.4.127-h6a678d5_1.json.
func (in *inventory) condaRelease(locked lockfile.Component) version.Version {
	entries, _ := os.ReadDir(filepath.Join(in.prefix, "conda-meta"))
	for _, entry := range entries {
		words := strings.Split(entry.Name(), "-")
		if len(words) < 3 {
			continue
		}
		name := strings.Join(words[:len(words)-2], "-")
		v, _ := version.Parse(words[len(words)-2])
		if c, ok := nvidia.Lookup(name); ok && c.Name == locked.Name {
			return v
		}
		if name == "cudatoolkit" && !v.IsZero() && v.Twin(locked.Toolkit) {
			return locked.Version
		}
	}
	return version.Version{}
}

// toolWheel finds the wheel of a component that has no archive and no shared library, such as nvcc's ptxas.
func (in *inventory) toolWheel(locked lockfile.Component) (Copy, bool) {
	if locked.Provider != lockfile.FromWheel || len(locked.Sonames()) > 0 {
		return Copy{}, false
	}
	for _, d := range in.distributions() {
		component, _, _ := nvidia.OfWheel(d.Name)
		c := Copy{component: component.Name, owner: d.Name + " " + d.Version, Folder: d.Site, info: d.Info, whole: true}
		if c.release, c.cuda = wheelRelease(d); c.component == locked.Name && c.isRelease(locked) {
			return c, true
		}
	}
	return Copy{}, false
}

// filesOf maps paths in a view to the files of a copy that is used in place.
func (in *inventory) filesOf(c Copy, anchor string) map[string]string {
	files := map[string]string{}
	for _, name := range c.names {
		files["lib/"+name] = filepath.Join(anchor, name)
	}
	// A bundled library finds its renamed neighbours through $ORIGIN, which is the view when it is opened there.
	for _, library := range in.folders[c.Folder] {
		if library.Place == pyenv.Private {
			files["lib/"+filepath.Base(library.Path)] = filepath.Join(c.Folder, filepath.Base(library.Path))
		}
	}
	for _, d := range in.distributions() {
		if _, _, isWheel := nvidia.OfWheel(d.Name); !isWheel || d.Info != c.info {
			continue
		}
		site, _ := filepath.EvalSymlinks(d.Site)
		record, _ := d.Record()
		for _, claim := range record {
			inSite := strings.TrimPrefix(claim.Path, d.Site+"/")
			if parts := strings.SplitN(inSite, "/", 3); len(parts) == 3 && parts[0] == "nvidia" && isToolkitFile(parts[2]) {
				files[parts[2]] = filepath.Join(site, inSite)
			}
		}
	}
	return files
}

func isToolkitFile(name string) bool {
	top, _, nested := strings.Cut(name, "/")
	return nested && slices.Contains([]string{"include", "bin", "nvvm"}, top) && !strings.HasSuffix(name, ".py") && !strings.HasSuffix(name, ".pyc")
}
