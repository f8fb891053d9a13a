package lockfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/version"
)

// CompatName is what commands call the forward-compatibility driver.
const CompatName = "cuda-compat"

// GCC is a host compiler for nvcc. It is locked for all hosts, and fetched by those whose own will not do.
type GCC struct {
	Version  version.Version
	Forced   bool                // the manifest names it, so every host uses it
	Packages []artifact.Artifact // conda packages, all of which are needed
}

// Compat is a forward-compatibility driver. It is locked for all hosts, and used by those whose own driver is too old.
type Compat struct {
	Version  version.Version
	CUDA     version.Version // the newest CUDA release that it runs
	Branches []int           // the driver branches whose kernel modules it works with
	Artifact artifact.Artifact
}

func (g *GCC) String() string    { return manifest.GCC + " " + g.Version.String() }
func (c *Compat) String() string { return CompatName + " " + c.Version.String() }

// Components gives each package as a component to download. A nil GCC has none.
func (g *GCC) Components() []Component {
	if g == nil {
		return nil
	}
	var all []Component
	for _, a := range g.Packages {
		name, _ := artifact.ParseCondaName(a.File())
		// Static, as a compiler cannot link without libgcc.a.
		all = append(all, Component{
			Name: name.Name, Version: version.Leading(name.Version), Provider: FromConda,
			Packages: []artifact.Artifact{a}, Static: true, NeededBy: []string{manifest.GCC},
		})
	}
	return all
}

// Components gives the driver as a component to download. A nil Compat has none.
func (c *Compat) Components() []Component {
	if c == nil {
		return nil
	}
	component := Component{Name: CompatName, Version: c.Version, NeededBy: []string{manifest.Name}}
	if c.Artifact.Kind == artifact.KindArchive {
		component.Provider, component.Archive, component.Toolkit = FromArchive, c.Artifact.Archive, c.CUDA
	} else {
		component.Provider, component.Packages = FromConda, []artifact.Artifact{c.Artifact}
	}
	return []Component{component}
}

// PerHost lists the downloads that only some hosts need: those of GCC and of Compat.
func (s *Stack) PerHost() []Component {
	return slices.Concat(s.GCC.Components(), s.Compat.Components())
}

// PerHostPackage is a locked package that only some hosts fetch: a stack's GCC or its Compat, as commands show it.
type PerHostPackage struct {
	Name      string
	Version   version.Version
	Hosts     string // which hosts use it, in words
	NeededBy  string
	Downloads []Component
}

func (s PerHostPackage) String() string { return s.Name + " " + s.Version.String() }

// PerHostPackages lists the stack's compatibility driver and its GCC, if it has them.
func (s *Stack) PerHostPackages() []PerHostPackage {
	var all []PerHostPackage
	if c := s.Compat; c != nil {
		hosts := fmt.Sprintf("hosts with a driver before %d", s.MinDriver.Major())
		all = append(all, PerHostPackage{CompatName, c.Version, hosts, manifest.Name, c.Components()})
	}
	if g := s.GCC; g != nil && g.Forced {
		all = append(all, PerHostPackage{manifest.GCC, g.Version, "every host", manifest.Name, g.Components()})
	} else if g != nil {
		const hosts = "hosts whose compiler nvcc cannot use"
		all = append(all, PerHostPackage{manifest.GCC, g.Version, hosts, "nvcc", g.Components()})
	}
	return all
}

// dependsOnPerHost reports whether a gpuenv that ignored the per-host packages would serve the stack wrongly.
// A GCC that is not forced does not count, as it is only a fallback.
func (s Stack) dependsOnPerHost() bool { return s.GCC != nil && s.GCC.Forced || s.Compat != nil }

type storedGCC struct {
	Version  string
	Forced   bool
	Packages []storedPackage
}

type storedCompat struct {
	Version, CUDA string
	Branches      []int
	Kind          artifact.Kind
	File, SHA256  string
	Size          artifact.Size
}

func (stored *storedGCC) check() (*GCC, error) {
	if stored == nil {
		return nil, nil
	}
	release, err := version.Parse(stored.Version)
	if err != nil || len(stored.Packages) == 0 {
		return nil, fmt.Errorf("gcc: %w", cmp.Or(err, errors.New("it names no package")))
	}
	g := &GCC{Version: release, Forced: stored.Forced}
	for _, p := range stored.Packages {
		a, err := p.check()
		if err == nil && a.Kind != artifact.KindConda {
			err = fmt.Errorf("%q is not a conda package", a.Path)
		}
		if err != nil {
			return nil, fmt.Errorf("gcc: %w", err)
		}
		g.Packages = append(g.Packages, a)
	}
	return g, nil
}

func (stored *storedCompat) check() (*Compat, error) {
	if stored == nil {
		return nil, nil
	}
	c := &Compat{Branches: stored.Branches}
	c.Artifact = artifact.Artifact{Kind: stored.Kind, Archive: artifact.Archive{Path: stored.File, Size: stored.Size}}
	var badVersion, badCUDA error
	c.Version, badVersion = version.Parse(stored.Version)
	c.CUDA, badCUDA = version.Parse(stored.CUDA)
	err := cmp.Or(badVersion, badCUDA, c.Artifact.Check(), c.Artifact.Digest.UnmarshalText([]byte(stored.SHA256)))
	isPlausible := len(c.Branches) > 0 && stored.Kind != artifact.KindWheel && stored.Size >= 0
	if err == nil && !isPlausible {
		err = errors.New("it lists no branch, is a wheel, or has a negative size")
	}
	if err != nil {
		return nil, fmt.Errorf("compat: %w", err)
	}
	return c, nil
}

func (w *writer) gcc(g *GCC) {
	if g == nil {
		return
	}
	w.WriteString("\n[stack.gcc]\n")
	w.version("version", g.Version)
	w.flag("forced", g.Forced)
	w.packages(g.Packages)
}

func (w *writer) compat(c *Compat) {
	if c == nil {
		return
	}
	w.WriteString("\n[stack.compat]\n")
	w.version("version", c.Version)
	w.version("cuda", c.CUDA)
	fmt.Fprintf(w, "branches = %s\n", strings.ReplaceAll(fmt.Sprint(c.Branches), " ", ", "))
	w.text("kind", string(c.Artifact.Kind))
	w.text("file", c.Artifact.Path)
	w.text("sha256", c.Artifact.Digest.String())
	w.number("size", int64(c.Artifact.Size))
}
