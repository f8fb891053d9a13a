package project

import (
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
)

// perHostChanges lists how the per-host packages differ: the host compiler and the compatibility driver.
func perHostChanges(old, now lockfile.Stack) []string {
	name := func(s lockfile.PerHostPackage) string { return s.Name }
	remark := func(s lockfile.PerHostPackage) string { return ", for " + s.Hosts }
	return changes(old.PerHostPackages(), now.PerHostPackages(), name, lockfile.PerHostPackage.String, remark)
}

// rememberCompat adds the locked compatibility drivers to the catalog, if they are NVIDIA's archives.
func (r *releases) rememberCompat(lock *lockfile.Lock) {
	for _, stack := range lock.Stacks {
		if c := stack.Compat; c != nil && c.Artifact.Kind == artifact.KindArchive {
			r.AddCompatDriver(c.Version, stack.Platform, c.Artifact.Archive)
		}
	}
}
