package lockfile

import (
	"testing"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/version"
)

func TestNeedsFormat2(t *testing.T) {
	v := version.MustParse
	wheel := func(name string, neededBy ...string) Component {
		return Component{Name: name, Version: v("13.2.86"), CUDA: 13, Provider: FromWheel, NeededBy: neededBy, Packages: []artifact.Artifact{{Kind: artifact.KindWheel}}}
	}
	torch := func(pin string) []Framework {
		return []Framework{{Name: "torch", Needs: []Need{{Component: "cudart", Pin: v(pin)}}}}
	}
	runtime := []Component{wheel("cudart", "torch")}
	adopted, noFile := wheel("cudart", "jax"), wheel("cudart", "gpuenv.toml")
	adopted.Adopted, noFile.Packages = true, nil
	for name, c := range map[string]struct {
		stack Stack
		want  bool
	}{
		"a framework's pin":      {Stack{Frameworks: torch("13.2.86"), Components: runtime}, false},
		"the project's pin":      {Stack{Demands: []string{"pin nvidia-cuda-runtime 13.2.86"}, Components: runtime}, false},
		"what is installed":      {Stack{Components: []Component{adopted}}, false},
		"nothing to download":    {Stack{Components: []Component{noFile}}, false},
		"a lifted pin":           {Stack{Frameworks: torch("13.0.96"), Components: runtime}, true},
		"no installer brings it": {Stack{Frameworks: []Framework{{Name: "torch"}}, Components: runtime}, true},
		"a compiler's part": {Stack{Frameworks: torch("13.2.86"), Components: []Component{
			wheel("cudart", "nvcc", "torch"), {Name: "nvcc", CUDA: 13, Provider: FromArchive},
		}}, true},
	} {
		if got := c.stack.needsFormat2(); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
