package resolver

import (
	"errors"
	"fmt"
	"slices"

	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// ErrNotInCatalog marks a conflict that releases missing from the catalog might end.
var ErrNotInCatalog = errors.New("the catalog may lack a release")

// Conflict is the error that Solve returns when no stack meets a request.
//
// It keeps its reasons and fixes as values, so a caller that knows more than the solver can drop or add some.
// They become sentences only when the error is read as a *problem.Error, with errors.As.
type Conflict struct {
	Status problem.Status

	env          string
	verdict      string
	reasons      []line
	fixes        []fix
	mayBeInIndex bool // a release that the catalog lacks could end it

	options map[string]problem.Position // the entries that come from --with, by name
}

// line is one step of an explanation, with the place in the project that it comes from, if any.
type line struct {
	at   problem.Position
	text string
}

func (r line) String() string {
	if r.at.File == "" {
		return r.text
	}
	return r.at.String() + ": " + r.text
}

func (s *solver) newConflict(verdict string, reasons ...line) *Conflict {
	c := &Conflict{Status: problem.StatusRefused, env: s.Env.Name, verdict: verdict}
	for _, r := range reasons {
		if !slices.Contains(c.reasons, r) {
			c.reasons = append(c.reasons, r)
		}
	}
	return c
}

func (c *Conflict) Error() string {
	if c.env != manifest.DefaultEnv {
		return "environment " + c.env + ": " + c.verdict
	}
	return c.verdict
}

// Is makes errors.Is find ErrNotInCatalog.
func (c *Conflict) Is(target error) bool { return c.mayBeInIndex && target == ErrNotInCatalog }

// As makes errors.As find a *problem.Error, which it words anew each time. An edit to that one is lost,
// so use the methods of Conflict, or problem.Editable.
func (c *Conflict) As(target any) bool {
	worded, ok := target.(**problem.Error)
	if ok {
		*worded = c.worded()
	}
	return ok
}

func (c *Conflict) worded() *problem.Error {
	failure := problem.Refused("%w", c)
	failure.Status = c.Status
	for _, r := range c.reasons {
		if c.citesOption(r) {
			failure.Detail("--with %s", r.text)
		} else {
			failure.Detail("%s", r)
		}
	}
	for _, f := range c.fixes {
		failure.Hint("%s", f.hint(commands{c.env, c.options}))
	}
	failure.Hints = slices.Compact(failure.Hints)
	return failure
}

func (c *Conflict) citesOption(r line) bool {
	for _, at := range c.options {
		if at == r.at {
			return true
		}
	}
	return false
}

// Detail adds a line of evidence.
func (c *Conflict) Detail(format string, args ...any) *Conflict {
	c.reasons = append(c.reasons, line{text: fmt.Sprintf(format, args...)})
	return c
}

// Hint adds something to do next.
func (c *Conflict) Hint(format string, args ...any) *Conflict {
	c.fixes = append(c.fixes, advice(fmt.Sprintf(format, args...)))
	return c
}

// HasHints reports whether the conflict says anything about what to do next.
func (c *Conflict) HasHints() bool { return len(c.fixes) > 0 }

// DropBuildChanges drops the fixes that name other builds of the frameworks.
func (c *Conflict) DropBuildChanges() {
	c.dropFixes(func(f fix) bool {
		switch f.(type) {
		case changeBuild, changeBuilds:
			return true
		}
		return false
	})
}

// DropRemovalOf drops the fix that takes an entry out of [libraries].
func (c *Conflict) DropRemovalOf(library string) {
	c.dropFixes(func(f fix) bool {
		removal, ok := f.(removeLibrary)
		return ok && removal.name == library
	})
}

func (c *Conflict) dropFixes(isDropped func(fix) bool) {
	c.fixes = slices.DeleteFunc(c.fixes, func(f fix) bool {
		if both, ok := f.(withNewerDriver); ok {
			f = both.fix
		}
		return isDropped(f)
	})
}

// CiteAsOption says that the entry at a position of the manifest was given with --with, and is in no file.
func (c *Conflict) CiteAsOption(name string, at problem.Position) {
	if c.options == nil {
		c.options = map[string]problem.Position{}
	}
	c.options[name] = at
}
