package artifact

import (
	"fmt"
	"slices"
	"strings"
)

// Platform is a kind of Linux machine, in NVIDIA's spelling.
type Platform string

const (
	X86_64 Platform = "linux-x86_64"
	SBSA   Platform = "linux-sbsa"    // Arm servers
	Jetson Platform = "linux-aarch64" // NVIDIA keeps this name for Jetson
)

// Platforms lists every platform that gpuenv locks for.
func Platforms() []Platform { return []Platform{X86_64, SBSA, Jetson} }

// ParsePlatform reads a platform's name in any letter case.
func ParsePlatform(text string) (Platform, error) {
	platform := Platform(strings.ToLower(strings.TrimSpace(text)))
	if !slices.Contains(Platforms(), platform) {
		return "", fmt.Errorf("%q is not a platform: use %s, %s (Arm servers) or %s (Jetson)",
			text, X86_64, SBSA, Jetson)
	}
	return platform, nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (p *Platform) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePlatform(string(text))
	return err
}
