package standin

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
)

// Venv makes dir a virtualenv in shape. Its python only says which one it is.
func Venv(t T, dir string) {
	Tree{
		"pyvenv.cfg":   Text("home = /usr/bin\ninclude-system-site-packages = false\nversion = 3.11.2\n"),
		"bin/python":   script("echo \"stand-in python $0\"\n"),
		"bin/python3":  File{Link: "python"},
		"bin/activate": Text(""),
		"lib64":        File{Link: "lib"},
	}.Write(t, dir)
	check(t, os.MkdirAll(filepath.Join(dir, "lib/python3.11/site-packages"), 0o755))
}

// SitePackages returns that folder of a virtualenv, real or not. A missing virtualenv is made.
func SitePackages(t T, venv string) string {
	entries, _ := os.ReadDir(filepath.Join(venv, "lib"))
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "python3") {
			return filepath.Join(venv, "lib", entry.Name(), "site-packages")
		}
	}
	Venv(t, venv)
	return SitePackages(t, venv)
}

// Distribution is a Python package.
type Distribution struct {
	Name, Version string
	Requires      []string // Requires-Dist lines
	Files         Tree     // below site-packages; a wheel holds no links
}

// Install writes the distribution into a virtualenv, with METADATA and RECORD, and removes nothing.
func (d Distribution) Install(t T, venv string) { d.tree().Write(t, SitePackages(t, venv)) }

// WriteWheel writes a wheel that pip and uv can install into dir, and returns its path.
func (d Distribution) WriteWheel(t T, dir string) string {
	name := d.stem() + "-py3-none-any.whl"
	Tree{name: File{Data: d.tree().Pack(t, name)}}.Write(t, dir)
	return filepath.Join(dir, name)
}

func (d Distribution) stem() string { return strings.ReplaceAll(d.Name, "-", "_") + "-" + d.Version }

func (d Distribution) tree() Tree {
	info := d.stem() + ".dist-info/"
	metadata := fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n", d.Name, d.Version)
	for _, requirement := range d.Requires {
		metadata += "Requires-Dist: " + requirement + "\n"
	}
	tree := Tree{
		info + "METADATA": Text(metadata),
		info + "WHEEL":    Text("Wheel-Version: 1.0\nGenerator: standin\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
	}
	maps.Copy(tree, d.Files)
	var record string
	for _, name := range tree.names() {
		sum := sha256.Sum256(tree[name].Data)
		record += fmt.Sprintf("%s,sha256=%s,%d\n", name, base64.RawURLEncoding.EncodeToString(sum[:]), len(tree[name].Data))
	}
	tree[info+"RECORD"] = Text(record + info + "RECORD,,\n")
	return tree
}

// Wheels returns NVIDIA's wheel of each component that has one, in the layout of its CUDA major:
// the same bytes as in the archive, under their sonames alone.
func Wheels(t T, specs ...string) []Distribution {
	var wheels []Distribution
	components := parseSpecs(t, specs...)
	for i, tree := range buildAll(t, components) {
		if c := components[i]; c.Wheel(c.cuda()) != "" {
			wheels = append(wheels, Distribution{Name: c.Wheel(c.cuda()), Version: c.version.String(), Files: asInWheel(tree, c.cuda() >= 13).Under(c.wheelFolder())})
		}
	}
	return wheels
}

func (c component) wheelFolder() string {
	if c.InToolkit() && c.cuda() >= 13 {
		return "nvidia/cu" + c.cuda().String()
	}
	return "nvidia/" + c.Folder
}

// asInWheel keeps what a wheel has of an archive. Only from CUDA 13 is that the whole compiler.
func asInWheel(archive Tree, hasCompiler bool) Tree {
	files := Tree{}
	for name, file := range archive {
		switch dir := path.Dir(name); {
		case file.Link != "" && strings.HasSuffix(name, ".so"):
			soname := path.Join(dir, file.Link)
			if files[soname] = archive[soname]; archive[soname].Link != "" {
				files[soname] = archive[path.Join(dir, archive[soname].Link)]
			}
		case strings.HasPrefix(name, "include/"), name == "bin/ptxas", dir == "nvvm/libdevice":
			files[name] = file
		case hasCompiler && (dir == "bin" || dir == "nvvm/bin"):
			files[name] = file
		}
	}
	return files
}

// Torch returns PyTorch as it is built on wheels. It pins the components, and its
// torch/lib/libtorch_cuda.so links their main libraries through a DT_RPATH into their wheels.
func Torch(t T, release string, specs ...string) Distribution {
	torch := Distribution{Name: "torch", Version: release}
	library := Object{Soname: "libtorch_cuda.so", Version: release}
	var cuda string
	for _, c := range parseSpecs(t, specs...) {
		if sonames := c.Sonames(c.cuda(), c.version); sonames != nil {
			torch.Requires = append(torch.Requires, fmt.Sprintf(`%s==%s; platform_system == "Linux"`, c.Wheel(c.cuda()), c.version))
			library.Needs = append(library.Needs, sonames[0])
			library.RPath += "$ORIGIN/../../" + c.wheelFolder() + "/lib:"
		}
		if c.Name == "cudart" {
			cuda = "'" + c.version.Prefix(2).String() + "'"
		}
	}
	if _, tag, ok := strings.Cut(release, "+cu"); ok && len(tag) == 3 {
		cuda = "'" + tag[:2] + "." + tag[2:] + "'"
	}
	library.RPath += "$ORIGIN"
	torch.Files = Tree{"torch/__init__.py": Text(""), "torch/lib/libtorch_cuda.so": library.File(t)}
	if cuda != "" {
		torch.Files["torch/version.py"] = Text(fmt.Sprintf("__version__ = '%s'\ncuda = %s\n", release, cuda))
	}
	return torch
}
