package project

import (
	"cmp"
	"os"
	"slices"

	"gpuenv/activate/report"
	"gpuenv/resolver"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pydeps"
	"gpuenv/resolver/version"
)

// rank orders the sources of a wheel's digest. Where they differ, the lowest rank wins.
type rank int

const (
	byNamedIndex rank = iota // the user chose it, and the wheel will come from nowhere else
	byTable
	byDependencyFile
	byOtherIndex
	byLastLock
)

// claim is the digest that one source gives for a wheel.
type claim struct {
	artifact.Archive
	rank rank
	who  string
}

// digests holds the claims for each file name.
type digests map[string][]claim

func (d digests) add(file artifact.Archive, rank rank, who string) {
	if c := (claim{file, rank, who}); file.Digest != (artifact.Digest{}) && !slices.Contains(d[file.Path], c) {
		d[file.Path] = append(d[file.Path], c)
	}
}

// best gives the digest that counts, with the size if anybody knows that.
func (d digests) best(file string) (artifact.Archive, bool) {
	if len(d[file]) == 0 {
		return artifact.Archive{}, false
	}
	best := slices.MinFunc(d[file], func(a, b claim) int { return cmp.Compare(a.rank, b.rank) }).Archive
	for _, other := range d[file] {
		if other.Digest == best.Digest {
			best.Size = cmp.Or(best.Size, other.Size)
		}
	}
	return best, true
}

// isKnownOffline reports whether a wheel could be locked with no index.
func (d digests) isKnownOffline(file string) bool {
	return slices.ContainsFunc(d[file], func(c claim) bool { return c.rank == byTable || c.rank == byDependencyFile })
}

// mayBeSameFile spares the hashing of a file in a folder whose digest is known. A sync still checks it.
func mayBeSameFile(known, found artifact.Archive) bool {
	return known.Digest == found.Digest || found.Size == 0 || known.Size == found.Size
}

func sizeOf(path string) artifact.Size {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return artifact.Size(info.Size())
}

// hashesOf lists the digests that the dependency files give for the wheels of a request.
func (p *Project) hashesOf(r resolver.Request) []pydeps.Hash {
	return p.dependencies[stackKey{r.Env.Name, r.Platform}].Hashes
}

// takeDigests records the wheels' digests from the dependency files, from uv and from the last lock. A wheel that the
// first two name, and that the built-in catalog lacks, is added to the catalog.
func (p *Project) takeDigests(known *releases, requests []resolver.Request, before *lockfile.Lock, asker *asker) {
	var missing []artifact.Archive
	for _, r := range requests {
		for _, h := range slices.Concat(p.hashesOf(r), asker.hashesOf(r)) {
			builds := catalog.WheelBuilds(h.Path)
			if len(builds) > 0 {
				known.wheels.digests.add(h.Archive, byDependencyFile, h.At.String())
			}
			isUnknown := func(b catalog.Build) bool { return !hasWheel(known.Catalog, b) }
			if known.isBuiltin && slices.ContainsFunc(builds, isUnknown) {
				missing = append(missing, h.Archive)
			}
		}
	}
	known.AddWheels(missing, nil)
	for _, stack := range before.Stacks {
		for _, c := range stack.Components {
			for _, a := range c.Packages {
				if a.Kind == artifact.KindWheel && !requests[0].Upgrade.Covers(c.Name) {
					known.wheels.digests.add(a.Archive, byLastLock, "the last lock")
				}
			}
		}
	}
}

// lacksFileName reports whether a stack has a release of which no wheel is known, though a
// requirements file gives its digests. Only an index can name that file.
func (p *Project) lacksFileName(r resolver.Request, stack lockfile.Stack) bool {
	return slices.ContainsFunc(stack.Components, func(c lockfile.Component) bool {
		isHashed := len(p.bareHashes(r, nvidia.Named(c.Name).Wheel(c.CUDA), c.Version)) > 0
		return isHashed && !c.IsDownloadable() && !wasLocked(r, c)
	})
}

// bareHashes lists the digests that requirements files allow for a release.
func (p *Project) bareHashes(r resolver.Request, project string, v version.Version) []pydeps.Hash {
	return slices.DeleteFunc(slices.Clone(p.hashesOf(r)), func(h pydeps.Hash) bool {
		return h.Path != "" || h.Project != project || !h.Version.Twin(v)
	})
}

// warnOfDigests tells of each locked wheel for which somebody gives another digest. There is a stack for each request.
func (p *Project) warnOfDigests(known digests, requests []resolver.Request, stacks []lockfile.Stack) {
	isWarned := map[string]bool{}
	for _, wheel := range wheelsOf(stacks) {
		if !isWarned[wheel.Path] {
			known.warnOfOthers(p.Settings.Report, wheel.Archive)
		}
		isWarned[wheel.Path] = true
	}
	for i, stack := range stacks {
		for _, c := range stack.Components {
			if len(c.Packages) == 0 {
				continue
			}
			allowed := p.bareHashes(requests[i], projectOf(c.Packages[0].Path), c.Version)
			isLocked := func(h pydeps.Hash) bool {
				return slices.ContainsFunc(c.Packages, func(a artifact.Artifact) bool { return a.Digest == h.Digest })
			}
			if len(allowed) > 0 && !slices.ContainsFunc(allowed, isLocked) {
				p.Settings.Report.Warn("%s: no --hash is that of %s, which is locked with the sha256 %v; "+
					"if that file is out of date, compile it again",
					allowed[0].At, c.Packages[0].Path, c.Packages[0].Digest)
			}
		}
	}
}

func (d digests) warnOfOthers(say *report.Reporter, locked artifact.Archive) {
	source := "gpuenv's table" // whose claims are noted only when an index is read
	gaveDigest := func(c claim) bool { return c.Digest == locked.Digest && c.rank != byLastLock }
	if i := slices.IndexFunc(d[locked.Path], gaveDigest); i >= 0 {
		source = d[locked.Path][i].who
	}
	for _, other := range d[locked.Path] {
		if other.Digest != locked.Digest {
			say.Warn("%s is locked with the sha256 %v, from %s, but %s has %v; unless you know why they differ, "+
				"check both before you sync",
				locked.Path, locked.Digest, source, other.who, other.Digest)
		}
	}
}
