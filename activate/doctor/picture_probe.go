package doctor

import (
	"cmp"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"gpuenv/activate/doctor/internal/probe"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/loader"
	"gpuenv/activate/report"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/problem"
)

// DefaultProbeLimit is the time for one package. The largest frameworks take over a minute from a cold disk.
const DefaultProbeLimit = 3 * time.Minute

// addProbes tries each framework for real, in a process of its own, and adds what each loaded to the usual picture.
func (p *picture) addProbes(files []string, limit time.Duration) error {
	p.system.Replaced = nil // the probes run on the files as they are
	named, err := p.openFiles(files)
	switch {
	case err != nil:
		return err
	case len(named) > 0:
		return problem.BadInput("--probe tries the packages of a Python environment, and %s is none", named[0].title).
			Hint("to try a program, use `gpuenv doctor -- COMMAND`")
	case !p.python.exists() || !paths.IsProgram(p.python.Python):
		return problem.BadInput("there is no Python to probe here").
			Hint("name a virtualenv: `gpuenv doctor --probe .venv`")
	}
	p.addDriver()
	p.addEnvironment()
	for _, s := range p.toProbe() {
		p.settings.Report.Info("Trying %s", s.title)
		r, err := p.probe(s, cmp.Or(limit, DefaultProbeLimit))
		if err != nil {
			return err
		}
		if p.addRun(r); r.interrupted {
			break
		}
	}
	return nil
}

// toProbe lists the frameworks, their companions, and the other GPU packages that no package requires.
func (p *picture) toProbe() (all []*subject) {
	for _, proc := range p.processes {
		for _, s := range filter(proc.judgedAlone(), (*subject).isPackage) {
			_, hasPartner := frameworks.PartnerOf(s.dist.Name)
			if s.role == framework || hasPartner || !p.python.isRequired(s.dist) {
				all = append(all, s)
			}
		}
	}
	// A framework that only compiles has no file that tells.
	for _, d := range p.python.installed {
		isWanted := func(row lateCompiler) bool {
			return row.has(d) && (!p.python.isRequired(d) || p.python.has(row.unless))
		}
		if _, hasProfile := profileOf(d); !hasProfile && slices.ContainsFunc(lateCompilers(), isWanted) {
			all = append(all, &subject{role: other, title: d.String(), dist: d})
		}
	}
	return all
}

// module is the name by which Python imports a package.
func (s *subject) module() string {
	byName := strings.ReplaceAll(s.dist.Name, "-", "_")
	if known := cmp.Or(s.profile.importName, s.profile.module); known != "" {
		return strings.ReplaceAll(known, "/", ".")
	} else if len(s.files) == 0 || paths.Exists(filepath.Join(s.dist.Site, byName)) {
		return byName
	}
	// A folder with no __init__.py is a namespace, whose import runs nothing. The package is further down.
	var names []string
	for name := range strings.SplitSeq(strings.TrimPrefix(s.files[0], s.dist.Site+"/"), "/") {
		module, _, isFile := strings.Cut(name, ".")
		if isFile && !isModule(name) && len(names) > 0 {
			break
		}
		if names = append(names, module); paths.Exists(filepath.Join(s.dist.Site, filepath.Join(names...), "__init__.py")) {
			break
		}
	}
	return strings.Join(names, ".")
}

// importedBefore is the base that a package needs in its process first, or nil.
func (p *picture) importedBefore(s *subject) *subject {
	base := s.base
	for _, proc := range filter(p.processes, func(proc *process) bool { return !proc.isPair && proc.last() == s }) {
		for _, l := range filter(proc.Lookups, func(l *loader.Lookup) bool { return l.Winner == nil }) {
			base = cmp.Or(base, p.baseThatLoads(s, l.Name))
		}
	}
	return base
}

func (p *picture) deviceFor(s *subject) probe.Device {
	switch {
	case s.cpuOnly: // whether that is a fault is judged from its files
		return probe.CPUBuild
	case p.hasGPU():
		return probe.GPU
	}
	return probe.NoGPU
}

// scratchParent is where a probe's own folder goes. Frameworks load what they compile there, which noexec forbids.
func scratchParent() string {
	if home, err := os.UserHomeDir(); err == nil && paths.IsNoExec(os.TempDir()) && !paths.IsNoExec(home) {
		return home
	}
	return os.TempDir()
}

func (p *picture) probe(s *subject, limit time.Duration) (*run, error) {
	dir, err := os.MkdirTemp(scratchParent(), "gpuenv-probe-")
	if err != nil {
		return nil, problem.Failed("there is no room for the probe: %w", err).
			Hint("set TMPDIR to a folder that you can write")
	}
	defer os.RemoveAll(dir)
	var importFirst []string
	if base := p.importedBefore(s); base != nil {
		importFirst = []string{base.module()}
	}
	results := filepath.Join(dir, "steps")
	argv := probe.Command(p.python.Python, s.module(), p.deviceFor(s), results, importFirst...)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr, cmd.SysProcAttr = io.Discard, &syscall.SysProcAttr{Setpgid: true}
	if said := p.settings.Report; said != nil && said.Level == report.Verbose {
		cmd.Stderr = os.Stderr
	}
	r, err := p.watch(cmd, limit)
	if err != nil {
		return nil, err
	}
	r.title, r.probed, r.steps = s.title, s, probe.Read(results).Steps
	return r, nil
}
