package project

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
)

// detectTarget gives a new manifest's target, and says what it is.
func (p *Project) detectTarget(ctx context.Context) manifest.Target {
	target := p.machineTarget(ctx)
	var found []string
	if !target.Driver.IsZero() {
		found = append(found, "driver "+target.Driver.String())
	}
	for _, gpu := range target.GPUs {
		found = append(found, gpu.Name)
	}
	p.Settings.Report.Info("Target: %s, %s",
		target.Platforms[0], cmp.Or(strings.Join(found, ", "), "any driver and GPU, as this machine has none"))
	return target
}

// machineTarget describes this machine, but for what --driver and --gpus say.
func (p *Project) machineTarget(ctx context.Context) manifest.Target {
	machine, target := host.Detect(ctx), p.Settings.Target
	target.Platforms = []artifact.Platform{machine.Platform}
	if machine.SMIFailure != "" {
		p.Settings.Report.Warn("nvidia-smi gave no answer: %s", machine.SMIFailure)
	}
	if target.Driver.IsZero() {
		target.Driver = machine.Driver
	}
	if len(target.GPUs) > 0 {
		return target
	}
	for _, gpu := range machine.GPUs {
		if gpu.SM == 0 {
			p.Settings.Report.Warn("the architecture of %s is unknown; add it to [target] gpus as \"sm_XX\"", gpu.Name)
			continue
		}
		if slices.ContainsFunc(target.GPUs, func(other manifest.GPU) bool { return other.SM == gpu.SM }) {
			continue
		}
		name := strings.TrimPrefix(gpu.Name, "NVIDIA ")
		if reading, _ := nvidia.ReadStoredGPU(name); reading.SM != gpu.SM || reading.Doubt != nil {
			name = gpu.SM.String()
		}
		target.GPUs = append(target.GPUs, manifest.GPU{Name: name, SM: gpu.SM})
	}
	return target
}

// retargeted is the manifest's text with what --driver and --gpus say.
func (p *Project) retargeted() ([]byte, error) {
	return manifest.SetTarget(p.text, p.Settings.Env, p.Settings.Target)
}
