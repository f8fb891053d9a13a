package install

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/constraints"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pydeps"
	"gpuenv/resolver/pypi"
)

// pipStep is one run of `pip install` or `uv pip install`.
type pipStep struct {
	purpose string   // what it installs, for people
	args    []string // requirements and options that both installers take
	lines   []string // the same as lines of a requirements file, which keeps a password off the command line
	index   []string // pip's option for the index of a build's makers, and its value
	dir     string   // "" for the project's root

	isPartial  bool // it installs a part of the project ahead of the rest, and so keeps to the project's versions
	isMain     bool // it gets all of the user's arguments
	isBuilding bool // it may build extensions
	isExact    bool // it names every version itself, and takes no constraints
	replaces   bool // it installs again what is there, without what that needs
}

func (s pipStep) replacing() pipStep {
	s.replaces = true
	return s
}

// installWithPip installs every source that has no installer of its own.
func (j *job) installWithPip() error {
	var steps []pipStep
	files := pipStep{}
	for _, s := range j.sources {
		var more []pipStep
		var err error
		switch s.kind {
		case requirements:
			if read, _ := j.packagesOf(s); read.WorkingFolder != "" { // readInputs has reported any error
				more = []pipStep{{purpose: s.file, args: []string{"-r", j.abs(s.file)}, dir: j.abs(read.WorkingFolder)}}
				break
			}
			files.args = append(files.args, "-r", s.file)
			files.purpose = strings.TrimPrefix(files.purpose+", "+s.file, ", ")
		case pylock:
			more = j.pylockSteps(s)
		case condaFile:
			more, err = j.pipSectionSteps(s)
		case pythonProject:
			more, err = j.projectSteps(s)
		case listed:
			more, err = j.listedSteps(s)
		}
		if err != nil {
			return err
		}
		steps = append(steps, more...)
	}
	if len(files.args) > 0 {
		steps = slices.Insert(steps, 0, files)
	}
	if len(steps) == 0 && (len(j.Args) == 0 || len(j.sources) > 0) {
		return nil
	}
	if len(steps) == 0 { // the manifest alone names the builds, and the user's arguments go with them
		if len(sharedArgs(j.Args)) == len(j.Args) {
			return nil
		}
		steps = []pipStep{{purpose: "what the command line names"}}
	}
	// A build that the project's own options would not find goes first. The constraints then keep it.
	now := j.installed()
	first := slices.DeleteFunc(j.missingBuilds(), func(b constraints.Build) bool {
		return b.Index == "" && !now.hasRelease(b.Name, b.Locked.Version)
	})
	if err := j.installBuilds(first); err != nil {
		return err
	}
	steps[0].isMain = !j.has(uvProject) && !j.has(poetryProject)
	for _, step := range steps {
		step.isBuilding = true
		if err := j.pipInstall(step); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) pylockSteps(s source) []pipStep {
	file := s.file
	if path.Base(file) == "pyproject.toml" {
		file = s.folder.file("pylock.toml")
	}
	args := slices.Concat([]string{"-r", file}, each("--extra", j.chosen.Extras), each("--group", j.chosen.Groups))
	step := pipStep{purpose: file, args: args, isExact: true}
	if !s.folder.isPackage() {
		return []pipStep{step}
	}
	return []pipStep{step, ownPackageStep(s.folder)}
}

// ownPackageStep installs a folder whose dependencies are there already.
func ownPackageStep(f folder) pipStep {
	return pipStep{
		purpose: "the project itself", args: []string{"--no-deps", "-e", f.requirement(nil)}, isBuilding: true,
	}
}

// projectSteps installs a pyproject.toml or a setup.py. A package is installed editable, as uv and Poetry do.
func (j *job) projectSteps(s source) ([]pipStep, error) {
	f := s.folder
	if !j.isNamed(s) {
		return []pipStep{{purpose: "the project itself", args: []string{"-e", f.requirement(nil)}}}, nil
	}
	// pip reads no groups, and reads a pyproject.toml only to build it.
	pipCanRead := f.isPackage() && len(j.chosen.Groups) == 0
	// Neither pip nor uv reads a setup.cfg that stands alone. uv would try to build a pyproject.toml of mere settings.
	isNoProject := !f.isPackage() && f.name() == "" && len(j.chosen.Groups) == 0
	isPoetrys := f.pyproject.Tool.Poetry != nil // neither reads Poetry's sources
	canRead := pipCanRead || j.uv != ""
	if isPoetrys || isNoProject || !canRead {
		steps, err := j.listedSteps(s)
		if f.isPackage() {
			steps = append(steps, ownPackageStep(f))
		}
		return steps, err
	}
	step := pipStep{purpose: s.file, args: []string{"-e", f.requirement(j.chosen.Extras)}}
	if !f.isPackage() {
		step.args = append([]string{"-r", s.file}, each("--extra", j.chosen.Extras)...)
	}
	for _, group := range j.chosen.Groups {
		step.args = append(step.args, "--group", f.file("pyproject.toml")+":"+group)
	}
	return []pipStep{step}, nil
}

// listedSteps installs what gpuenv has read from a source.
// Packages that are tied to an index get a step for that index.
func (j *job) listedSteps(s source) ([]pipStep, error) {
	read, err := j.packagesOf(s)
	if err != nil {
		return nil, err
	}
	read.Packages = companionsFromPip(read.Packages)
	j.warnOfUninstallable(s, read)
	var steps []pipStep
	var indexes []string
	rest := pipStep{purpose: "the packages of " + s.file, lines: slices.Clone(read.Archives)}
	for _, p := range required(read.Packages) {
		line, ok := requirementLine(p)
		options := indexLines(p)
		if !ok {
			continue
		} else if len(options) == 0 {
			rest.lines = append(rest.lines, line)
			continue
		}
		if key := strings.Join(options, "\n"); !slices.Contains(indexes, key) {
			indexes = append(indexes, key)
			steps = append(steps, pipStep{purpose: p.Name, lines: options, isPartial: true})
		}
		step := &steps[slices.Index(indexes, strings.Join(options, "\n"))]
		step.lines = append(step.lines, line)
	}
	for _, f := range read.Folders {
		if local := j.readFolder(f.Path); local.path != s.folder.path || s.kind == listed {
			// A Dockerfile may install a copy of the project. Here it is editable, or later edits would have no effect.
			isProject := func(other source) bool { return other.isProject() && other.folder.path == local.path }
			if local.path == "." || slices.ContainsFunc(j.sources, isProject) {
				rest.args = append(rest.args, "-e")
			}
			rest.args = append(rest.args, local.requirement(f.Extras))
		}
	}
	if len(rest.lines)+len(rest.args) > 0 {
		steps = append(steps, rest)
	}
	return steps, nil
}

// companionsFromPip turns conda's packages such as torchvision into pip's, since their framework comes from pip too.
// The constraints say which release.
func companionsFromPip(packages []frameworks.Package) []frameworks.Package {
	packages = slices.Clone(packages)
	for i, p := range packages {
		if p.Foreign == frameworks.Conda && slices.Contains(frameworks.Companions(torch), p.Name) {
			packages[i] = frameworks.Package{Name: p.Name, At: p.At, Direct: true}
		}
	}
	return packages
}

// isSupplied reports whether the virtualenv or the lock stands in for a conda package.
func isSupplied(name string) bool {
	hasCUDAPrefix := strings.HasPrefix(name, "cuda") || strings.HasPrefix(name, "nvidia-")
	isKnown := slices.Contains([]string{"cudnn", "pytorch-cuda", "python", "pip"}, name)
	return hasCUDAPrefix || isKnown || frameworks.Framework(name) != ""
}

func (j *job) warnOfUninstallable(s source, read pydeps.Project) {
	var names []string
	for _, p := range read.Packages {
		hasNoAddress := p.Foreign == frameworks.Source && p.URL == "" && len(read.Folders) == 0
		needsConda := p.Foreign == frameworks.Conda && !isSupplied(p.Name)
		if !p.Constraint && (hasNoAddress || needsConda) {
			names = append(names, p.Name)
		}
	}
	if len(names) > 0 {
		j.reporter.Warn("%s takes %s from conda or from source; install that yourself, as gpuenv does not run the file",
			s.file, strings.Join(names, ", "))
	}
}

// requirementLine writes a package as pip takes it. ok is false for a package from source with no address,
// as the index may have a stranger's package of that name.
func requirementLine(p frameworks.Package) (line string, ok bool) {
	switch {
	case p.URL != "" && strings.Contains(p.URL, "egg="):
		return p.URL, true
	case p.URL != "" && p.Direct && !p.Locked: // its name may be only a guess from the address
		return p.URL, true
	case p.URL != "":
		return p.Name + bracketed(p.Extras) + " @ " + p.URL, true
	case p.Foreign != "":
		return "", false
	case isWheel(p.Index):
		return p.Index, true
	}
	return p.Name + bracketed(p.Extras) + pipSpecifier(p.Specifier), true
}

// pipSpecifier leaves out the alternatives of Poetry's "||", for which pip has no form.
func pipSpecifier(s pypi.Specifier) string {
	var clauses []string
	for _, clause := range s.Clauses() {
		clauses = append(clauses, clause.String())
	}
	return strings.Join(clauses, ",")
}

func isWheel(location string) bool { return strings.HasSuffix(location, ".whl") }

// indexLines gives the options for the indexes that a pyproject.toml, a lockfile or a script names for a package.
func indexLines(p frameworks.Package) []string {
	var lines []string
	add := func(option, location string) {
		isURL := strings.Contains(location, "://")
		switch {
		case isWheel(location):
		case strings.HasPrefix(location, "https://pypi.org/"): // the user's mirror stands in for PyPI
		case isURL && !strings.HasSuffix(location, ".html"):
			lines = append(lines, option+" "+location)
		case isURL, filepath.IsAbs(location), strings.HasPrefix(location, "."):
			lines = append(lines, "--find-links "+location)
		}
	}
	if add("--index-url", p.Index); p.Index == "" {
		for _, offer := range p.Offers {
			add("--extra-index-url", offer)
		}
	}
	return lines
}

func (j *job) pipInstall(step pipStep) error {
	argv, err := j.pipCommand("install")
	if err != nil {
		return err
	}
	if lines := j.constraintLines(step.isPartial); !step.isExact && len(lines) > 0 { // uv warns of an empty file
		file, err := j.writeScratch("constraints.txt", lines)
		if err != nil {
			return err
		}
		argv = append(argv, "-c", file)
	}
	if len(step.lines) > 0 {
		file, err := j.writeScratch("requirements.txt", step.lines)
		if err != nil {
			return err
		}
		argv = append(argv, "-r", file)
	}
	argv = slices.Concat(argv, step.args, j.indexArgs(step))
	if step.replaces {
		argv = append(argv, "--force-reinstall", "--no-deps")
	}
	if step.isBuilding {
		argv = append(argv, j.buildArgs()...)
	}
	if step.isMain {
		argv = append(argv, j.Args...)
	} else {
		argv = append(argv, sharedArgs(j.Args)...)
	}
	return j.run(command{purpose: step.purpose, tool: j.pipName(), argv: argv, dir: step.dir})
}

func (j *job) indexArgs(step pipStep) []string {
	args := slices.Clone(step.index)
	if j.uv == "" {
		return args
	}
	if len(args) > 0 && args[0] == "--index-url" {
		args[0] = "--index" // this one outranks the user's other indexes, and leaves them for what it lacks
	}
	// A requirements file is written for pip, which takes the best release of all the indexes.
	hasExtraIndex := slices.ContainsFunc(j.all.IndexOptions, func(line string) bool {
		return strings.HasPrefix(line, "--extra-index-url")
	})
	isUsersChoice := j.getenv("UV_INDEX_STRATEGY") != "" || hasOption(j.Args, "--index-strategy")
	if hasExtraIndex && !isUsersChoice {
		args = append(args, "--index-strategy", "unsafe-best-match")
	}
	return args
}

// constraintLines holds a step to the lock and, if it is partial, to the versions of the project's own files.
func (j *job) constraintLines(isPartial bool) []string {
	constraintSet, now := constraints.Set{Pins: j.constraintSet.Needed()}, j.installed()
	for _, b := range j.constraintSet.Builds {
		// A locked build that is there stays, though conda or its builder may have spelt its version otherwise.
		if now.has(b.Name) && now.hasBuild(b.Locked) {
			b.Version = now.versions[b.Name]
			constraintSet.Pins = slices.DeleteFunc(slices.Clone(constraintSet.Pins), func(pin pypi.Requirement) bool {
				isOwnBuild := b.Locked.Adopted && now.has(pin.Name) && !pin.Specifier.Contains(now.versions[pin.Name])
				return isOwnBuild && slices.Contains(frameworks.Companions(b.Name), pin.Name)
			})
		}
		constraintSet.Builds = append(constraintSet.Builds, b)
	}
	if j.hasLoosePins {
		constraintSet.Pins = nil
	}
	lines := constraintSet.Lines()
	if !isPartial {
		return lines
	}
	for _, p := range j.all.Packages {
		isHeld := slices.ContainsFunc(constraintSet.Builds, func(b constraints.Build) bool { return b.Name == p.Name })
		if bounds := pipSpecifier(p.Specifier); bounds != "" && p.Foreign == "" && !isHeld {
			lines = append(lines, p.Name+bounds)
		}
	}
	return lines
}

func (j *job) writeScratch(name string, lines []string) (string, error) {
	file := filepath.Join(j.scratch, name)
	if err := os.WriteFile(file, []byte(strings.Join(lines, "\n")+"\n"), 0o600); err != nil {
		return "", problem.Failed("%w", err).Hint("free some space, or set TMPDIR to a folder that you can write")
	}
	return file, nil
}

func bracketed(extras []string) string {
	if len(extras) == 0 {
		return ""
	}
	return "[" + strings.Join(extras, ",") + "]"
}

// each repeats an option for every value.
func each(option string, values []string) []string {
	var args []string
	for _, value := range values {
		args = append(args, option, value)
	}
	return args
}
