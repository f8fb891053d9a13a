package export

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/table"
)

// These are the parts of CycloneDX 1.5 that a lock can fill. It has no time, so equal locks give equal bytes.
type (
	bom struct {
		Format       string `json:"bomFormat"`
		SpecVersion  string `json:"specVersion"`
		SerialNumber string `json:"serialNumber"`
		Version      int    `json:"version"`
		Metadata     struct {
			Tools struct {
				Components []bomComponent `json:"components"`
			} `json:"tools"`
			Component bomComponent `json:"component"`
		} `json:"metadata"`
		Components   []bomComponent  `json:"components"`
		Dependencies []bomDependency `json:"dependencies"`
	}
	bomComponent struct {
		Type        string         `json:"type"`
		Ref         string         `json:"bom-ref,omitempty"`
		Publisher   string         `json:"publisher,omitempty"`
		Name        string         `json:"name"`
		Version     string         `json:"version,omitempty"`
		Description string         `json:"description,omitempty"`
		Hashes      []bomHash      `json:"hashes,omitempty"`
		Licences    []bomLicence   `json:"licenses,omitempty"`
		PackageURL  string         `json:"purl,omitempty"`
		References  []bomReference `json:"externalReferences,omitempty"`
		Properties  []bomProperty  `json:"properties,omitempty"`
	}
	bomHash struct {
		Algorithm string          `json:"alg"`
		Content   artifact.Digest `json:"content"`
	}
	bomLicence struct {
		Terms struct {
			Name string `json:"name"`
			URL  string `json:"url,omitempty"`
		} `json:"license"`
	}
	bomReference struct {
		Type string `json:"type"`
		URL  string `json:"url"`
	}
	bomProperty struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	}
	bomDependency struct {
		Ref       string   `json:"ref"`
		DependsOn []string `json:"dependsOn"`
	}
)

func billOfMaterials(ctx context.Context, r request) ([]byte, error) {
	lock, stack, err := r.stack(ctx)
	if err != nil {
		return nil, err
	}
	b := bom{Format: "CycloneDX", SpecVersion: "1.5", Version: 1}
	b.Components, b.Dependencies = []bomComponent{}, dependencies(stack)
	b.Metadata.Tools.Components = []bomComponent{
		{Type: "application", Name: "gpuenv", Version: r.Release, Description: signature},
	}
	b.Metadata.Component = bomComponent{
		Type: "application", Ref: projectRef, Name: r.title(),
		Properties: []bomProperty{
			{"gpuenv:env", stack.Env},
			{"gpuenv:platform", string(stack.Platform)},
			{"gpuenv:min-driver", stack.MinDriver.String()},
		},
	}
	for _, c := range stack.Components {
		b.Components = append(b.Components, describe(lock, c))
	}
	b.addPerHostPackages(lock, stack)
	id := artifact.Sum(toJSON(b, ""))
	id[6], id[8] = id[6]&0x0f|0x50, id[8]&0x3f|0x80 // a name-based UUID
	b.SerialNumber = fmt.Sprintf("urn:uuid:%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16])
	return toJSON(b, "  "), nil
}

const projectRef = "project"

func refOf(c lockfile.Component) string {
	if c.CUDA == 0 {
		return c.Name + "@" + c.Version.String()
	}
	return fmt.Sprintf("%s@%s+cuda%d", c.Name, c.Version, c.CUDA)
}

func describe(lock *lockfile.Lock, c lockfile.Component) bomComponent {
	described := bomComponent{Type: "library", Ref: refOf(c), Name: c.Name, Version: c.Version.String()}
	described.Properties = []bomProperty{{"gpuenv:provider", string(c.Provider)}}
	namespace, known := "", nvidia.Named(c.Name)
	if !c.IsCustom() { // of an [[archive]] neither the maker nor the licence is known
		namespace, described.Publisher, described.Description = "nvidia/", "NVIDIA", known.Title
		described.Licences = []bomLicence{licenceOf(known)}
		described.Properties = append(described.Properties, bomProperty{"gpuenv:cuda", c.CUDA.String()})
	}
	// Any of the packages may be what a machine has taken, so an audit needs them all.
	for _, a := range c.Packages {
		described.Properties = append(described.Properties, bomProperty{"gpuenv:package", packageURL(a)})
	}
	switch {
	case c.Provider == lockfile.FromArchive:
		described.Hashes = []bomHash{{"SHA-256", c.Archive.Digest}}
		described.PackageURL = fmt.Sprintf("pkg:generic/%s%s@%s?checksum=sha256:%s",
			namespace, url.PathEscape(c.Name), c.Version, c.Archive.Digest)
		described.References = []bomReference{{"distribution", strings.ReplaceAll(lock.URL(c), " ", "%20")}}
	case len(c.Packages) > 0:
		described.Hashes, described.PackageURL = []bomHash{{"SHA-256", c.Packages[0].Digest}}, packageURL(c.Packages[0])
	case known.Wheel(c.CUDA) != "":
		described.PackageURL = "pkg:pypi/" + known.Wheel(c.CUDA) + "@" + described.Version
	}
	return described
}

// packageURL names one file of a wheel or a conda package.
// The qualifiers are in the order of their names, as the purl standard wants.
func packageURL(a artifact.Artifact) string {
	if wheel, err := artifact.ParseWheelName(a.File()); err == nil {
		return fmt.Sprintf("pkg:pypi/%s@%s?checksum=sha256:%s&file_name=%s",
			wheel.Project, url.QueryEscape(wheel.Version), a.Digest, url.QueryEscape(a.File()))
	}
	conda, _ := artifact.ParseCondaName(a.File())
	return fmt.Sprintf("pkg:conda/%s@%s?build=%s&channel=conda-forge&checksum=sha256:%s&subdir=%s&type=%s",
		url.QueryEscape(conda.Name), url.QueryEscape(conda.Version), url.QueryEscape(conda.Build),
		a.Digest, path.Dir(a.Path), conda.Format)
}

//go:embed data/licences.tsv
var licenceTable string

func licenceOf(c nvidia.Component) (licence bomLicence) {
	names := map[string]string{}
	for _, row := range table.Read(licenceTable, func(row table.Row) table.Row { return row }) {
		names[row.Text("covers")] = row.Text("licence")
	}
	licence.Terms.Name = cmp.Or(names[c.Name], names[c.Product], "NVIDIA "+c.Title+" license")
	if len(c.Keys) > 0 { // every license_path in NVIDIA's manifests has this form
		licence.Terms.URL = fmt.Sprintf("%s/%s/redist/%s/LICENSE.txt", nvidia.Index, c.Product, c.Keys[0])
	}
	return licence
}

// dependencies turns each component's NeededBy into the edges of a bill of materials.
// What the manifest or a framework needs becomes a dependency of the project.
func dependencies(stack *lockfile.Stack) []bomDependency {
	all := []bomDependency{{projectRef, []string{}}}
	for _, c := range stack.Components {
		all = append(all, bomDependency{refOf(c), []string{}})
	}
	for _, needed := range stack.Components {
		users := 0
		for i, user := range stack.Components {
			isUser := func(by string) bool { return by == user.Name || by == user.String() }
			if user.CUDA == needed.CUDA && slices.ContainsFunc(needed.NeededBy, isUser) {
				all[i+1].DependsOn = append(all[i+1].DependsOn, refOf(needed))
				users++
			}
		}
		if users < max(len(needed.NeededBy), 1) || slices.Contains(needed.NeededBy, manifest.Name) {
			all[0].DependsOn = append(all[0].DependsOn, refOf(needed))
		}
	}
	return all
}
