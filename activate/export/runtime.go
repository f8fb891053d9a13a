package export

import (
	"fmt"
	"slices"
	"strings"

	"gpuenv/activate/environ"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// gkeDriverDir is where GKE mounts the driver. It goes last on the search path, so that a
// forward-compatibility driver that the base image puts there still wins.
const gkeDriverDir = "/usr/local/nvidia/lib64"

// runtimeNeeds is what a stack needs of NVIDIA's container runtime.
type runtimeNeeds struct {
	capabilities  []string
	cuda          version.Version // the CUDA level of the oldest driver that runs the stack; zero if any does
	compatDrivers string          // more alternatives, for the older drivers that the compatibility driver serves
}

func runtimeNeedsOf(stack *lockfile.Stack) runtimeNeeds {
	needs := runtimeNeeds{
		capabilities:  []string{"compute", "utility"},
		cuda:          nvidia.ToolkitOfDriver(stack.MinDriver),
		compatDrivers: compatRequirement(stack),
	}
	decodes := slices.ContainsFunc(stack.Components, func(c lockfile.Component) bool { return c.Name == "nvjpeg" }) ||
		slices.ContainsFunc(stack.Frameworks, func(f lockfile.Framework) bool {
			return strings.HasPrefix(f.Name, "nvidia-dali")
		})
	if decodes { // both open the driver's libnvcuvid
		needs.capabilities = append(needs.capabilities, "video")
	}
	return needs
}

// addTo writes the needs into the variables of a base image.
func (n runtimeNeeds) addTo(env environ.Env) {
	env["NVIDIA_VISIBLE_DEVICES"] = "all"

	capabilities := append(splitList(env["NVIDIA_DRIVER_CAPABILITIES"], ','), n.capabilities...)
	if slices.Sort(capabilities); slices.Contains(capabilities, "all") {
		capabilities = []string{"all"}
	}
	env["NVIDIA_DRIVER_CAPABILITIES"] = strings.Join(slices.Compact(capabilities), ",")

	if folders := splitList(env["LD_LIBRARY_PATH"], ':'); !slices.Contains(folders, gkeDriverDir) {
		env["LD_LIBRARY_PATH"] = strings.Join(append(folders, gkeDriverDir), ":")
	}
	if !n.cuda.IsZero() {
		env["NVIDIA_REQUIRE_CUDA"] = n.requirement(env["NVIDIA_REQUIRE_CUDA"])
	}
}

func splitList(list string, separator rune) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == separator })
}

// requirement puts the stack's CUDA level in place of the base's, in a value of NVIDIA_REQUIRE_CUDA.
//
// In that value, spaces separate alternatives, and commas separate the conditions of each. NVIDIA's images have
// "cuda>=13.0 brand=tesla,driver>=535,driver<536 ...": their own level, then the older drivers that their
// forward-compatibility driver serves. Those alternatives stay, unless the base's level is too low for the stack.
func (n runtimeNeeds) requirement(base string) string {
	alternatives := []string{"cuda>=" + n.cuda.String() + n.compatDrivers}
	for _, alternative := range strings.Fields(base) {
		text, isLevel := strings.CutPrefix(alternative, "cuda>=")
		level, err := version.Parse(text)
		if !isLevel || err != nil {
			alternatives = append(alternatives, alternative)
		} else if level.Less(n.cuda) {
			return alternatives[0]
		}
	}
	return strings.Join(alternatives, " ")
}

// dockerfileValues gives the needs as assignments for ENV.
// Only the builder knows the base image, so the assignments extend the base's values when the image is built.
func (n runtimeNeeds) dockerfileValues() []string {
	values := []string{
		`NVIDIA_VISIBLE_DEVICES="all"`,
		fmt.Sprintf(`NVIDIA_DRIVER_CAPABILITIES="%s${NVIDIA_DRIVER_CAPABILITIES:+,$NVIDIA_DRIVER_CAPABILITIES}"`,
			strings.Join(n.capabilities, ",")),
		fmt.Sprintf(`LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}%s"`, gkeDriverDir),
	}
	if n.cuda.IsZero() {
		return values
	}
	const requirement = `NVIDIA_REQUIRE_CUDA="cuda>=%s%s${NVIDIA_REQUIRE_CUDA:+ $NVIDIA_REQUIRE_CUDA}"`
	return append(values, fmt.Sprintf(requirement, n.cuda, n.compatDrivers))
}
