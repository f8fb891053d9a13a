package install

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/constraints"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/pydeps"
)

// kind is the way in which a dependency file is installed.
type kind int

const (
	uvProject     kind = iota // by uv sync
	poetryProject             // by poetry install
	pixiProject               // by pixi install
	condaFile                 // by conda, and its pip section by pip
	pylock                    // by uv pip
	pythonProject             // a pyproject.toml or a setup.py that has no lockfile
	requirements              // pip install -r
	listed                    // no installer reads it, so pip gets the packages that gpuenv has read from it
)

// source is a dependency file that the manifest names.
type source struct {
	kind   kind
	file   string // relative to the project
	folder folder // the one that it lies in
}

// inputs is what there is to install.
type inputs struct {
	files      fs.FS
	chosen     manifest.Python // with the files, extras and groups settled
	all        pydeps.Project
	sources    []source
	locals     []folder // the project's own packages that get built
	extensions []extension
}

// readInputs sets j.inputs and j.held from the project's files.
// Markers are evaluated for the given Python version, or for the project's usual one if that is "".
func (j *job) readInputs(python string) (err error) {
	in := inputs{files: os.DirFS(j.project.Root), chosen: j.project.Env.Python}
	if in.chosen.Discover && len(in.chosen.From) == 0 {
		found, _, err := pydeps.Discover(in.files)
		if err != nil {
			return err
		}
		if in.chosen.From = found.From; len(in.chosen.Extras)+len(in.chosen.Groups) == 0 {
			in.chosen.Extras, in.chosen.Groups = found.Extras, found.Groups
		}
	}
	if python != "" {
		file, err := j.writeScratch("python-version", []string{python})
		if err != nil {
			return err
		}
		in.files = withPython{in.files, file}
	}
	if in.all, err = pydeps.Read(in.files, in.chosen, j.stack.Platform); err != nil {
		return err
	}
	if j.constraintSet, err = constraints.Of(j.project, j.stack, in.all.Packages); err != nil {
		return err
	}
	if j.constraintSet.Builds, err = withoutDisputed(j.constraintSet.Builds, j.project.Env.Frameworks); err != nil {
		return err
	}
	j.inputs = in
	for _, file := range in.chosen.From {
		s := source{file: path.Clean(file), folder: j.readFolder(path.Dir(file))}
		s.kind = j.kindOf(s)
		if !s.repeats(j.sources) {
			j.sources = append(j.sources, s)
		}
	}
	j.locals = j.findLocals()
	// A root package that extends PyTorch is installed even if only a requirements file is named,
	// since such a project does not run without it.
	if root := j.readFolder("."); !hasFolder(j.locals, root) && root.isPackage() && root.buildsAgainstTorch() {
		j.locals = append(j.locals, root)
		j.sources = append(j.sources, source{pythonProject, root.file("setup.py"), root})
	}
	j.extensions = findExtensions(j.locals, j.all.Packages)
	return nil
}

// repeats reports whether s is a second file of an earlier project, as a pyproject.toml beside its lockfile is.
func (s source) repeats(earlier []source) bool {
	isSame := func(other source) bool { return other.kind == s.kind && other.folder.path == s.folder.path }
	return s.isProject() && slices.ContainsFunc(earlier, isSame)
}

func (s source) needsUV() bool {
	if s.kind == pythonProject {
		return s.folder.needsUV()
	}
	return s.kind == uvProject || s.kind == pylock
}

func (s source) isProject() bool {
	return slices.Contains([]kind{uvProject, poetryProject, pixiProject, pythonProject}, s.kind)
}

func (j *job) kindOf(s source) kind {
	name, f := strings.ToLower(path.Base(s.file)), s.folder
	switch extension := path.Ext(name); {
	case pydeps.KindOf(name) == pydeps.Script:
		return listed
	case name == "uv.lock" && f.has("pyproject.toml"):
		return uvProject
	case name == "poetry.lock" && f.has("pyproject.toml"):
		return poetryProject
	case name == "pixi.toml", name == "pixi.lock":
		return pixiProject
	case name == "pyproject.toml":
		return j.kindOfPyproject(f)
	case name == "setup.py", name == "setup.cfg":
		return pythonProject
	case strings.HasPrefix(name, "pylock.") && extension == ".toml":
		return pylock
	case extension == ".yml", extension == ".yaml":
		return condaFile
	case slices.Contains([]string{".txt", ".in", ".pip"}, extension),
		slices.Contains([]string{"", ".lock"}, extension) && strings.Contains(name, "req"):
		return requirements
	}
	return listed
}

// kindOfPyproject chooses the installer of a pyproject.toml. uv and Poetry take no constraints when they lock.
// So they may make a first lockfile only if gpuenv has not had to choose any build itself.
func (j *job) kindOfPyproject(f folder) kind {
	mayLock := !j.Locked && !slices.ContainsFunc(j.constraintSet.Builds, func(b constraints.Build) bool {
		return b.Locked.Chosen
	})
	isUVs := f.pyproject.Tool.UV != nil && isOn(f.pyproject.Tool.UV.Managed) && f.pyproject.Project.Name != ""
	switch tool := f.pyproject.Tool; {
	case f.has("uv.lock"):
		return uvProject
	case f.has("poetry.lock"):
		return poetryProject
	case f.has("pylock.toml") && len(j.chosen.Extras)+len(j.chosen.Groups) == 0:
		return pylock
	case tool.Pixi != nil:
		return pixiProject
	case tool.Poetry != nil && mayLock:
		return poetryProject
	case isUVs && mayLock && !f.buildsAgainstTorch():
		return uvProject
	}
	return pythonProject
}

// findLocals lists the packages that lie in the project and that its sources install, each once.
func (j *job) findLocals() []folder {
	var locals []folder
	add := func(f folder) {
		if !hasFolder(locals, f) {
			locals = append(locals, f)
		}
	}
	required := j.all.Folders
	for _, s := range j.sources {
		if s.isProject() && s.folder.isPackage() {
			add(s.folder)
		}
		if s.kind == uvProject || s.kind == poetryProject { // a lockfile's reader does not follow folders
			named := manifest.Python{
				From: []string{s.folder.file("pyproject.toml")}, Extras: j.chosen.Extras, Groups: j.chosen.Groups,
			}
			read, _ := pydeps.ReadNamed(j.files, named, j.stack.Platform) // the installer reports a damaged one
			required = slices.Concat(required, read.Folders)
		}
	}
	for _, f := range required {
		add(j.readFolder(f.Path))
	}
	return locals
}

func hasFolder(folders []folder, f folder) bool {
	return slices.ContainsFunc(folders, func(other folder) bool { return other.path == f.path })
}

// isNamed reports whether the manifest names a source, so that its extras and groups apply to it.
func (j *job) isNamed(s source) bool {
	return slices.ContainsFunc(j.chosen.From, func(file string) bool { return path.Clean(file) == s.file })
}

// packagesOf reads one source alone.
func (j *job) packagesOf(s source) (pydeps.Project, error) {
	python := manifest.Python{From: []string{s.file}, Extras: j.chosen.Extras, Groups: j.chosen.Groups}
	read, err := pydeps.Read(j.files, python, j.stack.Platform)
	if err != nil && len(j.chosen.From) > 1 { // the extras and groups may be another file's
		return pydeps.Read(j.files, manifest.Python{From: python.From}, j.stack.Platform)
	}
	return read, err
}

func (j *job) sourceOfKind(k kind) (source, bool) {
	if i := slices.IndexFunc(j.sources, func(s source) bool { return s.kind == k }); i >= 0 {
		return j.sources[i], true
	}
	return source{}, false
}

func (j *job) has(k kind) bool {
	_, ok := j.sourceOfKind(k)
	return ok
}

// required lists the packages that the files ask pip or uv for, without those that only bound others.
func required(packages []frameworks.Package) []frameworks.Package {
	return slices.DeleteFunc(slices.Clone(packages), func(p frameworks.Package) bool {
		return p.Constraint || p.Foreign == frameworks.Conda
	})
}

func (j *job) abs(name string) string { return filepath.Join(j.project.Root, filepath.FromSlash(name)) }

// withPython is a project with another file in the place of its .python-version.
type withPython struct {
	fs.FS
	file string
}

func (w withPython) Open(name string) (fs.File, error) {
	if name == ".python-version" {
		return os.Open(w.file)
	}
	return w.FS.Open(name)
}
