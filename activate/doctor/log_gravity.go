package doctor

var (
	// warningWord leaves out a folder of that name.
	warningWord  = lazyRegexp(`\bWARNING\b|(?i:(?:^|\s)[^\s/]*\bwarning\b|[\[|"]warning[\]|"])`)
	warningLevel = lazyRegexp(`(?i)(?:level(?:name)?|severity)["']: ?["']warning\b`)
	// otherWarningTag is Python's category, WARN, or the W of glog and its like. NCCL's WARN marks its errors.
	otherWarningTag = lazyRegexp(`\w+Warning: |(?:^|[^L] |[\[|"])WARN\b|\bW\d{4} \d|\[W[\]:]|: W \S+:\d+\]`)
	errorTag        = lazyRegexp(`(?i)error|exception|assert|fatal|fail|panic|abort|not supported because`)
)

// isMarkedAsWarning looks for a tag before the end of a match, and for a record's level on either side of it.
// The other tags count only for a missing library, which a program may do without.
// Frameworks also use them to say that they cannot use the GPU at all.
func isMarkedAsWarning(m logMessage, at []int, missesLibrary bool) bool {
	start, end := max(0, at[0]-messageReach), min(at[1], m.firstEnd)
	before, after := m.text[start:end], m.text[end:min(end+messageReach, m.firstEnd)]
	hasOtherTag := missesLibrary && otherWarningTag().MatchString(before)
	return hasOtherTag || warningWord().MatchString(before) || warningLevel().MatchString(after)
}

// gravity is how much the line proves. A warning proves no failure.
func (c clue) gravity() Severity {
	if c.isWarning || c.mustBeRaised && !errorTag().MatchString(c.line) {
		return c.severity.atMost(warning)
	}
	return c.severity
}
