package standin

import (
	"cmp"
	_ "embed"
	"fmt"
	"strings"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

// component is one release of one component, in its build for one CUDA major.
type component struct {
	nvidia.Component
	version version.Version
	toolkit version.Version // a release such as 12.4.1, or only the major outside the toolkit
}

func (c component) cuda() nvidia.Major { return nvidia.Major(c.toolkit.Major()) }

//go:embed toolkits.tsv
var toolkitTable string

func toolkitComponents() []component {
	return table.Read(toolkitTable, func(row table.Row) component {
		return component{nvidia.Named(row.Text("component")), version.MustParse(row.Text("version")), version.MustParse(row.Text("release"))}
	})
}

func parseSpecs(t T, specs ...string) []component {
	var all []component
	for _, spec := range specs {
		some, err := parseSpec(spec)
		check(t, err)
		all = append(all, some...)
	}
	return all
}

func parseSpec(spec string) ([]component, error) {
	rest, toolkit, _ := strings.Cut(spec, "@")
	name, release, _ := strings.Cut(rest, "=")
	var known []component
	for _, c := range toolkitComponents() {
		switch {
		case name == "cuda" && extends(c.toolkit, release):
			known = append(known, c)
		case c.Name == nvidia.Named(name).Name && extends(c.toolkit, toolkit) && extends(c.version, release):
			known = []component{c}
		}
	}
	if known != nil {
		return known, nil
	}
	v, badVersion := version.Parse(release)
	cuda, badToolkit := version.Parse(toolkit)
	if err := cmp.Or(badVersion, badToolkit); err != nil || name == "cuda" {
		return nil, fmt.Errorf("%q is in no release of toolkits.tsv: write NAME=VERSION@CUDA", spec)
	}
	return []component{{nvidia.Named(name), v, cuda}}, nil
}

func extends(v version.Version, prefix string) bool {
	return prefix == "" || strings.HasPrefix(v.String()+".", prefix+".")
}

// sibling is the main soname of another component in the same CUDA major.
func (c component) sibling(name string) string {
	return nvidia.Named(name).Sonames(c.cuda(), c.toolkit)[0]
}

// number returns one part of the version, or 0.
func (c component) number(i int) string {
	return append(strings.Split(c.version.String(), "."), "0", "0")[i]
}

func (c component) threeNumbers() string { return c.number(0) + "." + c.number(1) + "." + c.number(2) }
