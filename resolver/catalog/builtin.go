package catalog

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

var (
	//go:embed data/builds.tsv
	buildTable string
	//go:embed data/manifests.tsv
	manifestTable string
)

// Builtin returns a new copy of the catalog that is built into gpuenv.
func Builtin() *Catalog {
	c := decode(buildTable, manifestTable)
	c.addWheelTable(wheelTable)
	return c
}

func decode(builds, manifests string) *Catalog {
	c := &Catalog{builds: map[string][]Build{}}
	// Encode wrote the rows sorted and joined, so they need not go through Add.
	for _, b := range table.Read(builds, decodeBuild) {
		c.builds[b.Name] = append(c.builds[b.Name], b)
	}
	for _, row := range table.Read(manifests, func(row table.Row) table.Row { return row }) {
		for _, label := range row.Words("labels") {
			c.markRead(ManifestID{row.Text("product"), label})
		}
	}
	return c
}

// decodeRelease reads the columns that the tables of archives and of wheels share.
func decodeRelease(row table.Row) Build {
	cuda, _ := strconv.Atoi(row.Text("cuda"))
	size, _ := strconv.ParseInt(row.Text("size"), 10, 64)
	digest, _ := artifact.ParseDigest(row.Text("sha256"))
	b := Build{
		Name: row.Text("name"), Version: version.MustParse(row.Text("version")), CUDA: nvidia.Major(cuda),
		Platform: artifact.Platform("linux-" + row.Text("platform")),
		Archive:  artifact.Archive{Digest: digest, Size: artifact.Size(size)},
	}
	for _, release := range row.Words("toolkits") {
		b.Toolkits = append(b.Toolkits, version.MustParse(release))
	}
	return b
}

func encodeRelease(b Build) string {
	return fmt.Sprintf("%s\t%s\t%d\t%s\t%s\t%d\t%s",
		b.Name, b.Version, b.CUDA, strings.TrimPrefix(string(b.Platform), "linux-"),
		cell(strings.Trim(fmt.Sprint(b.Toolkits), "[]")), b.Archive.Size, b.Archive.Digest)
}

func decodeBuild(row table.Row) Build {
	b := decodeRelease(row)
	if b.Archive.Path, b.Unusable = row.Text("path"), row.Text("unusable"); b.Archive.Path == "" {
		b.Archive.Path = usualPath(b)
	}
	return b
}

// usualPath is the path that nearly every archive has, which the table therefore leaves out.
func usualPath(b Build) string {
	c := nvidia.Named(b.Name)
	if len(c.Keys) == 0 {
		return ""
	}
	variant, key, platform := "", c.Keys[0], string(b.Platform)
	if !c.InToolkit() && b.CUDA != 0 {
		variant = "_cuda" + b.CUDA.String()
	}
	return c.Product + "/redist/" + key + "/" + platform + "/" + key + "-" + platform + "-" + b.Version.String() +
		variant + "-archive.tar.xz"
}

// Encode gives the two tables from which Builtin reads the archives.
func (c *Catalog) Encode() (builds, manifests string) {
	const generated = "# Generated from NVIDIA's manifests by `make catalog`. Do not edit.\n"
	var text strings.Builder
	text.WriteString(generated + "name\tversion\tcuda\tplatform\ttoolkits\tsize\tsha256\tpath\tunusable\n")
	for _, name := range c.Names() {
		for _, b := range c.builds[name] {
			path := b.Archive.Path
			if path == usualPath(b) {
				path = ""
			}
			if !b.IsPackage() {
				fmt.Fprintf(&text, "%s\t%s\t%s\n", encodeRelease(b), cell(path), cell(b.Unusable))
			}
		}
	}
	labels := map[string][]string{}
	for id := range c.manifests {
		labels[id.Product] = append(labels[id.Product], id.Label)
	}
	manifests = generated + "product\tlabels\n"
	for _, product := range slices.Sorted(maps.Keys(labels)) {
		slices.Sort(labels[product])
		manifests += product + "\t" + strings.Join(labels[product], " ") + "\n"
	}
	return text.String(), manifests
}

func cell(text string) string {
	if text == "" {
		return "-"
	}
	return strings.Join(strings.Fields(text), " ")
}
