package lockfile

import (
	"cmp"

	"gpuenv/resolver/nvidia"
)

// Sonames lists the libraries that the release may have, the main one first. An [[archive]] has no CUDA
// major; under the name of one of NVIDIA's components, such as nccl, it is taken to be for the newest.
func (c Component) Sonames() []string {
	return nvidia.Named(c.Name).Sonames(cmp.Or(c.CUDA, nvidia.NewestMajor()), c.Version)
}
