package project

import (
	"regexp"

	"gpuenv/resolver/lockfile"
)

// warnOfLockedSecret notices the query of an [[archive]]'s URL, which release 0.1.0 wrote into the lock.
func (p *Project) warnOfLockedSecret() {
	if text, _ := p.read(lockfile.Name); regexp.MustCompile(`(?m)^url = "[^"]*\?`).Match(text) {
		p.Settings.Report.Warn("%s holds a URL with its query, which may be a secret; "+
			"run `gpuenv lock` to take it out, and replace any token that was committed", lockfile.Name)
	}
}
