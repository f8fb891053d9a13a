package project

import (
	"slices"

	"gpuenv/resolver"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

func isInDoubt(gpu manifest.GPU) bool { return gpu.Doubt != nil }

// checkGPUNames refuses to solve anew for a GPU whose name is in doubt.
// A stack that is fresh, and is not being upgraded, keeps the reading that it was locked with.
func (p *Project) checkGPUNames(requests []resolver.Request, upgrade resolver.Upgrade) error {
	for _, r := range requests {
		i := slices.IndexFunc(r.Env.Target.GPUs, isInDoubt)
		if i < 0 {
			continue
		}
		if r.Previous != nil && !upgrade.Any() {
			// As in Check, what is installed has no bearing on whether a stack is fresh.
			written, err := p.request(r.Env, r.Platform, r.Previous, installation{})
			if err != nil {
				return err
			}
			if len(p.stalenessOf(written, r.Previous)) == 0 {
				continue
			}
		}
		gpu := r.Env.Target.GPUs[i]
		return problem.BadInput("%s: gpus: %w", gpu.At, gpu.Doubt).
			Hint("`nvidia-smi --query-gpu=compute_cap --format=csv` shows the architecture: 8.9 is sm_89")
	}
	p.warnOfGPUNames()
	return nil
}

// warnOfGPUNames warns of each name that is in doubt, once in a command. Call it only where the lock is fresh for them.
func (p *Project) warnOfGPUNames() {
	for _, env := range p.Manifest.Envs {
		for _, gpu := range env.Target.GPUs {
			if isInDoubt(gpu) && !slices.Contains(p.doubtedGPUs, gpu.Name) {
				p.doubtedGPUs = append(p.doubtedGPUs, gpu.Name)
				const format = "%s: gpus: %v; the lock is for %s, and cannot be changed until you do"
				p.Settings.Report.Warn(format, gpu.At, gpu.Doubt, gpu.SM)
			}
		}
	}
}
