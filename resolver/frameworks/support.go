package frameworks

import (
	"slices"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// Support is how a build reaches a GPU.
type Support int

const (
	NoCode      Support = iota // it has neither machine code nor PTX for the GPU
	PredatesGPU                // its CUDA release could not compile for the GPU, and whether it has PTX is not known
	// Neither its device code nor its CUDA minor is known, and the GPU came within its major.
	UnknownCode
	OnlyPTX      // the driver must compile its PTX
	PresumedCode // its device code is not known, and its CUDA release compiles for the GPU
	MachineCode
)

// SupportOf says how the build reaches a GPU.
func (b Build) SupportOf(gpu nvidia.SM) Support {
	switch {
	case gpu < b.MinSM:
		return NoCode
	case len(b.SM) > 0:
		return supportBy(b.SM, b.PTX, gpu)
	}
	first := gpu.FirstToolkitThatRuns()
	isOlder := !b.CUDA.IsZero() && b.CUDA.Prefix(2).Less(first)
	isMinorUnknown := b.CUDA == version.New(first.Major())
	switch {
	case !isOlder, isMinorUnknown && !b.bringsOwnKernels():
		return PresumedCode
	case isMinorUnknown:
		return UnknownCode
	case b.row != nil && b.row.hasNoPTX:
		return NoCode
	}
	return PredatesGPU
}

func supportBy(machineCode []nvidia.SM, ptx, gpu nvidia.SM) Support {
	switch {
	case slices.ContainsFunc(machineCode, func(sm nvidia.SM) bool { return sm.RunsOn(gpu) }):
		return MachineCode
	case ptx != 0 && ptx <= gpu:
		return OnlyPTX
	}
	return NoCode
}

// bringsOwnKernels is false for a build whose GPUs something else decides. vLLM is compiled with the toolkit of its
// PyTorch, and CuPy compiles with the locked NVRTC when it runs.
func (b Build) bringsOwnKernels() bool {
	required, _ := b.Opens()
	return Follows(b.Package) == "" && !slices.Contains(required, "nvrtc")
}

// LinksPTX reports whether the build turns PTX into machine code itself, with nvJitLink.
func (b Build) LinksPTX() bool {
	required, _ := b.Opens()
	return slices.ContainsFunc(required, func(name string) bool { return nvidia.Named(name).IsLinker() })
}
