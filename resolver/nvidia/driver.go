package nvidia

import (
	_ "embed"
	"sync"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

type toolkitRow struct{ release, driver, floor version.Version }

//go:embed data/toolkits.tsv
var toolkitTable string

var toolkits = sync.OnceValue(func() []toolkitRow {
	return table.Read(toolkitTable, func(row table.Row) toolkitRow {
		return toolkitRow{
			version.MustParse(row.Text("release")),
			version.MustParse(row.Text("driver")), version.MustParse(row.Text("floor")),
		}
	})
})

// NewestMajor is the newest CUDA major in the tables.
func NewestMajor() Major { return Major(toolkits()[len(toolkits())-1].release.Major()) }

// toolkitFor returns the newest row of release's major that is not after it, else that major's first.
// A release beyond the tables gets the last row, which is then only a lower bound.
func toolkitFor(release version.Version) toolkitRow {
	var found toolkitRow
	for _, row := range toolkits() {
		firstOfMajor := row.release.Major() == release.Major() && found.release.Major() != release.Major()
		if firstOfMajor || !release.Less(row.release) {
			found = row
		}
	}
	return found
}

// DriverFloor is the oldest driver that runs a toolkit release, through minor-version compatibility.
func DriverFloor(release version.Version) version.Version { return toolkitFor(release).floor }

// FullDriver is the oldest driver with every feature of a toolkit release, such as compiling its PTX.
func FullDriver(release version.Version) version.Version { return toolkitFor(release).driver }

//go:embed data/jetson.tsv
var jetsonTable string

// FullDriverOn is FullDriver for one platform. On Jetson an older number may do.
func FullDriverOn(platform artifact.Platform, release version.Version) version.Version {
	full := FullDriver(release)
	if platform != artifact.Jetson {
		return full
	}
	for _, row := range table.Read(jetsonTable, func(row table.Row) table.Row { return row }) {
		driver, cuda := version.MustParse(row.Text("driver")), version.MustParse(row.Text("cuda"))
		if !cuda.Less(release.Prefix(2)) && driver.Less(full) {
			return driver
		}
	}
	return full
}

// ToolkitOfDriver is the CUDA major.minor that a driver's branch supports in full, or the zero version.
func ToolkitOfDriver(driver version.Version) version.Version {
	var newest version.Version
	for _, row := range toolkits() {
		if row.driver.Major() <= driver.Major() {
			newest = row.release.Prefix(2)
		}
	}
	return newest
}
