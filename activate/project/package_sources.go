package project

import (
	"slices"
	"sync"

	"gpuenv/activate/internal/installers"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
)

const (
	publicPyPI = "https://pypi.org/simple"
	nvidiaPyPI = "https://pypi.nvidia.com"
	condaForge = "https://conda.anaconda.org/conda-forge"
)

// replacesIndex reports whether something else than NVIDIA's server is the index of a lock.
func (p *Project) replacesIndex(lock *lockfile.Lock) bool {
	return !p.namedSource().address.IsZero() || lock.Index != ""
}

// namedPyPI is the index of wheels that GPUENV_PYPI or the manifest names, or the zero Address.
func (p *Project) namedPyPI() artifact.Address {
	if !p.Settings.PyPI.IsZero() {
		return p.Settings.PyPI
	}
	return p.trustIfAllowed(artifact.NewAddress(p.locate(p.Manifest.PyPI)))
}

// namedConda is the same for a conda channel.
func (p *Project) namedConda() artifact.Address {
	if !p.Settings.Conda.IsZero() {
		return p.Settings.Conda
	}
	return p.trustIfAllowed(artifact.NewChannelAddress(p.locate(p.Manifest.Conda)))
}

// packageSources says where wheels and conda packages come from. Whoever replaces NVIDIA's index
// wants to control the sources, so then only those count that are named too.
func (p *Project) packageSources(isIndexReplaced bool) (pypi func() []artifact.Address, conda artifact.Address) {
	if conda = p.namedConda(); conda.IsZero() && !isIndexReplaced {
		conda = artifact.NewAddress(condaForge)
	}
	return sync.OnceValue(func() []artifact.Address {
		switch named := p.namedPyPI(); {
		case !named.IsZero():
			return []artifact.Address{named}
		case isIndexReplaced:
			return nil
		}
		return installers.Indexes(publicPyPI)
	}), conda
}

// withNVIDIAs adds NVIDIA's own package index to those of pip and uv, for the wheels that PyPI lacks.
func withNVIDIAs(indexes []artifact.Address, isNamed bool) []artifact.Address {
	isNVIDIAs := func(a artifact.Address) bool { return a.String() == nvidiaPyPI }
	if isNamed || len(indexes) == 0 || slices.ContainsFunc(indexes, isNVIDIAs) {
		return indexes
	}
	return append(slices.Clip(indexes), artifact.NewAddress(nvidiaPyPI))
}

// IsDefaultSource reports whether an address is one of NVIDIA's indexes, PyPI or conda-forge.
// Any other is named before its first download.
func IsDefaultSource(a artifact.Address) bool {
	return slices.Contains([]string{nvidia.Index, nvidiaPyPI, publicPyPI, condaForge}, a.String())
}
