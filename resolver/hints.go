package resolver

// This file has the changes that can end a conflict, and the words for each. fixes.go finds them.

import (
	"fmt"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// fix is a change that ends a conflict.
type fix interface{ hint(commands) string }

// commands words the gpuenv commands that change one environment.
type commands struct {
	env     string
	options map[string]problem.Position // the entries that come from --with, by name
}

func (c commands) gpuenv(verb, arguments string) string {
	if c.env != manifest.DefaultEnv {
		verb += " -e " + c.env
	}
	return "`gpuenv " + verb + " " + arguments + "`"
}

func (c commands) setLibrary(name string, release version.Version) string {
	spec := name + "@" + release.String()
	if _, isOption := c.options[name]; isOption {
		return "`--with " + spec + "`"
	}
	return c.gpuenv("add", spec)
}

// changeLibrary asks for another release of a library.
type changeLibrary struct {
	name    string
	release version.Version
}

func (f changeLibrary) hint(c commands) string {
	return fmt.Sprintf("%s %s fits everything else: %s", f.name, f.release, c.setLibrary(f.name, f.release))
}

// removeLibrary takes an entry out of [libraries].
type removeLibrary struct{ name string }

func (f removeLibrary) hint(c commands) string {
	return fmt.Sprintf("the rest fits without %s: %s", f.name, c.gpuenv("remove", f.name))
}

// changeCompiler moves the toolkit and nvcc to a later release, which accepts the GCC that the project names.
type changeCompiler struct{ release version.Version }

func (f changeCompiler) hint(c commands) string {
	specs := fmt.Sprintf("cuda@%v nvcc@%[1]v", f.release)
	return fmt.Sprintf("CUDA %v accepts it: %s", f.release, c.gpuenv("add", specs))
}

// changeBuild asks for another build of one framework.
type changeBuild struct {
	build     frameworks.Build
	installed *frameworks.Build // nil if the Python environment has none
	at        problem.Position
	along     []string // the packages that must move too, as they bound the framework
}

func (f changeBuild) hint(commands) string {
	text := fmt.Sprintf("%s fits everything else; name it at %s", f.build, f.at)
	if len(f.along) > 0 {
		text += ", with a release of " + strings.Join(f.along, " and ") + " that accepts it"
	}
	return withInstall(text, f.build.InstallOver(f.installed))
}

// changeBuilds changes several frameworks at once.
type changeBuilds []changeBuild

func (f changeBuilds) hint(commands) string {
	var names, places, install []string
	for _, change := range f {
		names, places = append(names, change.build.String()), append(places, change.at.String())
		install = append(install, change.build.InstallOver(change.installed)...)
	}
	return withInstall(fmt.Sprintf("%s fit together; name them at %s", joinNames(names), joinNames(places)), install)
}

func withInstall(hint string, install []string) string {
	if len(install) == 0 {
		return hint
	}
	return strings.Join(append([]string{hint + ", and run `gpuenv install`, or by hand:"}, install...), "\n        ")
}

// matchPart gives a part of a framework the version of its core.
type matchPart struct{ frameworks.Mismatch }

func (f matchPart) hint(commands) string {
	const format = "ask for %s==%s at %s, and for that version of any package that it pins"
	return fmt.Sprintf(format, f.Part.Name, f.Core.Version, f.Part.At)
}

// removePin takes one of NVIDIA's wheels out of a dependency file.
type removePin struct{ pin frameworks.Pin }

func (f removePin) hint(commands) string {
	return fmt.Sprintf("the rest fits without %s at %s", describePin(f.pin), f.pin.At)
}

// raiseDriver targets a newer driver.
type raiseDriver struct {
	minimum version.Version
	at      problem.Position
}

func (f raiseDriver) hint(commands) string {
	const format = `driver %s runs it all: once every machine has that, write driver = "%s" at %s`
	return fmt.Sprintf(format, f.minimum, f.minimum.Prefix(1), f.at)
}

// withNewerDriver is a fix that works only if the target's driver is raised too.
type withNewerDriver struct {
	fix    fix
	target manifest.Target
}

func (f withNewerDriver) hint(c commands) string {
	const format = "with a newer driver in the place of %s (%s), %s"
	return fmt.Sprintf(format, f.target.Driver, f.target.DriverAt, f.fix.hint(c))
}

// allowCompat lets the lock bring a forward-compatibility driver.
type allowCompat struct {
	compat version.Version
	target manifest.Target
}

func (f allowCompat) hint(commands) string {
	const format = "on data-centre GPUs, NVIDIA's compatibility driver %v runs it all over driver %v: " +
		"write compat = true below %s"
	return fmt.Sprintf(format, f.compat, f.target.Driver, f.target.DriverAt)
}

// separateGPU takes a GPU out of the target.
type separateGPU struct{ gpu manifest.GPU }

func (f separateGPU) hint(commands) string {
	const format = "the other GPUs fit: take %s out of %s, and give it an environment of its own"
	return fmt.Sprintf(format, f.gpu.Name, f.gpu.At)
}

// advice is a hint that the solver has not tried.
type advice string

func (f advice) hint(commands) string { return string(f) }
