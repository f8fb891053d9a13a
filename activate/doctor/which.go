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
	e, err := newExam(settings, env, files...)
	if err != nil {
		return nil, err
	}
	for _, f := range e.findings {
		settings.Report.Warn("%s", f.Summary)
	}
	sc, err := e.sceneFor(files)
	if err != nil {
		return nil, err
	}
	l := sc.lookupOf(name)
	answer := &Answer{Name: name, AskedBy: asker, Losers: []Copy{}, Frameworks: []Choice{}, Attached: e.attachedLine()}
	if l.By.Name != "" {
		answer.AskedBy = tidy(l.By.Name)
	}
	if l.Winner != nil {
		answer.Winner = e.winning(l)
	}
	answer.Losers = append(answer.Losers, e.losers(sc, l)...)
	for _, s := range e.subjects {
		if other := e.play(s); asker == "" && other.Loaded(name) != nil && (l.Winner == nil || !other.Is(other.Loaded(name), l.Winner.Name)) {
			answer.Frameworks = append(answer.Frameworks, Choice{s.title, *e.winning(other.lookupOf(name))})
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
	return problem.BadInput("%q is not a library's name", name).Hint("write it as the loader is asked for it, such as `gpuenv which %s`", example)
}

func (e *exam) sceneFor(files []string) (*scene, error) {
	subjects, err := e.openFiles(files)
	switch {
	case err != nil:
		return nil, err
	case len(subjects) == 0:
		return e.start("", nil), nil
	case subjects[0].place() == "":
		return nil, problem.BadInput("--for: %s", e.findings[len(e.findings)-1].Summary).Hint("name a program or a library for this machine")
	}
	return e.play(subjects[0]), nil
}

// lookupOf returns the scene's first request for a name, or makes one from its last subject's own file.
func (sc *scene) lookupOf(name string) *loader.Lookup {
	if i := slices.IndexFunc(sc.Lookups, func(l *loader.Lookup) bool { return l.Name == name }); i >= 0 {
		return sc.Lookups[i]
	}
	var by *loader.Object
	if len(sc.subjects) > 0 {
		by = sc.Loaded(sc.subjects[len(sc.subjects)-1].place())
	}
	return sc.Open(name, by, false)
}

func (e *exam) winning(l *loader.Lookup) *Copy {
	o := l.Winner
	if o.Found == nil {
		return &Copy{Path: o.Name, Rule: loader.ByPath, Reason: "the program's own headers"}
	}
	c := e.copyOf(*o.Found.Decider)
	if o.Found.How == loader.Preloaded {
		c.Reason = "LD_PRELOAD"
	} else if o.Found != l {
		c.Reason = "being loaded already, through " + c.Reason
	}
	return &c
}

func (e *exam) copyOf(candidate loader.Candidate) Copy {
	c := Copy{Path: tidy(candidate.Path), Rule: candidate.Rule, Reason: reason(candidate)}
	err := candidate.Err
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	switch f, _ := e.system.Read(candidate.Path); {
	case err != nil && candidate.Skipped:
		c.Note = "passed over: " + err.Error()
	case err != nil:
		c.Note = "ends the search: " + err.Error()
	case f.IsStub():
		c.Note = "a link-time stub"
	default:
		c.Version, c.Note = e.releaseOf(candidate.Path), e.originOf(candidate.Path).owner
	}
	return c
}

func (e *exam) losers(sc *scene, l *loader.Lookup) []Copy {
	var all []Copy
	isNew := func(path string) bool {
		return (l.Winner == nil || !sc.Is(l.Winner, path)) && !slices.ContainsFunc(all, func(c Copy) bool { return paths.Real(c.Path) == paths.Real(path) })
	}
	for _, candidate := range l.Candidates {
		if isNew(candidate.Path) {
			all = append(all, e.copyOf(candidate))
		}
	}
	for _, path := range e.copiesOnDisk(func(name string) bool { return name == l.Name }) {
		if isNew(path) {
			all = append(all, e.copyOf(loader.Candidate{Path: path}))
		}
	}
	return all
}
