package pydeps

import (
	"slices"
	"strings"

	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

// ForInstaller is what an installer needs to know of the files, beyond their packages.
type ForInstaller struct {
	AllowedPython pypi.Specifier
	PinnedPython  pypi.Specifier // from .python-version, if that is allowed
	IndexOptions  []string       // lines of requirements files, such as "--index-url URL"
	Folders       []Folder       // the project's own that are required
	WorkingFolder string         // where the paths of a requirements file count from; "" for the project's root
	Archives      []string       // the URLs of source archives that are required under no name
}

// Folder is a Python package that lies in the project.
type Folder struct {
	Path   string // relative to the project
	Extras []string
}

func (f *ForInstaller) addOption(o option) {
	isAboutIndexes := o.namesIndex() || slices.Contains([]string{"--no-index", "--trusted-host", "--pre"}, o.name)
	if isAboutIndexes && len(f.IndexOptions) < maxMentions {
		f.IndexOptions = append(f.IndexOptions, strings.TrimSpace(o.name+" "+o.value))
	}
}

// repositoryURL writes a git source of Poetry's as pip takes it.
func repositoryURL(repository, revision, subdirectory string) string {
	url := "git+" + repository
	if revision != "" {
		url += "@" + revision
	}
	if subdirectory != "" {
		url += "#subdirectory=" + subdirectory
	}
	return url
}

// PythonMinors lists the releases of Python in the order that a reading prefers them.
func PythonMinors() []version.Version {
	var all []version.Version
	for _, minor := range pythonMinors() {
		all = append(all, version.New(3, minor))
	}
	return all
}
