package wheels

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// inventory is what a Python environment holds, apart from intact redirects.
type inventory struct {
	*Plan
	packages []pyenv.Package
	folders  map[string][]pyenv.Library // by real path
	copies   []Copy                     // of shared libraries, those of wheels first
	lost     []string                   // as Plan.Lost: their libraries are links to nothing, with no backup
}

// Installed lists the releases that a Python environment has in full, as they are without any redirect.
func Installed(python *pyenv.Env) ([]resolver.Copy, error) {
	prefix, err := filepath.EvalSymlinks(python.Prefix)
	if err != nil {
		return nil, err
	}
	j, err := readJournal(prefix)
	if err != nil {
		return nil, err
	}
	return (&Plan{request: Request{Python: python}, prefix: prefix, journal: j}).installed().releases(), nil
}

// installed takes the inventory. It skips what cannot be read, as Python could not load that either.
func (p *Plan) installed() *inventory {
	in := &inventory{Plan: p, packages: p.request.Python.Packages(), folders: map[string][]pyenv.Library{}}
	libraries, _ := p.request.Python.Libraries()
	isShadowed := shadowed(p.request.Python)
	in.packages = slices.DeleteFunc(in.packages, func(other pyenv.Package) bool { return isShadowed[other.Info] })
	for _, library := range libraries {
		isLoadable := func(c pyenv.Claim) bool { return !isShadowed[c.By.Info] }
		if len(library.Claims) > 0 && !slices.ContainsFunc(library.Claims, isLoadable) {
			continue
		}
		folder, err := filepath.EvalSymlinks(filepath.Dir(library.Path))
		if err == nil && paths.Exists(library.Path) && !in.isRedirected(folder, filepath.Base(library.Path)) {
			in.folders[folder] = append(in.folders[folder], library)
		}
		isDangling := !paths.Exists(library.Path) && isRedirectLink(library.Path)
		isLost := isDangling && p.journal.ownerOfLink(p.prefix, folder, filepath.Base(library.Path)) == nil
		if isLost && len(library.Claims) > 0 {
			in.lost = union(in.lost, []string{library.Claims[0].By.Name + "==" + library.Claims[0].By.Version})
		}
	}
	var bundled []Copy
	for _, folder := range slices.Sorted(maps.Keys(in.folders)) {
		for _, files := range groupByRelease(in.folders[folder]) {
			if c := in.copyOf(folder, files); c.isWheel() {
				in.copies = append(in.copies, c)
			} else {
				bundled = append(bundled, c)
			}
		}
	}
	in.copies = append(in.copies, bundled...)
	return in
}

// shadowed marks, by their .dist-info, the distributions that nothing loads. That takes two things.
// An earlier site has a distribution of the same name, so Python does not import this one.
// No framework is imported from this one's site, as a framework would reach it through its run path.
func shadowed(python *pyenv.Env) map[string]bool {
	distributions, _ := python.Distributions()
	firstSite, hasFramework := map[string]string{}, map[string]bool{}
	for _, d := range distributions {
		if firstSite[d.Name] == "" {
			firstSite[d.Name] = d.Site
			hasFramework[d.Site] = hasFramework[d.Site] || frameworks.IsCompiled(d.Name)
		}
	}
	all := map[string]bool{}
	for _, d := range distributions {
		all[d.Info] = firstSite[d.Name] != d.Site && !hasFramework[d.Site]
	}
	return all
}

func (in *inventory) isRedirected(folder, name string) bool {
	r := in.journal.ownerOfLink(in.prefix, folder, name)
	return r != nil && r.isIntact(in.prefix)
}

// releases lists the copies whose full version is known, as they were installed: a redirect counts as its original.
func (in *inventory) releases() []resolver.Copy {
	copies := slices.Clone(in.copies)
	for _, r := range in.journal.Redirects {
		if r.isIntact(in.prefix) {
			copies = append(copies, r.copy(in.prefix))
		}
	}
	var all []resolver.Copy
	for _, c := range copies {
		// Before CUDA 13, NVVM's library is a part of nvcc, and has no soname in the tables.
		if c.whole && c.release.Len() >= 3 && c.soname != "" {
			all = append(all, resolver.Copy{
				Component: c.component, Version: c.release, CUDA: c.cuda, Soname: string(c.soname), InConda: c.inConda,
			})
		}
	}
	for _, p := range in.packages {
		c := resolver.Copy{Component: p.Component.Name, Version: p.Release, CUDA: p.CUDA}
		// conda keeps NVVM's library outside its lib, where no copy is looked for.
		isTool := !hasSoname(p) || p.FromConda && len(movableTools(p)) > 0
		isKnownRelease := c.Component != "" && c.Version.Len() >= 3
		if isKnownRelease && isTool && !slices.Contains(all, c) {
			all = append(all, c)
		}
	}
	return all
}

func hasSoname(p pyenv.Package) bool {
	return p.Component.Soname(cmp.Or(p.CUDA, nvidia.NewestMajor()), p.Release) != ""
}

// file is one name of a library, with the soname that the loader knows it by.
type file struct {
	pyenv.Library
	soname nvidia.Soname
}

func (f file) name() string { return filepath.Base(f.Path) }

// groupByRelease sorts a folder's libraries into those that load together: one component's, under one major.
func groupByRelease(libraries []pyenv.Library) [][]file {
	var groups [][]file
	for _, library := range libraries {
		f := file{library, nvidia.Soname(filepath.Base(library.Path))}
		if elf, err := elffile.Read(library.Path); err == nil && !nvidia.Soname(elf.Soname).Version().IsZero() {
			f.soname = nvidia.Soname(elf.Soname)
		}
		if library.Place == pyenv.Private || f.soname.Version().IsZero() {
			continue
		}
		i := slices.IndexFunc(groups, func(group []file) bool {
			isSameMajor := group[0].soname.Version().Major() == f.soname.Version().Major()
			return group[0].Component.Name == f.Component.Name && isSameMajor
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], f)
	}
	// A group of only NVRTC's builtins, the files with a dash in their name, serves a private NVRTC and is no copy.
	return slices.DeleteFunc(groups, func(group []file) bool {
		return !slices.ContainsFunc(group, func(f file) bool { return !strings.Contains(f.name(), "-") })
	})
}

// copyOf describes one group of a folder's libraries: who installed it, which release it is, and whether it is whole.
func (in *inventory) copyOf(folder string, files []file) Copy {
	component := files[0].Component
	c := Copy{component: component.Name, Folder: folder, inConda: files[0].Place == pyenv.InPrefix}
	files = withoutLeftovers(files)
	for _, f := range files {
		c.names, c.sonames = append(c.names, f.name()), append(c.sonames, string(f.soname))
	}
	owner, sole := in.ownerOf(files)
	if owner.Name != "" {
		c.owner, c.info = owner.String(), owner.Info
	}
	switch p, isPackage := in.packageOf(owner); {
	case isPackage && sole && p.Component.Name == component.Name:
		c.release, c.cuda, c.names = p.Release, p.CUDA, append(c.names, in.librariesIn(folder, p)...)
	default:
		c.release = cmp.Or(releaseOf(files), in.statedRelease(c, owner.Name))
		c.toolkit = in.condaToolkit(c)
	}
	c.names = slices.Compact(slices.Sorted(slices.Values(c.names)))
	c.soname = mainSoname(c.sonames)
	if majors := nvidia.MajorsOfSoname(string(c.soname)); len(majors) == 1 {
		c.cuda = majors[0]
	}
	isReplaced := func(name string) bool {
		return in.journal.ownerOfLink(in.prefix, folder, name) != nil || in.isCovered(filepath.Join(folder, name))
	}
	c.whole = slices.Contains(c.names, string(c.soname)) && isComplete(owner) && !slices.ContainsFunc(c.names,
		isReplaced)
	return c
}

// withoutLeftovers drops a file such as libcudnn.so.9.1.0 if fewer wheels claim it than claim its soname's file.
// The loader never opens it, and it may be left from another wheel that was installed into the same folder.
func withoutLeftovers(files []file) []file {
	return slices.DeleteFunc(slices.Clone(files), func(f file) bool {
		i := slices.IndexFunc(files, func(other file) bool { return other.name() == string(f.soname) })
		return i >= 0 && len(f.Claims) > 0 && len(files[i].Claims) > len(f.Claims)
	})
}

// mainSoname picks the soname of a component's main library among names. It gives "" if the tables know none.
func mainSoname(names []string) nvidia.Soname {
	for _, name := range names {
		if nvidia.Soname(name).IsMain() && len(nvidia.MajorsOfSoname(name)) > 0 {
			return nvidia.Soname(name)
		}
	}
	return ""
}

func (in *inventory) packageOf(owner pyenv.Distribution) (pyenv.Package, bool) {
	i := slices.IndexFunc(in.packages, func(p pyenv.Package) bool { return p.Info == owner.Info })
	if i < 0 {
		return pyenv.Package{}, false
	}
	return in.packages[i], true
}

// librariesIn lists all of a package's shared libraries in a folder.
// Among them are the plugins that its main library opens through $ORIGIN.
func (in *inventory) librariesIn(folder string, p pyenv.Package) []string {
	var names []string
	for name, path := range p.Files() {
		isLibrary := isInLib(name) && nvidia.Soname(filepath.Base(name)).IsLibrary()
		isInFolder := isLibrary && paths.Real(filepath.Dir(path)) == folder
		if isInFolder && paths.Exists(path) && !in.isRedirected(folder, filepath.Base(name)) {
			names = append(names, filepath.Base(name))
		}
	}
	return names
}

func isInLib(name string) bool { return filepath.Dir(name) == "lib" || filepath.Dir(name) == "lib64" }

// isCovered reports whether --isolate has mounted the view's file over path.
// No view may link to such a path, as outside the namespace it leads to another release.
func (in *inventory) isCovered(path string) bool {
	return in.isCoveredAs("lib/"+filepath.Base(path), path)
}

// isCoveredAs is isCovered for a file that has that name in a view.
func (in *inventory) isCoveredAs(name, path string) bool {
	if in.request.Jailed == "" {
		return false
	}
	own, _ := filepath.EvalSymlinks(path)
	cover, _ := filepath.EvalSymlinks(filepath.Join(in.request.Jailed, name))
	a, errOwn := os.Stat(own)
	b, errCover := os.Stat(cover)
	areReadable := errOwn == nil && errCover == nil
	return areReadable && own != cover && os.SameFile(a, b)
}

// ownerOf finds the distribution that installed the files. sole says that it accounts for every one of them.
// RECORD's hashes decide, since two wheels can claim one path and only one file is on disk.
func (in *inventory) ownerOf(files []file) (owner pyenv.Distribution, sole bool) {
	sole = true
	for _, f := range files {
		link, err := os.Readlink(f.Path)
		isOtherName := err == nil && !strings.Contains(link, "/")
		// conda puts the unversioned name into a package of its own.
		if isOtherName || f.Place == pyenv.InPrefix && nvidia.Soname(f.name()).Version().IsZero() {
			continue
		}
		claim, ok := pyenv.Owner(f.Claims)
		if !ok && len(f.Claims) > 0 {
			claim = f.Claims[0]
		}
		if owner.Name == "" {
			owner = claim.By
		}
		sole = sole && ok && claim.By.Info == owner.Info
	}
	return owner, sole
}

// isComplete reports whether every NVIDIA library that a distribution's RECORD lists is there.
func isComplete(owner pyenv.Distribution) bool {
	if owner.Name == "" {
		return true
	}
	binaries, _ := owner.Binaries()
	return !slices.ContainsFunc(binaries, func(claim pyenv.Claim) bool {
		_, isNVIDIAs := nvidia.OfLibrary(filepath.Base(claim.Path))
		return isNVIDIAs && !paths.Exists(claim.Path)
	})
}

// releaseOf reads the release from the files themselves. It is zero if none states one, or if they disagree.
func releaseOf(files []file) version.Version {
	var found version.Version
	for _, f := range files {
		elf, err := elffile.Read(f.Path)
		if err != nil {
			continue
		}
		switch v := elf.Version(); {
		case v.Len() < 3:
		case v.Differs(found):
			return version.Version{}
		case v.Len() > found.Len():
			found = v
		}
	}
	return found
}

// statedRelease is what conda's list of packages, or the table of frameworks, says of a copy whose files do not tell.
func (in *inventory) statedRelease(c Copy, owner string) version.Version {
	for _, p := range in.packages {
		if c.inConda && p.FromConda && p.Component.Name == c.component {
			return p.Release
		}
	}
	for _, build := range in.request.Builds {
		for _, need := range build.Needs {
			if build.Package == owner && need.Component == c.component && need.Bundled {
				return need.Pin
			}
		}
	}
	return version.Version{}
}

// condaToolkit is the release of conda's one package for all of CUDA, if the copy may be from that.
func (in *inventory) condaToolkit(c Copy) version.Version {
	for _, p := range in.packages {
		if c.inConda && p.FromConda && p.Component.Name == "" {
			return p.Release
		}
	}
	return version.Version{}
}

// filesOf maps paths in a view to the files of a copy that is used in place.
func (in *inventory) filesOf(c Copy, anchor string) map[string]string {
	files := map[string]string{}
	for _, p := range in.packages {
		isCondaSibling := p.FromConda && p.Component.Name == c.component && p.Release.Twin(c.release)
		isOwn := p.Info == c.info || isCondaSibling
		if isOwn && p.Component.Name != "" {
			maps.Copy(files, toolkitFiles(p))
		}
	}
	for _, name := range c.names {
		files["lib/"+name] = filepath.Join(anchor, name)
	}
	// A bundled library finds its renamed neighbours through $ORIGIN, which is the view when it is opened there.
	for _, library := range in.folders[c.Folder] {
		if name := filepath.Base(library.Path); library.Place == pyenv.Private {
			files["lib/"+name] = filepath.Join(c.Folder, name)
		}
	}
	return files
}

// toolkitFiles maps paths in a view to a package's headers and programs, and to what lies beside its libraries,
// such as device code.
func toolkitFiles(p pyenv.Package) map[string]string {
	files := map[string]string{}
	site := paths.Real(p.Site)
	for name, path := range p.Files() {
		path = filepath.Join(site, strings.TrimPrefix(path, p.Site))
		switch top, _, _ := strings.Cut(name, "/"); {
		case isInLib(name) && (!hasSoname(p) || !nvidia.Soname(filepath.Base(name)).IsLibrary()):
			files["lib/"+filepath.Base(name)] = path
		case top != name && slices.Contains([]string{"include", "bin", "nvvm"}, top):
			files[name] = path
		}
	}
	return files
}
