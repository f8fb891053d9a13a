package installers

import "slices"

// OnlyPipIsSetUp reports whether the user has set up an index for pip, and none for uv.
// uv reads none of pip's settings, so it would then take packages from another place than the user's.
func OnlyPipIsSetUp() bool { return readPip().choosesIndex() && !readUV().choosesIndex() }

// HasOwnSources reports whether either installer is set up with any source of packages.
func HasOwnSources() bool {
	return slices.ContainsFunc([]indexConfig{readPip(), readUV()}, func(s indexConfig) bool {
		return s.choosesIndex() || hasText(s.links)
	})
}

func (s indexConfig) choosesIndex() bool { return s.main != "" || s.noIndex || hasText(s.extra) }

func hasText(texts []string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return text != "" })
}
