package pydeps

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpuenv/resolver"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/version"
)

// widestCUDA is the major that runs on the most drivers and GPUs in use.
const widestCUDA = 12

var cudaInName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:cuda|cu|nvidia)[-_]?(1\d|[89])(?:[-_.]?(\d))?(?:\D|$)`)
})

// cudaOfName reads the CUDA of a name such as cu118, cuda-12.1 or nvidia_13. It is zero for one with no number.
func cudaOfName(name string) version.Version {
	match := cudaInName().FindStringSubmatch(strings.ToLower(name))
	if match == nil {
		return version.Version{}
	}
	major, _ := strconv.Atoi(match[1])
	if minor, err := strconv.Atoi(match[2]); err == nil {
		return version.New(major, minor)
	}
	return version.New(major)
}

// cudaScore orders names such as gpu, cu118 and cuda12: no number first, then the newest.
// Where no driver is known to run a newer one, the newest CUDA 12 comes before the others.
func cudaScore(name string, knowsDriver bool) int {
	const unnumbered, preferred = 2000, 1000
	cuda := cudaOfName(name)
	if cuda.IsZero() {
		return unnumbered
	}
	return cuda.Major()*10 + cuda.Minor() + preferred*boolToInt(!knowsDriver && cuda.Major() == widestCUDA)
}

func (f *files) knowsDriver() bool { return !f.target.Driver.IsZero() }

func (f *files) suitsBuild(b frameworks.Build) bool {
	return resolver.Misfit(resolver.Request{Env: manifest.Env{Target: f.target}, Platform: artifact.X86_64}, b) == ""
}

// suitsName reports whether the target runs the CUDA in the name of a file or an extra.
func (f *files) suitsName(name string) bool {
	cuda := cudaOfName(name)
	return cuda.IsZero() || f.suitsBuild(frameworks.Build{CUDA: cuda})
}

// suitsTarget reports whether the target runs that CUDA, and some build of each framework.
func (o outcome) suitsTarget(name string) bool {
	return o.suitsName(name) && !slices.ContainsFunc(o.found.Uses, func(u frameworks.Use) bool {
		return !slices.ContainsFunc(u.Builds, o.suitsBuild)
	})
}

// agreesWithName reports whether the main framework would be locked for the CUDA major in a name.
// For example, an extra "cu12" does not agree if torch is unpinned and would get its default build, for CUDA 13.
func (o outcome) agreesWithName(name string) bool {
	cuda := cudaOfName(name)
	return cuda.IsZero() || !slices.ContainsFunc(o.found.Uses, func(u frameworks.Use) bool {
		i := slices.IndexFunc(u.Builds, o.suitsBuild)
		return slices.Contains(mainFrameworks(), u.Package) && i >= 0 && u.Builds[i].CUDA.Major() != cuda.Major()
	})
}
