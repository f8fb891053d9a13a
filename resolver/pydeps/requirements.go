package pydeps

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

// install is one run of pip. Its index options hold for all its files, wherever they stand.
type install struct {
	*reader
	packages []frameworks.Package
	index    string
	offers   []string
	done     map[include]bool
	compiled bool // a resolver wrote the list, as its "via" comments show
}

type include struct {
	name       string
	constraint bool
}

// line is a logical line of a requirements file.
type line struct {
	text    string
	comment string
	at      problem.Position
}

func (r *reader) newInstall() *install { return &install{reader: r, done: map[include]bool{}} }

func (r *reader) readRequirements(name string) error {
	in := r.newInstall()
	if err := in.include(include{name: name}, problem.Position{File: name}); err != nil {
		return err
	}
	r.Packages = append(r.Packages, in.finish()...)
	return nil
}

func (in *install) include(file include, at problem.Position) error {
	if err := in.enter(file.name, at); err != nil {
		return err
	}
	defer in.leave()
	if in.done[file] {
		return nil
	}
	in.done[file] = true
	text, found, err := in.text(file.name)
	if err != nil {
		return err
	}
	if !found {
		return problem.BadInput("%s: includes %s, which does not exist", at, file.name).
			Hint("correct the path, which is relative to %s, or check out the submodule that holds it", at.File)
	}
	if in.lines += max(bytes.Count(text, []byte("\n")), bytes.Count(text, []byte("\r"))); in.lines > maxLines {
		return problem.BadInput("%s: the requirements files have more than %d lines", file.name, maxLines).
			Hint("check that it is the file you mean")
	}
	last, inVia := -1, false
	for _, l := range logicalLines(file.name, string(text)) {
		if len(l.text)+len(l.comment) > maxLineBytes {
			return problem.BadInput("%s: the line is longer than %d MiB", l.at, maxLineBytes>>20).
				Hint("check that it is the file you mean")
		}
		if l.text != "" {
			before := len(in.packages)
			if err := in.readLine(l, file.constraint); err != nil {
				return err
			}
			if last, inVia = -1, false; len(in.packages) == before+1 && !file.constraint {
				last = before
			}
		}
		if last >= 0 {
			inVia = in.readVia(&in.packages[last], l.comment, inVia)
		}
	}
	return nil
}

// logicalLines joins continued lines and splits off their comments, as pip does.
func logicalLines(name, text string) []line {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\ufeff", "", "\u200b", "").Replace(text)
	var lines []line
	var joined strings.Builder
	number, start := 0, 0
	for physical := range strings.SplitSeq(text+"\n", "\n") {
		if number++; joined.Len() == 0 {
			start = number
		}
		trimmed := strings.TrimSpace(physical)
		if strings.HasSuffix(trimmed, `\`) && trimmed[0] != '#' {
			joined.WriteString(strings.TrimSuffix(strings.TrimRight(physical, " \t"), `\`))
			continue
		}
		if strings.HasPrefix(trimmed, "#") {
			joined.WriteByte(' ')
		}
		joined.WriteString(physical)
		code, comment := cutComment(joined.String())
		if joined.Reset(); code+comment != "" {
			lines = append(lines, line{code, comment, problem.Position{File: name, Line: start}})
		}
	}
	return lines
}

// cutComment splits at a # that starts a word.
func cutComment(text string) (code, comment string) {
	for i := range len(text) {
		if text[i] == '#' && startsWord(text, i) {
			return strings.TrimSpace(text[:i]), text[i+1:]
		}
	}
	return strings.TrimSpace(text), ""
}

// readVia reads the comments in which pip-compile and uv say what needs a package. It reports whether more may follow.
func (in *install) readVia(p *frameworks.Package, comment string, inVia bool) bool {
	list, starts := strings.CutPrefix(strings.TrimSpace(comment)+" ", "via ")
	if !starts && (!inVia || !strings.HasPrefix(comment, "  ")) {
		return false
	}
	for dependent := range strings.SplitSeq(list, ",") {
		dependent = strings.TrimSpace(dependent)
		isConstraint := strings.HasPrefix(dependent, "-c ") || strings.HasPrefix(dependent, "--override")
		if dependent != "" && !isConstraint {
			p.Via = append(p.Via, pypi.Normalize(dependent))
		}
	}
	in.compiled = true
	return true
}

func (in *install) readLine(l line, constraint bool) error {
	text, optionText := cutOptions(l.text)
	options, err := parseOptions(optionText)
	if err != nil {
		return problem.BadInput("%s: %s", l.at, artifact.MaskSecrets(err.Error())).
			Detail("%s", shown(l.text)).
			Hint("write the line as `pip install -r` takes it")
	}
	if text != "" {
		if i := slices.IndexFunc(options, option.namesIndex); i >= 0 {
			in.note("%s: pip ignores %s beside a requirement, and so did gpuenv; "+
				"put it on a line of its own to make it count", l.at, options[i].name)
		}
		before := len(in.packages)
		err := in.require(text, l.at, constraint)
		for _, o := range options {
			if o.name == "--hash" && len(in.packages) == before+1 {
				in.addHash(in.packages[before], o.value, artifact.Archive{})
			}
		}
		return err
	}
	for _, o := range options {
		if err := in.apply(o, l.at, constraint); err != nil {
			return err
		}
	}
	return nil
}

func (in *install) apply(o option, at problem.Position, constraint bool) error {
	in.addOption(o)
	switch o.name {
	case "--index-url":
		in.index = o.value
	case "--extra-index-url", "--find-links":
		if len(in.offers) == maxMentions {
			return problem.BadInput("%s: more than %d indexes", at, maxMentions).
				Hint("check that it is the file you mean, and remove the repeats")
		}
		in.offers = append(in.offers, o.value)
	case "--editable":
		return in.require(o.value, at, constraint)
	case "--requirement", "--constraint":
		if strings.Contains(o.value, "://") {
			if o.name == "--constraint" {
				in.note("%s: constraints from a URL are not read; save the file in the project to make it count", at)
				return nil
			}
			return problem.BadInput("%s: includes a URL, and gpuenv reads only the project's own files", at).
				Hint("save that file in the project and include the copy, or name the frameworks under [frameworks]")
		}
		name, inside := locate(path.Dir(at.File), o.value)
		if !inside {
			return problem.BadInput("%s: includes %.200s, which is outside the project", at, o.value).
				Hint("move gpuenv.toml up to a folder that holds both files, or name the frameworks under [frameworks]")
		}
		return in.include(include{name, o.name == "--constraint"}, at)
	}
	return nil
}

// require reads a requirement in any of pip's forms: by name, by URL or by path.
func (in *install) require(text string, at problem.Position, constraint bool) error {
	requirement, err := pypi.ParseRequirement(text)
	if isLocation(text) && (err != nil || requirement.URL == "") {
		requirement, err = parseLocation(text)
	}
	if err != nil {
		if strings.Count(text, "=") == 2 && !strings.Contains(text, "==") && !strings.ContainsAny(text, "<>!~ ") {
			err = errors.New("it is in conda's form, which belongs in an environment.yml")
		}
		return badRequirement(at, text, err)
	}
	if !in.holds(requirement.Marker, nil, requirement.Name, func() problem.Position { return at }) {
		return nil
	}
	packages, err := in.resolve(requirement, in.startOf(requirement.URL, at.File), at)
	for _, p := range packages {
		p.Constraint = constraint
		in.packages = append(in.packages, p)
	}
	return err
}

// finish applies the index options and the "via" comments to all the packages, and returns them.
func (in *install) finish() []frameworks.Package {
	listed := map[string]bool{}
	for _, p := range in.packages {
		listed[p.Name] = true
	}
	// The list counts as a resolver's only if most packages have a "via". A person may have written a few.
	explained := 0
	for _, p := range in.packages {
		if _, exact := p.Specifier.Exact(); exact && len(p.Via) > 0 {
			explained++
		}
	}
	offer(in.packages, append(in.offers, in.index))
	for i := range in.packages {
		p := &in.packages[i]
		if p.Index == "" && len(in.offers) == 0 {
			p.Index = in.index
		}
		p.Locked = in.compiled && explained*2 > len(in.packages) && !p.Constraint
		// A "via" that is not in the list names the project itself, or one of its input files.
		p.Direct = len(p.Via) == 0 || slices.ContainsFunc(p.Via, func(dependent string) bool {
			return !listed[dependent]
		})
		p.Via = slices.DeleteFunc(p.Via, func(dependent string) bool { return !listed[dependent] })
	}
	return in.packages
}
