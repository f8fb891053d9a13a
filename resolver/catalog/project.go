package catalog

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/table"
)

// Project is a name on a Python package index, under which NVIDIA publishes the wheels of a component.
type Project struct {
	Name      string
	Component string
	CUDA      nvidia.Major // 0 where each release's toolkit tells it
	OffPyPI   bool         // PyPI has only stubs, and the wheels are on NVIDIA's own package index
}

//go:embed data/projects.tsv
var projectTable string

var projects = sync.OnceValue(func() []Project {
	return slices.Concat(table.Read(projectTable, func(row table.Row) (all []Project) {
		for _, name := range row.Words("projects") {
			all = append(all, Project{
				Name: name, Component: row.Text("component"),
				CUDA: majorInName(name), OffPyPI: row.Text("index") == "nvidia",
			})
		}
		return all
	})...)
})

// Projects lists the projects of the named components, or of all if none is named.
func Projects(components ...string) []Project {
	return slices.DeleteFunc(slices.Clone(projects()), func(p Project) bool {
		return len(components) > 0 && !slices.Contains(components, p.Component)
	})
}

// ProjectNamed finds a project by its normalised name.
func ProjectNamed(name string) (Project, bool) {
	i := slices.IndexFunc(projects(), func(p Project) bool { return p.Name == name })
	if i < 0 {
		return Project{}, false
	}
	return projects()[i], true
}

// majorInName reads the 12 of nvidia-cublas-cu12 or tensorrt-cu12-libs.
func majorInName(name string) (cuda nvidia.Major) {
	for word := range strings.SplitSeq(name, "-") {
		cuda = max(cuda, majorAfter(word, "cu"))
	}
	return cuda
}
