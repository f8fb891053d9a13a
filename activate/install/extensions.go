package install

import (
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpuenv/activate"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/pydeps"
	"gpuenv/resolver/pypi"
)

const torch = "torch"

// extension is a package that must be built against the installed PyTorch, and so without build isolation.
type extension struct {
	name    string              // "" for a folder that does not tell it
	folder  string              // absolute; "" unless it lies in the project
	mention *frameworks.Package // nil for a folder
}

// findExtensions lists the extensions among the project's own folders and the packages that it requires.
func findExtensions(locals []folder, packages []frameworks.Package) []extension {
	var found []extension
	for _, f := range locals {
		if f.buildsAgainstTorch() {
			found = append(found, extension{name: f.name(), folder: f.abs})
		}
	}
	for _, p := range required(packages) {
		known, _ := frameworks.Compiles(p.Name)
		isDeclared := slices.ContainsFunc(locals, func(f folder) bool {
			uv := f.pyproject.Tool.UV
			return uv != nil && slices.ContainsFunc(uv.NotIsolated, func(name string) bool {
				return pypi.Normalize(name) == p.Name
			})
		})
		isListed := slices.ContainsFunc(found, func(e extension) bool { return e.name == p.Name })
		needsTorch := known.ImportsTorch || isDeclared
		if needsTorch && !isWheel(p.Index) && !isListed {
			found = append(found, extension{name: p.Name, mention: &p})
		}
	}
	return found
}

// buildsAgainstTorch reads a folder's build files, and runs none of them.
func (f folder) buildsAgainstTorch() bool {
	if slices.ContainsFunc(f.buildRequirements(), isTorch) {
		return true
	}
	usesTorch := regexp.MustCompile(`(?m)^\s*(import|from)\s+torch\b|^\s*find_package\(\s*Torch\b`)
	return slices.ContainsFunc([]string{"setup.py", "build.py", "CMakeLists.txt"}, func(name string) bool {
		return usesTorch.Match(f.text(name))
	})
}

func (f folder) buildRequirements() []string {
	if f.pyproject.BuildSystem == nil {
		return []string{"setuptools", "wheel"}
	}
	return slices.Clone(f.pyproject.BuildSystem.Requires)
}

func isTorch(requirement string) bool { return nameOf(requirement) == torch }

func nameOf(requirement string) string {
	parsed, _ := pypi.ParseRequirement(requirement)
	return parsed.Name
}

// compiles reports whether the installer must have the locked toolkit at hand.
func (j *job) compiles() bool {
	_, hasCompiler := j.stack.Compiler()
	return hasCompiler || j.stack.GCC != nil || j.extendsTorch()
}

func (j *job) extendsTorch() bool { return len(j.extensions) > 0 || j.isUnisolated }

// prepareToCompile installs the frameworks and the build tools, and then syncs.
// In that order, the view uses the frameworks' wheels in place, and downloads none of their libraries again.
func (j *job) prepareToCompile() error {
	before := j.installed()
	if err := j.installLockedDependencies(); err != nil {
		return err
	}
	if err := j.installBuilds(j.missingBuilds()); err != nil {
		return err
	}
	if j.extendsTorch() {
		if err := j.installBuildTools(); err != nil {
			return err
		}
	}
	if j.isDryRun() {
		return nil
	}
	if before.has(torch) && before.versions[torch].Compare(j.installed().versions[torch]) != 0 {
		if err := j.removeOutdatedExtensions(); err != nil {
			return err
		}
	}
	j.unbuilt = slices.DeleteFunc(slices.Clone(j.extensions), func(e extension) bool {
		return j.installedName(e) != ""
	})
	synced, err := j.sync(activate.ToRun)
	if err == nil {
		j.activation = synced.Changes
	}
	return err
}

// installBuildTools installs what an isolated build would have been given,
// and what extensions use without declaring it.
func (j *job) installBuildTools() error {
	now := j.installed()
	needed, usual := j.buildRequirements(), []string{"ninja", "numpy", "packaging"}
	if j.isUnisolated || slices.ContainsFunc(j.extensions, func(e extension) bool { return e.folder == "" }) {
		usual = append(usual, "setuptools", "wheel", "psutil")
	}
	// Before 2.2, PyTorch's builder imports pkg_resources.packaging, which setuptools 70 dropped.
	if now.has(torch) && slices.Compare(now.versions[torch].Release(), []int{2, 2}) < 0 {
		usual = append(usual, "setuptools<70")
	}
	install := func(requirements []string) error {
		if requirements = slices.DeleteFunc(requirements, now.has); len(requirements) == 0 {
			return nil
		}
		lines := slices.Concat(j.all.IndexOptions, requirements)
		return j.pipInstall(pipStep{purpose: "the build tools", lines: lines, isPartial: true})
	}
	err := install(slices.Concat(needed, usual))
	if _, isRefused := errors.AsType[*runFailure](err); isRefused {
		j.reporter.Info("Going on with only the build tools that the project declares")
		return install(needed)
	}
	return err
}

// buildRequirements lists what the folders that are built without isolation declare. The lock says which PyTorch.
func (j *job) buildRequirements() []string {
	all := []string{torch}
	for _, f := range j.locals {
		if isIsolated := j.unisolatedNames() != nil && !f.buildsAgainstTorch(); isIsolated {
			continue
		}
		for _, requirement := range slices.DeleteFunc(f.buildRequirements(), isTorch) {
			if all = append(all, requirement); nameOf(requirement) == "hatchling" {
				all = append(all, "editables") // which it asks for only at the time of an editable build
			}
		}
	}
	return all
}

// unisolatedNames lists the packages for which uv is to turn isolation off. It is nil if isolation must be off for all.
func (j *job) unisolatedNames() []string {
	var names []string
	for _, e := range j.extensions {
		names = append(names, e.name)
	}
	if j.uv == "" || j.isUnisolated || slices.Contains(names, "") {
		return nil
	}
	return names
}

// buildArgs turn isolation off.
func (j *job) buildArgs() []string {
	if !j.extendsTorch() {
		return nil
	}
	var args []string
	switch names := j.unisolatedNames(); {
	case hasOption(j.Args, "--no-build-isolation"):
	case names == nil:
		args = []string{"--no-build-isolation"}
	default:
		args = each("--no-build-isolation-package", names)
	}
	if j.uv == "" {
		// Without this, an old pip runs `setup.py develop`, which starts an isolated build after all.
		args = append(args, "--use-pep517")
	}
	return append(args, j.cacheArgs()...)
}

// cacheArgs keep the installer from taking an extension out of its cache.
// The cache does not know which PyTorch an extension was built against.
func (j *job) cacheArgs() []string {
	var args []string
	mustSkipCache := j.isUnisolated
	for _, e := range j.unbuilt {
		switch {
		case e.folder == "":
			mustSkipCache = true
		case j.uv == "": // pip caches nothing that it builds from a folder
		case e.name != "":
			args = append(args, "--reinstall-package", e.name)
		default: // uv builds a folder again if the command line names it, and not if a file does
			mustSkipCache = mustSkipCache || slices.ContainsFunc(j.all.Folders, func(f pydeps.Folder) bool {
				return j.abs(f.Path) == e.folder
			})
		}
	}
	if j.Offline || hasOption(j.Args, "--no-cache", "--no-cache-dir") {
		return nil
	} else if mustSkipCache {
		return []string{"--no-cache-dir"}
	}
	return args
}

// removeOutdatedExtensions removes what was built against the PyTorch that has just been replaced.
// It no longer loads, and the installer would take it for up to date.
func (j *job) removeOutdatedExtensions() error {
	var names []string
	for _, e := range j.extensions {
		if name := j.installedName(e); name != "" {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	argv, err := j.pipCommand("uninstall")
	if err != nil {
		return err
	}
	if j.uv == "" {
		argv = append(argv, "--yes")
	}
	j.reporter.Info("Building %s again for the new PyTorch", strings.Join(names, ", "))
	return j.run(command{tool: j.pipName(), argv: append(argv, names...)})
}

// installedName gives the name under which an extension is installed, or "".
func (j *job) installedName(e extension) string {
	python, err := pyenv.Open(j.python.Prefix, j.getenv)
	if err != nil {
		return ""
	}
	all, _ := python.Distributions()
	for _, d := range all {
		if d.Name == e.name || e.name == "" && folderOf(d) == paths.Real(e.folder) {
			return d.Name
		}
	}
	return ""
}

// folderOf gives the folder that a distribution was installed from, as PEP 610 records it, or "".
func folderOf(d pyenv.Distribution) string {
	text, _ := os.ReadFile(filepath.Join(d.Info, "direct_url.json"))
	var record struct{ URL string }
	_ = json.Unmarshal(text, &record)
	if address, err := url.Parse(record.URL); err == nil && address.Scheme == "file" {
		return paths.Real(address.Path)
	}
	return ""
}
