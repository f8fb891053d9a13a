package export

import (
	"testing"

	"gpuenv/activate/environ"
	"gpuenv/resolver/version"
)

func TestABaseImageKeepsWhatLetsItRun(t *testing.T) {
	const (
		older  = " brand=tesla,driver>=535,driver<536 brand=nvidia,driver>=535,driver<536"
		compat = "/usr/local/cuda/compat/lib"
	)
	for _, test := range []struct{ name, stack, variable, base, want string }{
		{"no base", "12.0", "NVIDIA_REQUIRE_CUDA", "", "cuda>=12.0"},
		{"the same level", "13.0", "NVIDIA_REQUIRE_CUDA", "cuda>=13.0" + older, "cuda>=13.0" + older},
		{"a later minor", "13.0", "NVIDIA_REQUIRE_CUDA", "cuda>=13.2" + older, "cuda>=13.0" + older},
		{"a driver too old for the stack", "13.0", "NVIDIA_REQUIRE_CUDA", "cuda>=12.9" + older, "cuda>=13.0"},
		{"no level", "13.0", "NVIDIA_REQUIRE_CUDA", older, "cuda>=13.0" + older},
		{"a level with a condition", "12.0", "NVIDIA_REQUIRE_CUDA", "cuda>=11.4,brand=tesla", "cuda>=12.0 cuda>=11.4,brand=tesla"},
		{"every capability", "12.0", "NVIDIA_DRIVER_CAPABILITIES", "all", "all"},
		{"a compatibility driver", "12.0", "LD_LIBRARY_PATH", compat, compat + ":" + gkeDriverDir},
		{"GKE's folder already", "12.0", "LD_LIBRARY_PATH", compat + ":" + gkeDriverDir + ":/lib", compat + ":" + gkeDriverDir + ":/lib"},
	} {
		env := environ.Env{test.variable: test.base}
		runtimeNeeds{capabilities: []string{"compute"}, cuda: version.MustParse(test.stack)}.addTo(env)
		if got := env[test.variable]; got != test.want {
			t.Errorf("%s: %s is %q, want %q", test.name, test.variable, got, test.want)
		}
	}
}
