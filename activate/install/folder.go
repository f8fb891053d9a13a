package install

import (
	"cmp"
	"os"
	"path"
	"path/filepath"

	"github.com/BurntSushi/toml"

	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/tomlsafe"
)

// folder is a folder of the project that may hold a Python package.
type folder struct {
	path      string // relative to the project
	abs       string
	pyproject pyproject
}

// pyproject is the part of a pyproject.toml that decides how it is installed.
type pyproject struct {
	Project struct {
		Name         string
		Dependencies []string
	}
	BuildSystem *struct{ Requires []string } `toml:"build-system"`
	Tool        struct {
		UV *struct {
			Managed, Package          *bool
			Sources, Index, Workspace any
			NotIsolated               []string `toml:"no-build-isolation-package"`
		}
		Poetry *struct {
			Name        string
			PackageMode *bool `toml:"package-mode"`
		}
		Pixi map[string]any
	}
}

// readFolder reads a folder's pyproject.toml. It ignores errors, since the installer will report them.
func (j *job) readFolder(name string) folder {
	f := folder{path: path.Clean(name), abs: j.abs(name)}
	for _, file := range []string{"pyproject.toml", "setup.py", "setup.cfg"} {
		j.read.WatchContent(filepath.Join(f.abs, file))
	}
	if text, err := tomlsafe.Guard("pyproject.toml", f.text("pyproject.toml")); err == nil {
		_ = toml.Unmarshal(text, &f.pyproject)
	}
	return f
}

func (f folder) file(name string) string { return path.Join(f.path, name) }

func (f folder) has(name string) bool { return paths.Exists(filepath.Join(f.abs, name)) }

func (f folder) text(name string) []byte {
	text, _ := tomlsafe.ReadFile(os.DirFS(f.abs), name)
	return text
}

// name is "" where only running setup.py would tell.
func (f folder) name() string {
	if poetry := f.pyproject.Tool.Poetry; poetry != nil {
		return pypi.Normalize(cmp.Or(f.pyproject.Project.Name, poetry.Name))
	}
	return pypi.Normalize(f.pyproject.Project.Name)
}

// isPackage reports whether the folder is itself installed, and is not only a list of dependencies.
func (f folder) isPackage() bool {
	switch tool := f.pyproject.Tool; {
	case tool.UV != nil && tool.UV.Package != nil:
		return *tool.UV.Package
	case tool.Poetry != nil:
		return isOn(tool.Poetry.PackageMode)
	}
	return f.pyproject.BuildSystem != nil || f.has("setup.py")
}

// needsUV reports whether the folder says where packages come from in a way that pip would pass over.
func (f folder) needsUV() bool {
	uv := f.pyproject.Tool.UV
	return uv != nil && cmp.Or(uv.Sources, uv.Index, uv.Workspace) != nil
}

// requirement names the folder as pip takes it in the project's root.
func (f folder) requirement(extras []string) string {
	if f.path == "." {
		return "." + bracketed(extras)
	}
	return "./" + f.path + bracketed(extras)
}

// isOn reads a setting that is on unless it is turned off.
func isOn(setting *bool) bool { return setting == nil || *setting }
