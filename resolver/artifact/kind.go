package artifact

import (
	"fmt"
	"path"
	"strings"
)

// Kind says where an artifact is published, and how its files are laid out.
type Kind string

const (
	KindArchive Kind = "archive" // one of NVIDIA's index, or an [[archive]] of the manifest
	KindWheel   Kind = "wheel"   // on a Python package index
	KindConda   Kind = "conda"   // in a conda channel
)

// Artifact is a file that can supply a component.
type Artifact struct {
	Kind Kind
	// Its Path lies below the source of its kind: a wheel's is its file name, and a conda package's is SUBDIR/FILE.
	Archive
	URL string // only for an [[archive]], which is its own source
}

// File is the artifact's file name.
func (a Artifact) File() string { return path.Base(a.Path) }

// MirrorPath is where a mirror keeps the artifact.
func (a Artifact) MirrorPath() string {
	switch a.Kind {
	case KindWheel:
		return "wheels/" + a.Path
	case KindConda:
		return "conda/" + a.Path
	}
	return a.Path
}

// Check refuses a path that does not suit the kind, or that could leave its folder.
func (a Artifact) Check() error {
	if err := CheckPath(a.Path); err != nil {
		return err
	}
	switch folders := strings.Count(a.Path, "/"); a.Kind {
	case KindArchive:
		return nil
	case KindWheel:
		if _, err := ParseWheelName(a.Path); err != nil || folders > 0 {
			return fmt.Errorf("%q is not the file name of a wheel", a.Path)
		}
		return nil
	case KindConda:
		if _, err := ParseCondaName(a.File()); err != nil || folders != 1 {
			return fmt.Errorf("%q is not a conda package's SUBDIR/FILE", a.Path)
		}
		return nil
	}
	return fmt.Errorf("the kind %q is none of archive, wheel and conda", a.Kind)
}

// WheelName is what a wheel's file name tells.
type WheelName struct {
	Project   string // normalised: "nvidia-cublas-cu12"
	Version   string
	Platforms []string // its platform tags
}

// ParseWheelName reads NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl.
func ParseWheelName(file string) (WheelName, error) {
	stem, isWheel := strings.CutSuffix(file, ".whl")
	parts := strings.Split(stem, "-")
	hasAllParts := len(parts) == 5 || len(parts) == 6
	if !isWheel || !hasAllParts || strings.Trim(parts[0], "._") == "" {
		return WheelName{}, fmt.Errorf("%q is not the file name of a wheel", file)
	}
	words := strings.FieldsFunc(strings.ToLower(parts[0]), func(r rune) bool { return r == '_' || r == '.' })
	return WheelName{strings.Join(words, "-"), parts[1], strings.Split(parts[len(parts)-1], ".")}, nil
}

// CondaName is what a conda package's file name tells.
type CondaName struct {
	Name, Version, Build string
	Format               string // "conda" or "tar.bz2"
}

// ParseCondaName reads NAME-VERSION-BUILD.conda or NAME-VERSION-BUILD.tar.bz2. Only the name may hold a hyphen.
func ParseCondaName(file string) (CondaName, error) {
	for _, format := range []string{"conda", "tar.bz2"} {
		stem, hasFormat := strings.CutSuffix(file, "."+format)
		parts := strings.Split(stem, "-")
		if n := len(parts); hasFormat && n >= 3 {
			return CondaName{strings.Join(parts[:n-2], "-"), parts[n-2], parts[n-1], format}, nil
		}
	}
	return CondaName{}, fmt.Errorf("%q is not the file name of a conda package", file)
}
