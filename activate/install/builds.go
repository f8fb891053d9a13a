package install

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gpuenv/activate/internal/constraints"
	"gpuenv/activate/internal/installers"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

// withoutDisputed leaves out each build that a dependency file rules out. The installer then judges between files.
// If an entry of [frameworks] chose such a build, no installer can settle it, and that is an error.
func withoutDisputed(builds []constraints.Build, entries []manifest.Framework) ([]constraints.Build, error) {
	var kept []constraints.Build
	for _, b := range builds {
		against := slices.IndexFunc(b.Mentions, func(p frameworks.Package) bool {
			return !p.Specifier.Public().Contains(b.Version.Public())
		})
		override := slices.IndexFunc(entries, func(f manifest.Framework) bool {
			return f.Package == b.Name && f.Spec != frameworks.Auto
		})
		if against < 0 {
			kept = append(kept, b)
		} else if override >= 0 {
			mention, at := b.Mentions[against], entries[override].At
			return nil, problem.Refused("no installer can give the project both releases of %s", b.Name).
				Detail("%s asks for %s", at, b.Locked).
				Detail("%s asks for %s%s", mention.At, b.Name, mention.Specifier).
				Hint("change %s to that release, or remove the entry at %s", mention.At.File, at)
		}
	}
	return kept, nil
}

// installed is what the Python environment holds at one moment.
type installed struct {
	versions map[string]pypi.Version
	found    frameworks.Found
}

func (j *job) installed() installed {
	in := installed{versions: map[string]pypi.Version{}}
	python, err := pyenv.Open(j.python.Prefix, j.getenv)
	if err != nil {
		return in
	}
	packages := python.Installed()
	for _, p := range packages {
		in.versions[p.Name], _ = pypi.ParseVersion(p.Version)
	}
	in.found = frameworks.Identify(packages, j.stack.Platform)
	return in
}

func (in installed) has(name string) bool {
	_, ok := in.versions[name]
	return ok
}

func (in installed) hasRelease(name, release string) bool {
	v, err := pypi.ParseVersion(release)
	return err == nil && in.has(name) && in.versions[name].Public().Compare(v.Public()) == 0
}

func (in installed) hasBuild(f lockfile.Framework) bool {
	if i := slices.IndexFunc(in.found.Uses, func(use frameworks.Use) bool { return use.Package == f.Name }); i >= 0 {
		return in.found.Uses[i].Builds[0].Is(f.Version, f.Variant)
	}
	return in.hasRelease(f.Name, f.Version) && !slices.Contains(in.found.CPUOnly, f.Name)
}

// missingBuilds lists the locked builds that are not installed, and that pip or uv can be asked for by name.
func (j *job) missingBuilds() []constraints.Build {
	now := j.installed()
	return slices.DeleteFunc(slices.Clone(j.constraintSet.Builds), func(b constraints.Build) bool {
		// The project may know the build by another name, such as tensorflow-gpu, or have it from conda.
		isLeftToProject := slices.ContainsFunc(j.all.Packages, func(p frameworks.Package) bool {
			isOtherName := p.Name != b.Name && len(b.Mentions) == 0 && p.Foreign != frameworks.Conda
			isThisFramework := frameworks.Framework(p.Name) == b.Name && !p.Constraint
			return isThisFramework && (isOtherName || j.comesFromConda(p))
		})
		return isLeftToProject || now.hasBuild(b.Locked)
	})
}

func (j *job) comesFromConda(p frameworks.Package) bool {
	return p.Foreign == frameworks.Conda && (j.has(condaFile) || j.has(pixiProject))
}

// checkSharing refuses to replace a build that another named environment runs from the same Python environment.
func (j *job) checkSharing() error {
	now, own := j.installed(), j.project.Env
	for _, env := range j.project.Manifest.Envs {
		stack, ok := j.lockFile.Stack(env.Name, j.stack.Platform)
		if !ok || env.Name == own.Name || env.Python.Venv != own.Python.Venv {
			continue
		}
		for _, theirs := range stack.Frameworks {
			isReplaced := func(b constraints.Build) bool { return b.Name == theirs.Name && !now.hasBuild(b.Locked) }
			if now.hasBuild(theirs) && slices.ContainsFunc(j.constraintSet.Builds, isReplaced) {
				named := own.Name
				if named == manifest.DefaultEnv {
					named = env.Name
				}
				return problem.Refused("%s has %s for the environment %q, and %q needs another build",
					j.short(j.python.Prefix), theirs, env.Name, own.Name).
					Hint("give one of them its own virtualenv: "+
						"write venv = \".venv-%s\" under [env.%[1]s.python] in %s",
						named, manifest.Name)
			}
		}
	}
	return nil
}

// installBuilds installs each build with what it needs, from its own source.
func (j *job) installBuilds(builds []constraints.Build) error {
	// Frameworks come before those that run on top of them, which would otherwise bring the default build.
	builds = slices.Clone(builds)
	slices.SortStableFunc(builds, func(a, b constraints.Build) int {
		return cmp.Compare(frameworks.Follows(a.Name), frameworks.Follows(b.Name))
	})
	for _, b := range builds {
		step := j.stepFor(b)
		// pip and uv would keep another variant of this release, so it is replaced by force first.
		if now := j.installed(); now.hasRelease(b.Name, b.Locked.Version) && len(b.Extras) == 0 {
			if err := j.pipInstall(step.replacing()); err != nil {
				return err
			}
		}
		if err := j.pipInstall(step); err != nil {
			return err
		}
	}
	return nil
}

// stepFor gives the step that installs one build. It uses the index that the project names, if there is one.
// Otherwise it uses the user's own index if that has the build, and else the index of the build's makers.
func (j *job) stepFor(b constraints.Build) pipStep {
	step := pipStep{purpose: b.Locked.String(), lines: slices.Clone(j.all.IndexOptions), isPartial: true}
	extras := b.Extras
	for _, mention := range b.Mentions {
		if len(mention.Extras) > 0 {
			extras = mention.Extras
		}
		if b.Index == "" && isWheel(mention.Index) {
			step.lines = append(step.lines, mention.Index)
			return step
		}
		if b.Index == "" && len(j.all.IndexOptions) == 0 {
			step.lines = append(step.lines, indexLines(mention)...)
		}
	}
	step.args = []string{b.Name + bracketed(extras) + "==" + b.Version.String()}
	if b.Index != "" && !j.ownSourcesHave(b) {
		step.index = []string{b.IndexOption, b.Index}
	}
	return step
}

// ownSourcesHave reports whether the user's own index has a variant, as a company's mirror may.
// The index can be asked only about a variant that has a local version, such as +cu124.
func (j *job) ownSourcesHave(b constraints.Build) bool {
	if !installers.HasOwnSources() && len(sourceArgs(j.Args)) == 0 {
		return false
	}
	return b.Version.Local() != "" && j.hasWheel(j.python.Python, b.Name, b.Version, j.python.Version)
}

// matchCompanions replaces a torchvision that was built for another CUDA than the torch beside it.
// That happens when a package asks for torchvision after torch came from an index that the project does not name.
func (j *job) matchCompanions() error {
	now := j.installed()
	for _, b := range j.constraintSet.Builds {
		wanted := b.Version.Local()
		isInstalled := now.hasBuild(b.Locked) && now.versions[b.Name].Local() == wanted
		hasKnownIndex := b.Index != "" || wanted == ""
		if !isInstalled || !hasKnownIndex {
			continue
		}
		for _, name := range frameworks.Companions(b.Name) {
			own := now.versions[name]
			if !now.has(name) || !isOtherVariant(own.Local(), wanted, b.Locked.Variant) || j.pinsLocal(name) {
				continue
			}
			step := j.stepFor(b)
			step.purpose = name + " for " + b.Locked.String()
			step.args = []string{strings.TrimSuffix(name+"=="+own.Public().String()+"+"+wanted, "+")}
			if err := j.pipInstall(step.replacing()); err != nil {
				return err
			}
		}
	}
	return nil
}

// warnOfDefaultVariants warns of a package such as xformers that has just come from the default index, while its
// framework came from another. Such a package declares only the framework's release, so no installer objects.
func (j *job) warnOfDefaultVariants(before installed) {
	now := j.installed()
	for _, b := range j.constraintSet.Builds {
		for _, name := range slices.Sorted(maps.Keys(now.versions)) {
			v := now.versions[name]
			isNew := !before.hasRelease(name, v.String())
			mayDiffer := b.Index != "" && isNew && v.Local() == ""
			if mayDiffer && frameworks.IsCompiledFor(name, b.Name) && !j.pinsLocal(name) {
				j.reporter.Warn("%s %s is likely built for the default %s, and the lock has %s; "+
					"if its kernels do not load, install its makers' build for %s",
					name, v, b.Name, b.Locked, b.Locked.Variant)
			}
		}
	}
}

// isOtherVariant reports whether a companion's local version names another variant than the wanted one.
// A local version that names no variant, as that of a build from source, is the user's own choice.
func isOtherVariant(local, wanted, variant string) bool {
	tellsVariant := local == "" || local == "cpu" || strings.HasPrefix(local, "cu")
	return tellsVariant && local != wanted && local != variant
}

// pinsLocal reports whether the project's files name the variant of a package.
func (j *job) pinsLocal(name string) bool {
	return slices.ContainsFunc(j.all.Packages, func(p frameworks.Package) bool {
		v, isExact := p.Specifier.Exact()
		isForeign := p.Foreign == frameworks.Source || j.comesFromConda(p)
		hasLocalVersion := isExact && v.Local() != ""
		namesVariant := hasLocalVersion || isForeign || isWheel(p.Index)
		return p.Name == name && namesVariant
	})
}
