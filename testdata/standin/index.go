package standin

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
)

// DefaultSpecs lists what the default index holds.
func DefaultSpecs() []string {
	return strings.Fields(`cuda=11.8.0 cuda=12.1.1 cuda=12.4.1 cuda=13.0.2
		cudnn=8.7.0.84@11 cudnn=8.9.2.26@11 cudnn=8.9.2.26@12 cudnn=8.9.7.29@11 cudnn=8.9.7.29@12
		cudnn=9.1.0.70@11 cudnn=9.1.0.70@12 cudnn=9.10.2.21@11 cudnn=9.10.2.21@12 cudnn=9.20.0.48@12 cudnn=9.20.0.48@13`)
}

// Index packs the components into dir, in the shape of NVIDIA's /compute folder, and adds to what is there.
// Each is listed for linux-x86_64 and linux-sbsa, both times with this machine's code.
func Index(t T, dir string, specs ...string) {
	components := parseSpecs(t, specs...)
	for i, tree := range buildAll(t, components) {
		components[i].publish(t, dir, components[i].packing(t, tree))
	}
}

// Publish is Index for one component, with files of the caller's own.
func Publish(t T, dir, spec string, files Tree) {
	c := parseSpecs(t, spec)[0]
	c.publish(t, dir, c.packing(t, files))
}

// PublishFolder is Publish for files that are too large to hold in memory or to compress. It writes one plain tar for both platforms.
func PublishFolder(t T, dir, spec, source string) {
	c := parseSpecs(t, spec)[0]
	c.publish(t, dir, func(folder string, _ artifact.Platform) string {
		name := c.archiveName(artifact.X86_64) + ".tar"
		file := filepath.Join(folder, name)
		if _, err := os.Stat(file); err != nil {
			check(t, os.MkdirAll(filepath.Dir(file), 0o755))
			check(t, exec.Command("tar", "-C", filepath.Dir(source), "-cf", file, filepath.Base(source)).Run())
		}
		return name
	})
}

// packer writes a platform's archive below a product's folder, and returns its path there.
type packer func(folder string, platform artifact.Platform) string

// object is a part of a manifest, whose values have several shapes.
type object = map[string]any

func child(parent object, key string) object {
	if parent[key] == nil {
		parent[key] = object{}
	}
	return parent[key].(object)
}

func (c component) publish(t T, dir string, pack packer) {
	if c.Keys == nil {
		t.Fatalf("standin: NVIDIA's index has no component %q", c.Name)
	}
	label, licence := c.threeNumbers(), c.Name
	if c.InToolkit() {
		label, licence = c.toolkit.String()+strings.Repeat(".0", max(0, 2-strings.Count(c.toolkit.String(), "."))), "CUDA Toolkit"
	}
	folder, name := filepath.Join(dir, c.Product, "redist"), "redistrib_"+label+".json"
	manifest := object{"release_date": "2024-01-01", "release_label": label, "release_product": c.Product}
	if earlier, err := os.ReadFile(filepath.Join(folder, name)); err == nil {
		check(t, json.Unmarshal(earlier, &manifest))
	}
	entry := child(manifest, c.Keys[0])
	entry["name"], entry["license"], entry["version"] = c.Title, licence, c.version.String()
	for _, platform := range []artifact.Platform{artifact.X86_64, artifact.SBSA} {
		if archive := describeArchive(t, folder, pack(folder, platform)); c.InToolkit() {
			entry[string(platform)] = archive
		} else {
			child(entry, string(platform))["cuda"+c.cuda().String()] = archive
		}
	}
	if variants, _ := entry["cuda_variant"].([]any); !c.InToolkit() && !slices.Contains(variants, any(c.cuda().String())) {
		entry["cuda_variant"] = append(variants, c.cuda().String())
	}
	text, err := json.MarshalIndent(manifest, "", "    ")
	check(t, err)
	Tree{name: File{Data: text}}.Write(t, folder)
	writeListing(t, folder)
}

func (c component) archiveName(platform artifact.Platform) string {
	release := c.version.String()
	if !c.InToolkit() {
		release += "_cuda" + c.cuda().String()
	}
	return path.Join(c.Keys[0], string(platform), fmt.Sprintf("%s-%s-%s-archive", c.Keys[0], platform, release))
}

func (c component) packing(t T, files Tree) packer {
	return func(folder string, platform artifact.Platform) string {
		name := c.archiveName(platform) + ".tar.xz"
		Tree{name: File{Data: files.Under(path.Base(c.archiveName(platform))).Pack(t, name)}}.Write(t, folder)
		return name
	}
}

func describeArchive(t T, folder, name string) object {
	file, err := os.Open(filepath.Join(folder, name))
	check(t, err)
	defer file.Close()
	strong, weak := sha256.New(), md5.New()
	size, err := io.Copy(io.MultiWriter(strong, weak), file)
	check(t, err)
	return object{
		"relative_path": name, "size": fmt.Sprint(size),
		"sha256": fmt.Sprintf("%x", strong.Sum(nil)), "md5": fmt.Sprintf("%x", weak.Sum(nil)),
	}
}

func writeListing(t T, folder string) {
	entries, err := os.ReadDir(folder)
	check(t, err)
	page := "<html><body><ul class='directorycontents'>\n"
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "redistrib_") {
			page += fmt.Sprintf("<li><span class='file'><a href='%s'>%[1]s</a></span></li>\n", entry.Name())
		}
	}
	Tree{"index.html": Text(page + "</ul></body></html>\n")}.Write(t, folder)
}
