package lockfile

import (
	"cmp"

	"gpuenv/resolver/nvidia"
)

// Sonames lists the libraries that the release may have, the main one first.
// An [[archive]] has no CUDA major. If it has the name of one of NVIDIA's components, the newest major is assumed.
func (c Component) Sonames() []string {
	return nvidia.Named(c.Name).Sonames(cmp.Or(c.CUDA, nvidia.NewestMajor()), c.Version)
}
