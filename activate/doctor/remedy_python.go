package doctor

import (
	"fmt"
	"slices"
	"strings"

	"gpuenv/activate/internal/sh"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
)

// otherBuild names the nearest build of a framework that is known to run on this machine. The test may be nil.
func (p *picture) otherBuild(s *subject, test func(frameworks.Build) bool) remedy {
	if s.build.Package == "" {
		return remedy{}
	}
	for _, b := range frameworks.Alternatives(s.build) {
		isWanted := (test == nil || test(b)) && p.runsHere(b)
		if isWanted && len(b.Install()) > 0 {
			return advise("install "+b.String(), p.replaceCommands(s, b)...)
		}
	}
	return remedy{}
}

// replaceCommands put another build in the place of an installed framework, with the companions that go with it.
func (p *picture) replaceCommands(s *subject, b frameworks.Build) (commands []string) {
	wanted, ok := b.Requirement()
	if !ok || b.IsFromConda() {
		return b.Install()[:1]
	}
	if b.Package != s.build.Package { // the two would overwrite each other
		commands = append(commands, p.pip("uninstall", s.dist.Name))
	}
	name := wanted.Name
	if len(wanted.Extras) > 0 {
		name += "[" + strings.Join(wanted.Extras, ",") + "]"
	}
	words := []string{name + "==" + wanted.Version.String()}
	for _, companion := range filter(frameworks.Companions(b.Package), p.python.has) {
		releases, _ := frameworks.ReleasesFor(companion, wanted.Version) // with none known, the installer chooses
		if words = append(words, companion); !releases.IsAny() {
			words[len(words)-1] += releases.String()
		}
	}
	if wanted.Index != "" {
		// An installer keeps a package that has the right version, whichever index it came from.
		words = slices.Concat([]string{"--force-reinstall"}, words, []string{wanted.IndexOption, wanted.Index})
	}
	return append(commands, p.pip("install", words...))
}

// runsHere wants machine code for every GPU, since PTX may be too new for the driver.
func (p *picture) runsHere(b frameworks.Build) bool {
	gpus := p.machine.Architectures()
	lacks := func(gpu nvidia.SM) bool {
		return b.SupportOf(gpu) < frameworks.PresumedCode || len(b.SM) == 0 && !compilesFor(b.CUDA, gpu)
	}
	return p.driverRuns(b.CUDA) && !slices.ContainsFunc(gpus, lacks) && len(b.FaultsOn(gpus)) == 0
}

// matchBase installs the build of an extension that goes with the installed base.
func (p *picture) matchBase(s, base *subject) remedy {
	if !s.isPackage() {
		return advise("build it again against " + base.title)
	}
	_, hasPartner := frameworks.PartnerOf(s.dist.Name)
	statesBase := !p.python.requirement(s.dist, base.dist.Name).Specifier.IsAny()
	if !hasPartner && !statesBase {
		return advise("install the release that was made for "+base.title+", or compile it from its source against that",
			p.compileCommands(s.dist)...)
	}
	var index []string
	if from, ok := base.build.Requirement(); ok && from.Index != "" {
		index = []string{from.IndexOption, from.Index}
	}
	// With the base held at its version, the installer finds the newest release of the extension that takes it.
	words := []string{"--upgrade", base.dist.Name + "==" + base.dist.Version, s.dist.Name}
	installed, _ := pypi.ParseVersion(base.dist.Version) // no table has a version that cannot be read
	own, _ := pypi.ParseVersion(s.dist.Version)
	paired, isKnown := frameworks.ReleasesFor(s.dist.Name, installed)
	if getsAnotherWheel := index != nil || !paired.Contains(own.Base()); isKnown && getsAnotherWheel {
		words = []string{"--force-reinstall", "--no-deps", s.dist.Name + paired.String()}
	}
	return advise("install the "+s.dist.Name+" that goes with "+base.title+" and its CUDA, from the same index",
		p.pip("install", append(words, index...)...))
}

// compileCommands compile the installed release again. There are none unless its source is known to be published.
func (p *picture) compileCommands(d pyenv.Distribution) []string {
	if how, ok := frameworks.Compiles(d.Name); !ok || how.OnFirstUse {
		return nil
	}
	release, _, _ := strings.Cut(d.Version, "+")
	return []string{p.pip("install", "--force-reinstall", "--no-deps", "--no-cache-dir", "--no-build-isolation",
		"--no-binary", d.Name, d.Name+"=="+release)}
}

// pip is the command that changes the examined environment's packages. An environment that uv made has no pip.
func (p *picture) pip(verb string, words ...string) string {
	py, rest := p.python, sh.Words(words)
	switch {
	case !py.exists():
		return fmt.Sprintf("pip %s %s", verb, rest)
	case !py.has("pip") && py.Kind == pyenv.Virtualenv:
		return fmt.Sprintf("uv pip %s --python %s %s", verb, sh.Word(p.shorten(py.Prefix)), rest)
	}
	return fmt.Sprintf("%s -m pip %s %s", sh.Word(p.shorten(py.Python)), verb, rest)
}
