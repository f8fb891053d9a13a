package installers

import "slices"

// OnlyPipIsSetUp reports whether the user has told pip where packages come from, and has not told uv.
// uv reads none of pip's settings, so it would then take packages from another place than the user's.
func OnlyPipIsSetUp() bool { return readPip().choosesIndex() && !readUV().choosesIndex() }

// HasOwnSources reports whether either installer is told of any source of packages.
func HasOwnSources() bool {
	return slices.ContainsFunc([]setup{readPip(), readUV()}, func(s setup) bool { return s.choosesIndex() || hasText(s.links) })
}

func (s setup) choosesIndex() bool { return s.main != "" || s.noIndex || hasText(s.extra) }

func hasText(texts []string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return text != "" })
}
