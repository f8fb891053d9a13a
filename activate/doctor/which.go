package doctor

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"gpuenv/activate/environ"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/loader"
	"gpuenv/activate/project"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// Answer says which file a name resolves to.
type Answer struct {
	Name       string   `json:"name"`
	AskedBy    string   `json:"asked_by,omitempty"` // "" for a program with no run path
	Winner     *Copy    `json:"winner"`             // nil if nothing loads
	Losers     []Copy   `json:"losers"`             // in the loader's order, then those that it never sees
	Frameworks []Choice `json:"frameworks"`         // installed frameworks that get another file than Winner
	Attached   string   `json:"attached,omitempty"` // what a plain start of the Python environment gets, in words
}

// Copy is one file of the name.
type Copy struct {
	Path    string          `json:"path"`
	Version version.Version `json:"version"`
	Rule    loader.Rule     `json:"rule"`   // "" for a file that the loader does not search
	Reason  string          `json:"reason"` // the rule in words, with the entry that it found the file by
	Note    string          `json:"note,omitempty"`
}

// Choice is the file that one framework gets.
type Choice struct {
	Framework string `json:"framework"`
	Copy
}

// Which resolves a name as the file at asker would, or as a program with no run path if asker is "".
func Which(settings project.Settings, env environ.Env, name, asker string) (*Answer, error) {
	if !strings.Contains(name, ".so") {
		return nil, notASoname(name)
	}
	var files []string
	if asker != "" {
		files = []string{asker}
	}
	p, err := newPicture(settings, env, files)
	if err != nil {
		return nil, err
	}
	for _, o := range checkProject(p) {
		settings.Report.Warn("%s", o.describe(p).summary)
	}
	proc, err := p.processFor(files)
	if err != nil {
		return nil, err
	}
	l := proc.lookupOf(name)
	answer := &Answer{Name: name, AskedBy: asker, Losers: []Copy{}, Frameworks: []Choice{}, Attached: p.attachedLine()}
	if l.By.Name != "" {
		answer.AskedBy = tidy(l.By.Name)
	}
	if l.Winner != nil {
		answer.Winner = p.winning(l)
	}
	answer.Losers = append(answer.Losers, p.losers(proc, l)...)
	for _, s := range p.frameworks {
		other := p.simulate(s)
		theirs := other.Loaded(name)
		getsAnother := theirs != nil && (l.Winner == nil || !other.Is(theirs, l.Winner.Name))
		if asker == "" && getsAnother {
			answer.Frameworks = append(answer.Frameworks, Choice{s.title, *p.winning(other.lookupOf(name))})
		}
	}
	return answer, nil
}

func notASoname(name string) error {
	example := "libcudnn.so.9"
	if component, ok := nvidia.Lookup(name); ok && component.Name != "cudnn" {
		if cuda := nvidia.NewestMajor() - 1; len(component.Sonames(cuda, version.New(int(cuda)))) > 0 {
			example = component.Sonames(cuda, version.New(int(cuda)))[0]
		}
	}
	return problem.BadInput("%q is not a library's name", name).
		Hint("write it as the loader is asked for it, such as `gpuenv which %s`", example)
}

func (p *picture) processFor(files []string) (*process, error) {
	subjects, err := p.openFiles(files)
	switch {
	case err != nil:
		return nil, err
	case len(subjects) == 0:
		return p.start("", p.env, nil), nil
	case subjects[0].place() == "":
		damaged := p.damaged[len(p.damaged)-1]
		return nil, problem.BadInput("--for: %s",
			newUnreadable(damaged.path, damaged.err, failure).describe(p).summary).
			Hint("name a program or a library for this machine")
	}
	return p.simulate(subjects[0]), nil
}

// lookupOf returns the process's first request for a name, or makes one from its last subject's own file.
func (proc *process) lookupOf(name string) *loader.Lookup {
	if i := slices.IndexFunc(proc.Lookups, func(l *loader.Lookup) bool { return l.Name == name }); i >= 0 {
		return proc.Lookups[i]
	}
	var by *loader.Object
	if len(proc.subjects) > 0 {
		by = proc.Loaded(proc.last().place())
	}
	return proc.Open(name, by, false)
}

func (p *picture) winning(l *loader.Lookup) *Copy {
	o := l.Winner
	if o.Found == nil {
		return &Copy{Path: o.Name, Rule: loader.ByPath, Reason: "the program's own headers"}
	}
	c := p.copyOf(*o.Found.Decider)
	if o.Found.How == loader.Preloaded {
		c.Reason = "LD_PRELOAD"
	} else if o.Found != l {
		c.Reason = "being loaded already, through " + c.Reason
	}
	return &c
}

func (p *picture) copyOf(candidate loader.Candidate) Copy {
	c := Copy{Path: tidy(candidate.Path), Rule: candidate.Rule, Reason: reason(candidate)}
	err := candidate.Err
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	switch f, _ := p.system.Read(candidate.Path); {
	case err != nil && candidate.Skipped:
		c.Note = "passed over: " + err.Error()
	case err != nil:
		c.Note = "ends the search: " + err.Error()
	case f.IsStub():
		c.Note = "a link-time stub"
	default:
		c.Version, c.Note = p.releaseOf(candidate.Path), p.originOf(candidate.Path).owner
	}
	return c
}

func (p *picture) losers(proc *process, l *loader.Lookup) []Copy {
	var all []Copy
	isNew := func(path string) bool {
		isWinner := l.Winner != nil && proc.Is(l.Winner, path)
		return !isWinner && !slices.ContainsFunc(all, func(c Copy) bool {
			return paths.Real(c.Path) == paths.Real(path)
		})
	}
	for _, candidate := range l.Candidates {
		if isNew(candidate.Path) {
			all = append(all, p.copyOf(candidate))
		}
	}
	for _, path := range p.copiesNamed(l.Name) {
		if isNew(path) {
			all = append(all, p.copyOf(loader.Candidate{Path: path}))
		}
	}
	return all
}
