package activate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"gpuenv/activate/environ"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
)

const (
	torchArchitectures = "TORCH_CUDA_ARCH_LIST"
	cmakeArchitectures = "CUDAARCHS"
)

// architectureChanges tell builds which GPUs to compile for, where the machine has no GPU for them to detect.
func (p plan) architectureChanges() []environ.Change {
	// On WSL2 only nvidia-smi lists the GPUs, and only `sync` starts it, so there a driver counts as a GPU.
	if hasGPU := len(p.machine.GPUs) > 0 || p.machine.WSL && p.machine.driver != ""; hasGPU {
		return nil
	}
	architectures := architecturesFor(p.stack, p.env.Target.GPUs)
	if len(architectures) == 0 {
		return nil
	}
	var forTorch, forCMake []string
	for i, sm := range architectures {
		torch, cmake := fmt.Sprintf("%d.%d", sm/10, sm%10), strconv.Itoa(int(sm))
		// The last one comes with PTX, which the driver compiles for any later GPU.
		if i == len(architectures)-1 {
			torch += "+PTX"
		} else {
			cmake += "-real"
		}
		forTorch, forCMake = append(forTorch, torch), append(forCMake, cmake)
	}
	var changes []environ.Change
	if !p.caller.hasTorchArchitectures {
		changes = append(changes, set(torchArchitectures, strings.Join(forTorch, ";")))
	}
	if !p.caller.hasCMakeArchitectures {
		changes = append(changes, set(cmakeArchitectures, strings.Join(forCMake, ";")))
	}
	return changes
}

// architecturesFor lists what the stack's nvcc should compile for, oldest first. It is empty without an nvcc.
func architecturesFor(stack *lockfile.Stack, gpus []manifest.GPU) []nvidia.SM {
	nvcc, ok := stack.Compiler()
	if !ok {
		return nil
	}
	release := nvcc.Version.Prefix(2)
	known := slices.DeleteFunc(nvidia.Architectures(), func(sm nvidia.SM) bool {
		first, last := sm.Toolkits()
		return release.Less(first) || !last.IsZero() && last.Less(release)
	})
	var chosen []nvidia.SM
	for _, gpu := range gpus {
		// A GPU that nvcc does not know gets the nearest older architecture, whose code or PTX runs on it.
		for _, sm := range slices.Backward(known) {
			if sm == gpu.SM || sm < gpu.SM && !sm.IsTegra() {
				chosen = append(chosen, sm)
				break
			}
		}
	}
	if len(gpus) == 0 {
		chosen = defaultArchitectures(stack, known)
	}
	slices.Sort(chosen)
	return slices.Compact(chosen)
}

// defaultArchitectures covers every GPU from Volta on that the stack runs on, with one architecture a generation.
// That is enough, as machine code runs on the later GPUs of its generation, and Hopper's PTX on later generations.
func defaultArchitectures(stack *lockfile.Stack, known []nvidia.SM) []nvidia.SM {
	const volta, hopper nvidia.SM = 70, 90
	fitting := slices.DeleteFunc(slices.Clone(known), func(sm nvidia.SM) bool {
		isOutsideStack := sm < stack.MinSM || stack.MaxSM != 0 && sm > stack.MaxSM
		isOutsideDefaults := sm < volta || sm > hopper
		isForOtherPlatform := sm.IsTegra() != (stack.Platform == artifact.Jetson)
		return isOutsideDefaults || isOutsideStack || isForOtherPlatform
	})
	return slices.CompactFunc(fitting, func(a, b nvidia.SM) bool { return a/10 == b/10 })
}
