package catalog

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func entry(path string, digit int) string {
	return fmt.Sprintf(`{"relative_path": %q, "size": "5", "sha256": %q}`, path, strings.Repeat(fmt.Sprint(digit), 64))
}

func TestOddManifests(t *testing.T) {
	var c Catalog
	for id, text := range map[ManifestID]string{
		{"cuda", "11.2.2"}:          `{"libnvidia_nscq": {"460.32": {"linux": "a.tar.gz"}}, "release_date": "2021"}`,
		{"cuda", "12.6.2"}:          `{"cuda_cudart": {"version": "12.6.77", "linux-x86_64": ` + entry("a", 1) + `}}`,
		{"cuda", "12.6.3"}:          `{"cuda_cudart": {"version": "12.6.77", "linux-x86_64": ` + entry("a", 1) + `, "linux-ppc64le": ` + entry("p", 1) + `}}`,
		{"cuda", "13.4.0"}:          `{"libnew": {"version": "01.2", "linux-all": ` + entry("../../../pool/b", 2) + `}}`,
		{"cudnn", "9.0.0"}:          `{"cudnn": {"version": "9.0.0.312", "cuda_variant": ["11", "13.2"], "linux-sbsa": {"cuda13.2": ` + entry("c", 3) + `}}}`,
		{"nccl", "2.29.3-cuda12.9"}: `{"nccl": {"version": "2.29.3", "linux-x86_64": ` + entry("d", 4) + `}}`,
		{"nccl", "2.29.3-cuda13.1"}: `{"nccl": {"version": "2.29.3", "linux-x86_64": ` + entry("d", 5) + `}}`,
	} {
		if err := c.AddManifest(id, []byte(text)); err != nil {
			t.Fatal(err)
		}
	}
	var got strings.Builder
	for _, name := range c.Names() {
		for _, b := range c.Builds(name) {
			fmt.Fprintln(&got, b.Name, b.Version, b.CUDA, b.Platform, b.Toolkits, b.Unusable != "")
		}
	}
	const want = `cudart 12.6.77 12 linux-x86_64 [12.6.2 12.6.3] false
cudnn 9.0.0.312 13 linux-sbsa [] false
libnew 01.2 13 linux-aarch64 [13.4.0] true
libnew 01.2 13 linux-sbsa [13.4.0] true
libnew 01.2 13 linux-x86_64 [13.4.0] true
nccl 2.29.3 12 linux-x86_64 [] true
nccl 2.29.3 13 linux-x86_64 [] true
`
	if got.String() != want {
		t.Errorf("got\n%swant\n%s", &got, want)
	}
	if again := decode(c.Encode()); !reflect.DeepEqual(again.builds["cudart"], c.builds["cudart"]) || !reflect.DeepEqual(again.manifests, c.manifests) {
		t.Errorf("the tables do not give the catalog back: %+v", again)
	}
}

func TestManifestsIgnoresFourPartCuDNNLabels(t *testing.T) {
	files := []string{"redistrib_8.9.1.23.json", "redistrib_8.9.1.json", "redistrib_x.json", "index.html", "redistrib_9.1.0-/../x.json"}
	if got := fmt.Sprint(Manifests("cudnn", files)); got != "[{cudnn 8.9.1}]" {
		t.Errorf("got %s", got)
	}
}

// The built-in catalog must say what NVIDIA's manifests say, read here without the package's parser.
func TestBuiltinMatchesNVIDIA(t *testing.T) {
	files, _ := filepath.Glob("../../../shared/nvidia/redist/*/redist/*.json")
	if len(files) == 0 {
		t.Skip("no copy of NVIDIA's manifests")
	}
	listed := map[string]bool{}
	var walk func(folder string, value any)
	walk = func(folder string, value any) {
		object, _ := value.(map[string]any)
		if path, ok := object["relative_path"]; ok {
			listed[fmt.Sprint(folder, path, " ", object["sha256"], " ", object["size"])] = true
		}
		for _, inner := range object {
			walk(folder, inner)
		}
	}
	for _, file := range files {
		var manifest any
		data, _ := os.ReadFile(file)
		if err := json.Unmarshal(data, &manifest); err != nil {
			t.Fatal(err)
		}
		walk(filepath.Base(filepath.Dir(filepath.Dir(file)))+"/redist/", manifest)
	}
	c := Builtin()
	for _, name := range c.Names() {
		for _, b := range c.Builds(name) {
			if b.IsPackage() {
				continue
			}
			line := fmt.Sprint(b.Archive.Path, " ", b.Archive.Digest, " ", int64(b.Archive.Size))
			if !listed[line] {
				t.Errorf("NVIDIA does not list %s", line)
			}
			delete(listed, line)
		}
	}
	for line := range listed {
		parts := strings.Split(line, "/")
		_, skip := Skipped(parts[2])
		if !skip && strings.Contains(" linux-x86_64 linux-sbsa linux-aarch64 ", " "+parts[3]+" ") {
			t.Errorf("the catalog lacks %s", line)
		}
	}
}

func FuzzAddManifest(f *testing.F) {
	f.Add(`{"cudnn": {"version": "9.0", "linux-sbsa": {"cuda12": ` + entry("c", 3) + `}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		var c Catalog
		_ = c.AddManifest(ManifestID{"cudnn", "9.0.0"}, []byte(text))
		for _, name := range c.Names() {
			for _, b := range c.Builds(name) {
				if b.Unusable == "" && (!filepath.IsLocal(b.Archive.Path) || !filepath.IsLocal(name)) {
					t.Errorf("%s at %s is usable", name, b.Archive.Path)
				}
			}
		}
	})
}
