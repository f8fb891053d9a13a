package perhost

import (
	_ "embed"
	"regexp"
	"slices"
	"strconv"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

//go:embed data/compat.tsv
var compatTable string

// Drivers lists conda-forge's forward-compatibility drivers for a platform, newest first.
func Drivers(platform artifact.Platform) []lockfile.Compat {
	var all []lockfile.Compat
	for _, row := range slices.Backward(rowsOf(compatTable)) {
		if platform != artifact.Jetson && serves(row, platform) {
			driver, _ := Matrix(version.MustParse(row.Text("version")))
			driver.Artifact = packageOf(row)
			all = append(all, driver)
		}
	}
	return all
}

// Matrix tells which CUDA release a compatibility driver runs, and over which branches. It leaves Artifact empty.
// The facts come from the table's newest release of that branch that is not newer than this one,
// or else from the branch's oldest.
func Matrix(release version.Version) (driver lockfile.Compat, ok bool) {
	for _, row := range rowsOf(compatTable) {
		known := version.MustParse(row.Text("version"))
		if known.Major() != release.Major() || ok && release.Less(known) {
			continue
		}
		driver, ok = lockfile.Compat{Version: release, CUDA: version.MustParse(row.Text("cuda"))}, true
		for _, text := range row.Words("branches") {
			branch, _ := strconv.Atoi(text)
			driver.Branches = append(driver.Branches, branch)
		}
	}
	return driver, ok
}

// IsConsumerGPU reports whether a product name is a GeForce's or a Titan's, on which no compatibility driver works.
// People often leave out "GeForce", so the number decides: a GeForce RTX ends in 50 to 90, a workstation card in 00.
func IsConsumerGPU(name string) bool {
	return regexp.MustCompile(`(?i)geforce|titan|gtx|rtx[ _-]*\d0[5-9]0`).MatchString(name)
}

// HasDropped reports whether a driver is too new for a GPU. When a CUDA major drops a GPU,
// the last driver that may still run it is the one of that major's first release.
func HasDropped(driver version.Version, gpu nvidia.SM) bool {
	_, lastToolkit := gpu.Toolkits()
	return !lastToolkit.IsZero() && version.New(lastToolkit.Major()+1, 0).Less(nvidia.ToolkitOfDriver(driver))
}
