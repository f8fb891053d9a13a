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
	lost     []string                   // the packages whose libraries are links to nothing, with no backup, as pip names them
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

// installed passes over what cannot be read: Python could not load it either.
func (p *Plan) installed() *inventory {
	in := &inventory{Plan: p, packages: p.request.Python.Packages(), folders: map[string][]pyenv.Library{}}
	libraries, _ := p.request.Python.Libraries()
	isShadowed := shadowed(p.request.Python)
	in.packages = slices.DeleteFunc(in.packages, func(other pyenv.Package) bool { return isShadowed[other.Info] })
	for _, library := range libraries {
		if len(library.Claims) > 0 && !slices.ContainsFunc(library.Claims, func(c pyenv.Claim) bool { return !isShadowed[c.By.Info] }) {
			continue
		}
		folder, err := filepath.EvalSymlinks(filepath.Dir(library.Path))
		if err == nil && paths.Exists(library.Path) && !in.isRedirected(folder, filepath.Base(library.Path)) {
			in.folders[folder] = append(in.folders[folder], library)
		}
		isLost := !paths.Exists(library.Path) && isRedirectLink(library.Path) && p.journal.owning(p.prefix, folder, filepath.Base(library.Path)) == nil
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

// shadowed marks, by their .dist-info, the distributions that nothing loads: an earlier site has one of that name,
// and no framework is imported from their own site, which would reach them through its run path.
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
	r := in.journal.owning(in.prefix, folder, name)
	return r != nil && r.isIntact(in.prefix)
}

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
			all = append(all, resolver.Copy{Component: c.component, Version: c.release, CUDA: c.cuda, Soname: string(c.soname), InConda: c.inConda})
		}
	}
	for _, p := range in.packages {
		c := resolver.Copy{Component: p.Component.Name, Version: p.Release, CUDA: p.CUDA}
		// conda keeps NVVM's library outside its lib, where no copy is looked for.
		isTool := !hasSoname(p) || p.FromConda && len(movableTools(p)) > 0
		if c.Component != "" && c.Version.Len() >= 3 && isTool && !slices.Contains(all, c) {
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
			return group[0].Component.Name == f.Component.Name && group[0].soname.Version().Major() == f.soname.Version().Major()
		})
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], f)
	}
	// NVRTC's builtins have a dash in their name. Alone, they serve a private copy of NVRTC.
	return slices.DeleteFunc(groups, func(group []file) bool {
		return !slices.ContainsFunc(group, func(f file) bool { return !strings.Contains(f.name(), "-") })
	})
}

func (in *inventory) copyOf(folder string, files []file) Copy {
	component := files[0].Component
	c := Copy{component: component.Name, Folder: folder, inConda: files[0].Place == pyenv.InPrefix}
	files = withoutStrays(files)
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
	c.whole = slices.Contains(c.names, string(c.soname)) && isComplete(owner) &&
		!slices.ContainsFunc(c.names, func(name string) bool {
			return in.journal.owning(in.prefix, folder, name) != nil || in.isCovered(filepath.Join(folder, name))
		})
	return c
}

// withoutStrays leaves out a longer name that is a file of its own beside the soname's. The loader
// never opens it, and it may be left from another wheel that was installed into the same folder.
func withoutStrays(files []file) []file {
	return slices.DeleteFunc(slices.Clone(files), func(f file) bool {
		i := slices.IndexFunc(files, func(other file) bool { return other.name() == string(f.soname) })
		return i >= 0 && len(f.Claims) > 0 && len(files[i].Claims) > len(f.Claims)
	})
}

// mainSoname picks the soname of a component's main library, or gives "" if the tables know none of them as that.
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

// librariesIn lists all of a package's shared libraries in a folder. Among them are the plugins that its main library opens through $ORIGIN.
func (in *inventory) librariesIn(folder string, p pyenv.Package) []string {
	var names []string
	for name, path := range p.Files() {
		isLibrary := isInLib(name) && nvidia.Soname(filepath.Base(name)).IsLibrary()
		if isLibrary && paths.Real(filepath.Dir(path)) == folder && paths.Exists(path) && !in.isRedirected(folder, filepath.Base(name)) {
			names = append(names, filepath.Base(name))
		}
	}
	return names
}

func isInLib(name string) bool { return filepath.Dir(name) == "lib" || filepath.Dir(name) == "lib64" }

// isCovered reports whether a file is the view's only here, through a mount. No view may link to it.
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
	return errOwn == nil && errCover == nil && own != cover && os.SameFile(a, b)
}

// ownerOf goes by RECORD's hashes, since two wheels can claim one path and only one file is on disk.
// It reports whether that distribution accounts for every file.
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

// releaseOf asks the files themselves. It is zero if none tells, or if they disagree.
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
		isOwn := p.Info == c.info || p.FromConda && p.Component.Name == c.component && p.Release.Twin(c.release)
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

// toolkitFiles maps paths in a view to a package's headers and programs, and to what lies beside its libraries, such as device code.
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
