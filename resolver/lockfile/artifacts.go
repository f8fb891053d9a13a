package lockfile

import (
	"cmp"
	"fmt"
	"slices"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
)

// IsCustom reports whether the component is an [[archive]] of the manifest. No table describes such a one.
func (c Component) IsCustom() bool { return c.URL != "" }

// IsDownloadable is false for a release that only an installed package can supply.
func (c Component) IsDownloadable() bool { return c.hasArchive() || len(c.Packages) > 0 }

func (c Component) hasArchive() bool { return c.Provider != FromWheel && c.Provider != FromConda }

// Artifacts lists every file that can supply the component, in the order to try them.
// A wheel comes before an archive, as it is smaller and unpacks faster.
func (c Component) Artifacts() []artifact.Artifact {
	if !c.hasArchive() {
		return c.Packages
	}
	archive := []artifact.Artifact{{Kind: artifact.KindArchive, Archive: c.Archive, URL: c.URL}}
	mayBeLinked := slices.Contains(c.NeededBy, "nvcc") || slices.Contains(c.NeededBy, manifest.Name)
	if mayBeLinked && nvidia.Named(c.Name).HasDriverStub() {
		return append(archive, c.Packages...)
	}
	return slices.Concat(c.Packages, archive)
}

// needsFormat2 reports whether release 0.1.0 would miss something of the stack. It downloads only archives,
// and leaves the rest to a framework's installer.
func (s Stack) needsFormat2() bool {
	return slices.ContainsFunc(s.Components, func(c Component) bool {
		return c.Provider == FromConda || c.Provider == FromWheel && c.IsDownloadable() && !s.isLeftToInstaller(c, len(s.Components))
	})
}

// isLeftToInstaller reports whether a framework or a dependency file asks for c, or for a component that needs it.
func (s Stack) isLeftToInstaller(c Component, depth int) bool {
	return c.Adopted || depth > 0 && slices.ContainsFunc(c.NeededBy, func(by string) bool {
		i := slices.IndexFunc(s.Components, func(user Component) bool { return user.Name == by })
		if i < 0 {
			return by != manifest.Name
		}
		return s.isLeftToInstaller(s.Components[i], depth-1)
	}) && len(c.Overrides) == 0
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
	return slices.DeleteFunc(slices.Concat(s.Components, s.PerHost()), func(c Component) bool { return !c.IsDownloadable() })
}
