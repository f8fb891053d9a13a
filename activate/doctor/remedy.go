package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/sh"
	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
)

// remedy is one way to mend a fault. The functions here give the zero value where a way is closed on this machine.
type remedy struct {
	sentence string
	lock     *lockRequest // a change of the lock, which is solved before it is offered; its commands come first
	commands []string
}

func advise(sentence string, commands ...string) remedy {
	return remedy{sentence: sentence, commands: commands}
}

// after puts some words before the sentence.
func (r remedy) after(words string) remedy {
	r.sentence = words + r.sentence
	return r
}

func (r remedy) String() string {
	if len(r.commands) == 0 {
		return r.sentence
	}
	return r.sentence + ":\n" + strings.Join(r.commands, "\n")
}

// onThisHost says where a change of the driver or the machine has to be made, if that is not here.
func (p *picture) onThisHost(kind Kind, r remedy) remedy {
	if r.sentence == "" || !slices.Contains([]Kind{driverTooOld, driverMismatch, ptxTooNew, hostState}, kind) {
		return r
	}
	switch {
	case p.machine.WSL:
		// The commands would be for a Linux driver.
		return advise(r.sentence + " (in WSL2 the driver is that of Windows: update it there, and run `wsl --shutdown`)")
	case p.machine.Jetson:
		r.sentence += " (on a Jetson the driver comes with JetPack)"
	case p.inContainer():
		r.sentence += " (the driver is the host's, and cannot be changed from this container)"
	}
	return r
}

func prependPath(dirs string) string {
	return "export LD_LIBRARY_PATH=" + sh.Word(dirs) + `"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"`
}

// dropFromPath takes the entry through which a library won off the search path, and keeps the others.
func (p *picture) dropFromPath(proc *process, o *loader.Object) remedy {
	if !isByUser(o) {
		return remedy{}
	} else if o.Found.How == loader.Preloaded {
		return advise("stop preloading it", "unset LD_PRELOAD")
	}
	entry, own := o.Found.Decider.Entry, searchFolders(proc.env.Undone())
	if isViews := p.project != nil && !slices.Contains(own, entry); isViews {
		return remedy{}
	}
	kept := filter(appendOnce(nil, own...), func(dir string) bool {
		return filepath.Clean(dir) != filepath.Clean(entry)
	})
	command := "export LD_LIBRARY_PATH=" + sh.Word(strings.Join(kept, ":"))
	if len(kept) == 0 {
		command = "unset LD_LIBRARY_PATH"
	}
	if entry == "" {
		entry = "the empty entry"
	}
	return advise("take "+entry+" off the search path", command)
}

// launcherRemedy gives the stack to a process that something else starts.
func (p *picture) launcherRemedy() remedy {
	switch {
	case p.canAttach():
		return advise("give the stack to every start of this Python, then start it again",
			"gpuenv -C "+sh.Word(p.project.Root)+" attach")
	case p.project != nil:
		return advise("have the launcher start it through gpuenv; in Jupyter, put these words first in argv of the kernel's kernel.json",
			"gpuenv run --project "+sh.Word(p.project.Root)+" --")
	}
	return advise("have the launcher (JupyterHub's env_keep, a unit file, a job script) pass the variable on; for a Jupyter kernel",
		`python -m ipykernel install --user --name gpu --env LD_LIBRARY_PATH "$LD_LIBRARY_PATH"`)
}

// otherBuild names the nearest build of a framework that is known to run on this machine. The test may be nil.
func (p *picture) otherBuild(s *subject, test func(frameworks.Build) bool) remedy {
	if s.build.Package == "" {
		return remedy{}
	}
	for _, b := range frameworks.Alternatives(s.build) {
		isWanted := (test == nil || test(b)) && p.runsHere(b)
		if commands := b.Install(); isWanted && len(commands) > 0 {
			return advise("install "+b.String(), commands[0])
		}
	}
	return remedy{}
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
	if _, hasWheels := frameworks.PartnerOf(s.dist.Name); !hasWheels && s.role != framework {
		return advise("install a build made for "+base.title+", or compile one", p.compileCommand(s.dist))
	}
	// With the base held at its version, the installer finds the release of the companion that pins it.
	words := []string{"--upgrade", base.dist.Name + "==" + base.dist.Version, s.dist.Name}
	if installed, err := pypi.ParseVersion(base.dist.Version); err == nil {
		if paired, ok := frameworks.ReleasesFor(s.dist.Name, installed); ok {
			words = []string{"--force-reinstall", "--no-deps", s.dist.Name + paired.String()}
		}
	}
	if from, ok := base.build.Requirement(); ok && from.Index != "" {
		words = append(words, from.IndexOption, from.Index)
	}
	return advise("install the "+s.dist.Name+" that goes with "+base.title+", from the same index",
		p.pip("install", words...))
}

func (p *picture) compileCommand(d pyenv.Distribution) string {
	return p.pip("install", "--force-reinstall", "--no-deps", "--no-cache-dir", "--no-build-isolation", "--no-binary",
		d.Name, d.Name)
}

// pip is the command that changes the examined environment's packages. An environment that uv made has no pip.
func (p *picture) pip(verb string, words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = sh.Word(word)
	}
	py, rest := p.python, strings.Join(quoted, " ")
	switch {
	case !py.exists():
		return fmt.Sprintf("pip %s %s", verb, rest)
	case !py.has("pip") && py.Kind == pyenv.Virtualenv:
		return fmt.Sprintf("uv pip %s --python %s %s", verb, sh.Word(p.shorten(py.Prefix)), rest)
	}
	return fmt.Sprintf("%s -m pip %s %s", sh.Word(p.shorten(py.Python)), verb, rest)
}

// systemRemedy installs libraries that are neither NVIDIA's nor a Python package's.
func (p *picture) systemRemedy(sonames []string) remedy {
	var titles, debian, rpm []string
	for _, soname := range sonames {
		row := first(systemPackages(), func(row systemPackage) bool { return matchesAny(row.stems, stemOf(soname)) })
		if row.title == "" {
			row.title, row.debian = soname, debianName(soname)
		}
		if titles = appendOnce(titles, row.title); row.debian != "" {
			debian, rpm = appendOnce(debian, row.debian), append(rpm, sh.Word(soname+"()(64bit)"))
		}
	}
	if len(debian) == 0 {
		return advise("install " + list(titles) + ", or put its folder on LD_LIBRARY_PATH; no lock can supply it")
	}
	sentence := "install " + list(titles) + " from the system's packages; no lock can supply it"
	return p.installSystemPackage(sentence, strings.Join(debian, " "), strings.Join(rpm[:min(len(rpm), 3)], " "))
}

// debianName follows Debian's policy: libnuma.so.1 is in libnuma1, and libpng16.so.16 in libpng16-16.
// It is "" for a name without a version, which is rarely the system's.
func debianName(soname string) string {
	stem, number, _ := strings.Cut(strings.ToLower(strings.ReplaceAll(soname, "_", "-")), ".so.")
	switch {
	case number == "" || sh.Word(soname) != soname:
		return ""
	case strings.ContainsAny(stem[len(stem)-1:], "0123456789"):
		return stem + "-" + number
	}
	return stem + number
}

// installSystemPackage gives the command of this machine's package manager, or both where that is unknown.
func (p *picture) installSystemPackage(sentence, debian, rpm string) remedy {
	release, _ := os.ReadFile(host.Path("/etc/os-release")) // some images have none
	var ids []string
	for line := range strings.Lines(string(release)) {
		if name, value, _ := strings.Cut(line, "="); name == "ID" || name == "ID_LIKE" {
			ids = append(ids, strings.Fields(strings.ReplaceAll(value, `"`, ""))...)
		}
	}
	apt, dnf := "apt-get install "+debian, "dnf install "+rpm
	switch {
	case slices.Contains(ids, "debian"):
		return advise(sentence, apt)
	case slices.Contains(ids, "fedora") || slices.Contains(ids, "rhel"):
		return advise(sentence, dnf)
	}
	return advise(sentence + " (" + apt + " on Debian and Ubuntu)")
}
