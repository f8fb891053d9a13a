package project

import "gpuenv/resolver/artifact"

// addConda lets the solver choose conda-forge's packages. Beside another index than NVIDIA's, that takes a named channel.
func (r *releases) addConda(channel artifact.Address) {
	if r.isBuiltin || !channel.IsZero() {
		r.AddConda()
	}
}
