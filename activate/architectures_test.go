package activate

import (
	"testing"

	"gpuenv/activate/host"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
)

func TestBuildsLearnTheGPUsWhereTheMachineHasNone(t *testing.T) {
	targeting := func(gpus ...nvidia.SM) func(*observation) {
		return func(o *observation) {
			for _, sm := range gpus {
				o.env.Target.GPUs = append(o.env.Target.GPUs, manifest.GPU{SM: sm})
			}
		}
	}
	for name, c := range map[string]struct {
		nvcc         string
		change       func(*observation)
		torch, cmake string
	}{
		"the target's":          {"12.8.93", targeting(120, 80, 80), "8.0;12.0+PTX", "80-real;120"},
		"newer than nvcc":       {"12.4.131", targeting(120), "9.0+PTX", "90"},
		"never a Jetson's":      {"11.7.99", targeting(89), "8.6+PTX", "86"},
		"no target":             {"12.4.131", targeting(), "7.0;8.0;9.0+PTX", "70-real;80-real;90"},
		"no target, CUDA 13":    {"13.0.88", targeting(), "7.5;8.0;9.0+PTX", "75-real;80-real;90"},
		"no target, CUDA 11":    {"11.7.99", targeting(), "7.0;8.0+PTX", "70-real;80"},
		"a framework's bounds":  {"12.4.131", func(o *observation) { o.stack.MinSM, o.stack.MaxSM = 75, 89 }, "7.5;8.0+PTX", "75-real;80"},
		"Jetson":                {"12.6.85", func(o *observation) { o.stack.Platform = artifact.Jetson }, "7.2;8.7+PTX", "72-real;87"},
		"the user has set one":  {"12.4.131", func(o *observation) { o.caller.hasTorchArchitectures = true }, "", "70-real;80-real;90"},
		"the machine has a GPU": {"12.4.131", func(o *observation) { o.machine.GPUs = []host.GPU{{Name: "a new one"}} }, "", ""},
		"only ptxas":            {"12.4.131", func(o *observation) { o.stack.Components[0].JITOnly = true }, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			o := observed("nvcc " + c.nvcc)
			c.change(&o)
			wantVariables(t, o, map[string]string{torchArchitectures: c.torch, cmakeArchitectures: c.cmake})
		})
	}
}
