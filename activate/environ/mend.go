package environ

import (
	"maps"
	"slices"
	"strings"
)

// SeenVariable lists the changes of every activation that a shell has had.
// With it, the hook recognises a value that some tool has saved under an earlier activation and brought back.
// A shell does not export it, and passes it only to its prompt hook. It has the format of GPUENV_UNDO.
const SeenVariable = "GPUENV_SEEN"

// maxSeen keeps that list far below the kernel's limit for a variable. An activation has a dozen steps or so.
const maxSeen = 150

// Noted returns the environment with its activation added to SeenVariable, if the shell keeps that.
// Only changes that name the view are added, as a user may well set any other variable to the same value again.
func (e Env) Noted(view string) Env {
	text, keepsList := e[SeenVariable]
	if !keepsList || view == "" {
		return e
	}
	seen := decode(text)
	for _, done := range decode(e[recordName]) {
		change := done.Change
		if change.Op == Prepend {
			change.Value = strings.Join(done.added(), ":")
		}
		namesView := strings.Contains(change.Value, view) && !strings.HasPrefix(change.Name, "GPUENV_")
		if namesView && !slices.Contains(seen, step{Change: change}) {
			seen = append(seen, step{Change: change})
		}
	}
	env := maps.Clone(e)
	env[SeenVariable] = encode(seen[max(len(seen)-maxSeen, 0):])
	return env
}

// Mended repairs the variables after a tool has restored values that it had saved, as a virtualenv's deactivate does.
// In a search path, the present activation's folders replace those of earlier ones. Other entries keep their order.
func (e Env) Mended() Env {
	env, record, seen := maps.Clone(e), decode(e[recordName]), decode(e[SeenVariable])
	wasRestored := false
	for i, done := range record {
		if done.Op == Prepend && env.mendList(&record[i], seen) {
			wasRestored = true
		}
	}
	for _, former := range seen {
		isCurrent := slices.ContainsFunc(record, func(done step) bool {
			isSameList := done.Name == former.Name && done.Op == Prepend
			return done.Change == former.Change || isSameList
		})
		if now := env.get(former.Name); !isCurrent && former.isIn(now) {
			env.put(former.Name, former.revert(now))
			wasRestored = true
		}
	}
	if !wasRestored || len(record) == 0 {
		return env
	}
	// The same tool has often unset a variable too. One that has another value is the user's choice.
	for i, done := range record {
		now := env.get(done.Name)
		isUnset := done.Op == Set && !now.isSet
		isLost := isUnset || done.Op == Option && !done.isIn(now)
		if !isLost {
			continue
		}
		if now == e.get(done.Name) || done.Op == Option {
			record[i].before = now
		}
		env.put(done.Name, record[i].after())
	}
	env[recordName] = encode(record)
	return env
}

// mendList mends one list of the present activation, and reports whether it had to.
func (e Env) mendList(done *step, seen []step) bool {
	now, wanted := e.get(done.Name), folders(done.Value)
	var stale []string
	for _, former := range seen {
		if former.Name != done.Name || former.Op != Prepend || !former.isIn(now) {
			continue
		}
		// Two projects can share a view. The other project's folders, such as its virtualenv's,
		// are then stale only if they still stand together as gpuenv put them.
		sharesView := slices.Contains(wanted, folders(former.Value)[0])
		if !sharesView || strings.Contains(":"+now.text+":", ":"+former.Value+":") {
			stale = append(stale, without(folders(former.Value), wanted)...)
		}
	}
	list := folders(now.text)
	missing := without(slices.Clone(wanted), list)
	if len(stale)+len(missing) == 0 {
		return false
	}
	place := slices.IndexFunc(list, func(folder string) bool { return slices.Contains(stale, folder) })
	if place < 0 {
		place = slices.Index(list, wanted[0]) + 1 // first of all, if the view is missing too
	}
	list = without(list, stale)
	// The record must forget what the tool took away, or undoing would bring it back.
	own := without(slices.Clone(list), done.added())
	done.before = value{strings.Join(own, ":"), len(own) > 0}
	e[done.Name] = strings.Join(slices.Insert(list, place, missing...), ":")
	return true
}

// isIn reports whether a value has the step's change. A list has it if it has the first folder, which is gpuenv's own.
func (s step) isIn(v value) bool {
	switch s.Op {
	case Prepend:
		added := folders(s.Value)
		return len(added) > 0 && slices.Contains(folders(v.text), added[0])
	case Option:
		return strings.Contains(v.text, s.Value)
	}
	return v == s.after()
}
