package perhost

import (
	"slices"
	"strings"
	"testing"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/version"
)

func TestEveryCompilerIsWhole(t *testing.T) {
	for _, platform := range artifact.Platforms() {
		compilers := Compilers(platform)
		if len(compilers) == 0 {
			t.Errorf("%s has no compiler", platform)
		}
		for _, g := range compilers {
			for _, name := range []string{"gcc_impl_", "gxx_impl_", "binutils_impl_", "ld_impl_", "libstdcxx-devel_", "sysroot_"} {
				if !slices.ContainsFunc(g.Components(), func(c lockfile.Component) bool { return strings.HasPrefix(c.Name, name) }) {
					t.Errorf("%v for %s lacks %s", &g, platform, name)
				}
			}
			for _, a := range g.Packages {
				isForArm := strings.Contains(a.Path, "aarch64")
				if a.Check() != nil || a.Digest.IsZero() || a.Size == 0 || Licence(a) == "" || isForArm == (platform == artifact.X86_64) {
					t.Errorf("%v for %s has the package %v", &g, platform, a)
				}
			}
		}
	}
}

func TestLimits(t *testing.T) {
	for _, test := range []struct {
		nvcc, glibc string
		gcc         int
		clashes     bool
	}{
		{"11.4.48", "2.31", 9, false}, {"11.4.120", "2.40", 10, false}, {"11.8.89", "2.41", 11, true}, {"12.6.85", "2.41", 13, true},
		{"12.9.86", "2.42", 14, true}, {"13.0.88", "2.41", 15, false}, {"13.1.115", "2.42", 15, true}, {"13.2.51", "2.43", 15, false},
	} {
		limits := LimitsOf(version.MustParse(test.nvcc))
		if limits.GCC != test.gcc || limits.ClashesWith(version.MustParse(test.glibc)) != test.clashes || limits.ClashesWith(version.Version{}) {
			t.Errorf("%+v: got %+v", test, limits)
		}
	}
}

func TestConsumerGPUs(t *testing.T) {
	for _, name := range []string{"RTX 4090", "rtx3060ti", "NVIDIA GeForce RTX 5090", "GTX 1080", "Titan V"} {
		if !IsConsumerGPU(name) {
			t.Errorf("%s is a consumer GPU", name)
		}
	}
	for _, name := range []string{"A100", "sm_89", "RTX A6000", "RTX 6000 Ada", "Quadro RTX 8000", "RTX PRO 6000", "L40S"} {
		if IsConsumerGPU(name) {
			t.Errorf("%s is no consumer GPU", name)
		}
	}
}
