package frameworks

import (
	"testing"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
)

func TestCompilingPackagesNameRealThings(t *testing.T) {
	for name, c := range compilingPackages() {
		if name != pypi.Normalize(name) {
			t.Errorf("%s is not a normalised name", name)
		}
		for _, library := range c.Libraries {
			if component, _ := nvidia.Lookup(library); component.Name != library {
				t.Errorf("%s needs %s, which is no component", name, library)
			}
		}
	}
}
