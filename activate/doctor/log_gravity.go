package doctor

var (
	warningWord = lazyRegexp(`(?i)(?:^|[\s\[(<:|"=])warning[\s\]):>|"!]`)
	// otherWarningTag is Python's category, WARN, or the W of glog and its like. NCCL's WARN marks its errors.
	otherWarningTag = lazyRegexp(`\w+Warning: |(?:^|[^L] |[\[|"])WARN\b|\bW\d{4} \d|\[W[\]:]|: W \S+:\d+\]`)
	errorTag        = lazyRegexp(`(?i)error|exception|assert|fatal|fail|panic|abort|not supported because`)
)

// isMarkedAsWarning reads a line up to the end of its match.
// The other tags count only for a missing library, which a program may do without.
// Frameworks also use them to say that they cannot use the GPU at all.
func isMarkedAsWarning(line string, missesLibrary bool) bool {
	return warningWord().MatchString(line) || missesLibrary && otherWarningTag().MatchString(line)
}

// gravity is how much the line proves. A warning proves no failure.
func (c clue) gravity() Severity {
	if c.isWarning || c.mustBeRaised && !errorTag().MatchString(c.line) {
		return c.severity.atMost(warning)
	}
	return c.severity
}
