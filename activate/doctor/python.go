package doctor

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/sh"
	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
)

// defaultPython is the project's environment or, outside one, the active environment, else .venv here, else the python on PATH.
func (e *exam) defaultPython() *pyenv.Env {
	switch {
	case e.project != nil:
		return pyenv.Find(e.project.root, e.project.venv, e.getenv)
	case e.env["VIRTUAL_ENV"]+e.env["CONDA_PREFIX"] != "":
		return pyenv.Find("", "", e.getenv)
	}
	return pyenv.Find(e.dir, "", e.getenv)
}

// pythonHolding returns the environment in whose site-packages a file lies, or nil.
func (e *exam) pythonHolding(path string) *pyenv.Env {
	site, _, ok := strings.Cut(tidy(path), "/site-packages/")
	if !ok {
		return nil
	}
	python, _ := pyenv.Open(filepath.Dir(filepath.Dir(site)), e.getenv) // it may be a bare folder of that name
	if python == nil || python.Kind == pyenv.System {
		return nil
	}
	return python
}

func (e *exam) usePython(python *pyenv.Env) {
	if e.python = python; python == nil {
		return
	}
	var err error
	e.installed, _ = python.Distributions() // Libraries gives the same error
	e.imported = map[string]pyenv.Distribution{}
	for _, d := range slices.Backward(e.installed) {
		e.imported[d.Name] = d
	}
	if e.held, err = python.Libraries(); err != nil {
		e.reportUnreadable("", err, warning)
	}
	for _, d := range slices.Concat(e.installed, e.bareOpenCV()) {
		h, ok := habitOf(d)
		if ok && e.distribution(d.Name).Site == d.Site || ok && d.Info == "" {
			e.subjects = append(e.subjects, &subject{title: strings.TrimSpace(d.String()), dist: d, habit: h})
		}
	}
	torch := e.torch()
	e.identify()
	for _, s := range e.subjects {
		if frameworks.Follows(s.dist.Name) == "torch" && len(s.habit.files) > 0 {
			s.after = torch
		}
		s.files = e.filesOf(s, torch)
	}
	e.subjects = slices.DeleteFunc(e.subjects, e.isIdle)
}

// bareOpenCV stands for a cv2 that CMake installed, with no metadata.
func (e *exam) bareOpenCV() []pyenv.Distribution {
	if slices.ContainsFunc(e.installed, func(d pyenv.Distribution) bool { h, _ := habitOf(d); return h.module == "cv2" }) {
		return nil
	}
	for _, site := range e.python.Sites {
		if len(glob(site, "cv2*")) > 0 {
			return []pyenv.Distribution{{Name: "opencv", Site: site}}
		}
	}
	return nil
}

// distribution returns the one of that name that Python imports, or the zero value.
func (e *exam) distribution(name string) pyenv.Distribution { return e.imported[name] }

func (e *exam) torch() *subject {
	if i := slices.IndexFunc(e.subjects, func(s *subject) bool { return s.dist.Name == "torch" }); i >= 0 {
		return e.subjects[i]
	}
	return nil
}

// identify gives each framework its build, as `gpuenv lock` would see it.
func (e *exam) identify() {
	installed := e.python.Measured()
	found := frameworks.Identify(installed, host.Platform())
	for _, s := range e.subjects {
		if i := slices.IndexFunc(installed, func(i frameworks.Installed) bool { return i.Name == s.dist.Name }); i >= 0 {
			s.cuda, s.cpuOnly = installed[i].CUDA, installed[i].CPUOnly
		}
		isCPU := frameworks.IsCPUTwin(s.dist.Name) || s.cuda.IsZero() && slices.Contains(found.CPUOnly, s.framework())
		s.cpuOnly = s.cpuOnly || isCPU && s.habit.cpu != "usual"
		if i := slices.IndexFunc(found.Uses, func(use frameworks.Use) bool { return use.Package == s.framework() }); i >= 0 && !s.cpuOnly {
			s.build = found.Uses[i].Builds[0]
			s.build.Needs = slices.Concat(s.build.Needs, repackagedNeeds(s))
			if !s.build.Unverified {
				s.cuda = cmp.Or(s.cuda, s.build.CUDA)
			}
		}
	}
}

// repackagedNeeds gives conda's PyTorch the ranges of the same release's wheel, as warnings: its files do not say what it was built with.
func repackagedNeeds(s *subject) []frameworks.Need {
	release, _, repackaged := strings.Cut(s.dist.Version, ".post")
	if !repackaged || s.dist.Name != "torch" {
		return nil
	}
	var needs []frameworks.Need
	for _, use := range frameworks.Identify([]frameworks.Installed{{Name: s.dist.Name, Version: release, CUDA: s.cuda}}, host.Platform()).Uses {
		for _, need := range use.Builds[0].Needs {
			need.Unverified, need.Why = true, "the wheel of this release does, and this is another build of it"
			needs = append(needs, need)
		}
	}
	return needs
}

// filesOf finds a framework's files by the table or, where it is laid out otherwise, by what they link.
func (e *exam) filesOf(s *subject, torch *subject) []string {
	var cuda string
	if torch != nil {
		cuda = strings.ReplaceAll(torch.cuda.Prefix(2).String(), ".", "")
	}
	var files []string
	for _, pattern := range s.habit.files {
		plain := strings.TrimPrefix(pattern, "+")
		for _, site := range e.python.Sites { // lib and lib64 may each hold a part
			paths := glob(site, strings.ReplaceAll(plain, "{cuda}", cuda))
			if site == s.dist.Site || s.habit.module == "" {
				for _, path := range paths {
					files = append(files, pattern[:len(pattern)-len(plain)]+path)
				}
			}
		}
	}
	if len(files) == 0 && len(s.habit.files) > 0 && !strings.Contains(s.habit.files[0], "{cuda}") {
		return e.gpuBinaries(s.dist)
	}
	return files
}

// isIdle reports whether a package that is only sometimes built for CUDA is not.
func (e *exam) isIdle(s *subject) bool {
	if s.dist.Name == "jaxlib" { // it yields to a plugin
		return slices.ContainsFunc(e.installed, func(d pyenv.Distribution) bool { return matches("jax-cuda*-plugin", d.Name) })
	}
	if s.habit.cpu != "usual" || len(s.files) == 0 && !s.cuda.IsZero() {
		return false
	}
	return !slices.ContainsFunc(e.play(s).Lookups, func(l *loader.Lookup) bool { return isGPU(l.Name) && l.How == loader.Linked })
}

// gpuBinaries lists a distribution's own libraries that link a GPU library or PyTorch.
func (e *exam) gpuBinaries(d pyenv.Distribution) []string {
	claims, _ := d.Binaries() // Libraries gave the same error
	var files []string
	for _, claim := range claims {
		if isGPU(claim.Path) {
			continue
		}
		f, err := e.system.Read(claim.Path)
		if err != nil && !errors.Is(err, elffile.ErrNotELF) && !errors.Is(err, os.ErrNotExist) {
			e.reportUnreadable(claim.Path, err, warning)
		}
		if err == nil && f.Native() && slices.ContainsFunc(f.Needed, func(name string) bool { return isGPU(name) || isTorch(name) }) {
			files = append(files, claim.Path)
		}
	}
	return files
}

// otherPackages finds the GPU users that no table knows, such as PyTorch extensions.
func (e *exam) otherPackages() []*subject {
	var all []*subject
	for _, d := range e.installed {
		if _, known := habitOf(d); known || strings.HasPrefix(d.Name, "nvidia-") || strings.HasPrefix(d.Name, "jax-cuda") || strings.HasPrefix(d.Name, "tensorrt-") {
			continue
		}
		s := &subject{role: other, title: d.String(), dist: d, files: e.gpuBinaries(d)}
		if len(s.files) == 0 || e.distribution(d.Name).Site != d.Site {
			continue
		}
		// Nothing tells how it loads the wheels that it asks for, so it is trusted to.
		for _, r := range e.requirements(d) {
			if r.Name == "torch" {
				s.after = e.torch()
			} else if _, _, ok := nvidia.OfWheel(r.Name); ok || r.Name == "cuda-toolkit" || r.Name == "cuda-pathfinder" {
				s.habit.preloads = []string{"*"}
			}
		}
		for _, path := range s.files {
			if f, err := e.system.Read(path); err == nil && slices.ContainsFunc(f.Needed, isTorch) {
				s.after = e.torch()
			}
		}
		all = append(all, s)
	}
	return all
}

// pip is the command that changes the examined environment's packages. An environment that uv made has no pip.
func (e *exam) pip(verb string, words ...string) string {
	for i, word := range words {
		words[i] = sh.Word(word)
	}
	switch {
	case e.python == nil:
		return "pip " + verb + " " + strings.Join(words, " ")
	case e.distribution("pip").Name == "" && e.python.Kind == pyenv.Virtualenv:
		return "uv pip " + verb + " --python " + sh.Word(e.shorten(e.python.Prefix)) + " " + strings.Join(words, " ")
	}
	return sh.Word(e.shorten(e.python.Python)) + " -m pip " + verb + " " + strings.Join(words, " ")
}

// shorten writes a path below the working folder relative to it.
func (e *exam) shorten(path string) string {
	if relative, err := filepath.Rel(e.dir, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}
