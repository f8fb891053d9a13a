// Package perhost holds the facts about what a stack needs only on some hosts: a GCC that its nvcc accepts,
// and a forward-compatibility driver. `make host-packages` writes the tables of their packages.
package perhost

import (
	"strconv"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/table"
)

// serves reports whether a row's package is for a platform. conda has one name for both of NVIDIA's Arm platforms.
func serves(row table.Row, platform artifact.Platform) bool {
	return (row.Text("platform") == "linux-64") == (platform == artifact.X86_64)
}

func packageOf(row table.Row) artifact.Artifact {
	size, _ := strconv.ParseInt(row.Text("size"), 10, 64)
	digest, _ := artifact.ParseDigest(row.Text("sha256"))
	file := artifact.Archive{Path: row.Text("file"), Digest: digest, Size: artifact.Size(size)}
	return artifact.Artifact{Kind: artifact.KindConda, Archive: file}
}

func rowsOf(text string) []table.Row {
	return table.Read(text, func(row table.Row) table.Row { return row })
}

// Licence returns the licence of a package in the tables, as conda-forge states it, or "".
func Licence(a artifact.Artifact) string {
	for _, row := range append(rowsOf(gccTable), rowsOf(compatTable)...) {
		if row.Text("file") == a.Path {
			return row.Text("licence")
		}
	}
	return ""
}
