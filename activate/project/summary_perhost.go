package project

import "gpuenv/resolver/lockfile"

// perHostChanges lists how the host compiler and the compatibility driver differ.
func perHostChanges(old, now lockfile.Stack) []string {
	name := func(s lockfile.Supplement) string { return s.Name }
	remark := func(s lockfile.Supplement) string { return ", for " + s.Hosts }
	return changes(old.Supplements(), now.Supplements(), name, lockfile.Supplement.String, remark)
}
