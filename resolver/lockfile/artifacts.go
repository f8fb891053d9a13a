package lockfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// IsCustom reports whether the component is an [[archive]] of the manifest. gpuenv's tables do not describe those.
func (c Component) IsCustom() bool { return c.URL != "" }

// IsDownloadable is false for a release that only an installed package can supply.
func (c Component) IsDownloadable() bool { return c.hasArchive() || len(c.Packages) > 0 }

func (c Component) hasArchive() bool { return c.Provider != FromWheel && c.Provider != FromConda }

// Artifacts lists every file that can supply the component, in the order to try them.
// A wheel comes before an archive, as it is smaller and unpacks faster.
// The archive comes first if a build may link to the component and needs the archive's driver stub or CMake package.
func (c Component) Artifacts() []artifact.Artifact {
	if !c.hasArchive() {
		return c.Packages
	}
	archive := []artifact.Artifact{{Kind: artifact.KindArchive, Archive: c.Archive, URL: c.URL}}
	mayBeLinked := slices.Contains(c.NeededBy, "nvcc") || slices.Contains(c.NeededBy, manifest.Name)
	if facts := nvidia.Named(c.Name); mayBeLinked && (facts.HasDriverStub() || facts.HasCMakePackage()) {
		return append(archive, c.Packages...)
	}
	return slices.Concat(c.Packages, archive)
}

// needsFormat2 reports whether release 0.1.0 would miss a part of the stack.
// That release downloads only archives, and assumes that an installer brings the rest.
func (s Stack) needsFormat2() bool {
	return s.restsOnAnswer() || slices.ContainsFunc(s.Components, func(c Component) bool {
		isDownloadableWheel := c.Provider == FromWheel && c.IsDownloadable()
		return c.Provider == FromConda || isDownloadableWheel && !s.isLeftToInstaller(c)
	})
}

// isLeftToInstaller reports whether installing the project brings this very release, and nothing more of it is needed.
// A compiler needs more: it works only from a toolkit-shaped tree.
func (s Stack) isLeftToInstaller(c Component) bool {
	nvcc, hasCompiler := s.Compiler()
	isCompilerPart := hasCompiler && (c.Name == nvcc.Name || slices.Contains(c.NeededBy, nvcc.Name))
	isInstalled := c.Adopted || s.isPinnedByFramework(c) || s.isPinnedByProject(c)
	return isInstalled && !isCompilerPart
}

func (s Stack) isPinnedByFramework(c Component) bool {
	return slices.ContainsFunc(s.Frameworks, func(f Framework) bool {
		return slices.ContainsFunc(f.Needs, func(n Need) bool { return n.Component == c.Name && n.Pin.Twin(c.Version) })
	})
}

// isPinnedByProject looks for a demand such as "pin nvidia-nccl-cu12 2.27.3".
func (s Stack) isPinnedByProject(c Component) bool {
	return slices.ContainsFunc(s.Demands, func(demand string) bool {
		words := strings.Fields(demand)
		if len(words) != 3 || words[0] != "pin" && words[0] != "wheel" {
			return false
		}
		return nvidia.Named(words[1]).Name == c.Name && version.Leading(words[2]).Twin(c.Version)
	})
}

type storedPackage struct {
	Kind         artifact.Kind
	File, SHA256 string
	Size         artifact.Size
}

func (stored storedPackage) check() (artifact.Artifact, error) {
	a := artifact.Artifact{Kind: stored.Kind, Archive: artifact.Archive{Path: stored.File, Size: stored.Size}}
	if a.Kind == artifact.KindArchive || a.Size < 0 {
		return a, fmt.Errorf("the package %q is an archive, or has a negative size", stored.File)
	}
	return a, cmp.Or(a.Check(), a.Digest.UnmarshalText([]byte(stored.SHA256)))
}

func (w *writer) packages(all []artifact.Artifact) {
	if len(all) == 0 {
		return
	}
	w.WriteString("packages = [\n")
	for _, a := range all {
		fmt.Fprintf(w, "    { kind = %s, file = %s, sha256 = \"%s\"", quote(string(a.Kind)), quote(a.Path), a.Digest)
		if a.Size > 0 {
			fmt.Fprintf(w, ", size = %d", int64(a.Size))
		}
		w.WriteString(" },\n")
	}
	w.WriteString("]\n")
}

// Downloads lists all that some machine may have to download for the stack.
func (s *Stack) Downloads() []Component {
	return slices.DeleteFunc(slices.Concat(s.Components, s.PerHost()), func(c Component) bool {
		return !c.IsDownloadable()
	})
}
