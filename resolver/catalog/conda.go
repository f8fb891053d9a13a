package catalog

import (
	_ "embed"
	"strconv"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

//go:embed data/conda.tsv
var condaTable string

// AddConda adds conda-forge's packages of the releases that are older than NVIDIA's archives.
func (c *Catalog) AddConda() {
	for _, builds := range table.Read(condaTable, decodeConda) {
		for _, b := range builds {
			c.Add(b)
		}
	}
}

// decodeConda gives a build for each component that a package supplies.
func decodeConda(row table.Row) []Build {
	size, _ := strconv.ParseInt(row.Text("size"), 10, 64)
	digest, _ := artifact.ParseDigest(row.Text("sha256"))
	cuda := version.MustParse(row.Text("cuda"))
	var builds []Build
	for _, word := range row.Words("supplies") {
		name, release, _ := strings.Cut(word, "=")
		b := Build{
			Name: name, Version: version.MustParse(release),
			CUDA: nvidia.Major(cuda.Major()), Platform: artifact.X86_64,
			Kind:    artifact.KindConda,
			Archive: artifact.Archive{Path: row.Text("file"), Digest: digest, Size: artifact.Size(size)},
		}
		if cuda.Len() > 1 {
			b.Toolkits = []version.Version{cuda}
		}
		builds = append(builds, b)
	}
	return builds
}
