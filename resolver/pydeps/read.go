// Package pydeps reads a project's Python dependency files without running any of its code.
//
// It reads pip's requirements files, pyproject.toml (PEP 621, dependency groups,
// uv, Poetry and pixi), setup.py, setup.cfg, uv.lock, poetry.lock, pylock.toml, conda's environment.yml,
// pixi.toml, pixi.lock, and the install commands of Dockerfiles and scripts. Beyond the
// limits of package tomlsafe, includes nest at most 32 deep, one reading opens at
// most 256 files and 200,000 lines of requirements, a package is named and bounded
// at most 256 times, a pyproject.toml has at most 20,000 values, and YAML or a program is at most 1 MiB.
package pydeps

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

const (
	maxIncludeDepth  = 32
	maxFiles         = 256
	maxMentions      = 256
	maxSourceBytes   = 1 << 20
	maxLineBytes     = 1 << 20
	maxProjectValues = 20_000  // in a pyproject.toml
	maxLines         = 200_000 // in all the requirements files of one reading
)

// Project is what a project's dependency files install on one platform.
type Project struct {
	Packages []frameworks.Package
	Hashes   []Hash
	Files    []string // those that were read, sorted
	Absent   []string // those that would have been read if they were there, sorted
	Choice   *Choice  // nil unless the files were discovered
	Notes    []string // choices made while reading, and how to choose otherwise

	Pythons  []string // the versions that the project allows, such as "3.12.99"; markers were judged on the first
	Excluded []string // packages that are not installed, whatever needs them

	// BuildRequires is what building the project needs. Only the frameworks among these are in Packages too.
	BuildRequires []frameworks.Package

	ForInstaller
}

// Choice is what a discovery rested on, besides the files' content.
type Choice struct {
	Among []string // the candidates
}

// Holds reports whether a discovery would choose among the same files now.
func (c *Choice) Holds(fsys fs.FS) bool {
	return c == nil || slices.Equal(c.Among, candidateNames(fsys))
}

// selection is the extras and groups that are installed.
type selection struct{ extras, groups []string }

// openCounts counts the files that a reader has looked for, in and out of confinement. Each count has its own limit.
type openCounts struct{ unconfined, confined int }

// reader holds the state of one Read.
type reader struct {
	*files
	Project
	chosen       selection
	declared     selection // what the files offer
	env          pypi.Environment
	pythons      []string        // the other versions that the project allows
	visited      map[string]bool // path -> whether it exists
	includeStack []string        // the files that are being read, outermost first
	lines        int             // of requirements files
	followed     map[string]bool // local projects, with their extras
	opened       openCounts
	lookups      int  // of the requirements files that programs name
	confined     bool // see confine

	pixiFeatures []string // of the chosen environment

	readsLockfileFor string // a pyproject.toml in whose place the lockfile was read
}

// Read gives the packages that the files, extras and groups of [python] reach. fsys is rooted at the project.
func Read(fsys fs.FS, python manifest.Python, platform artifact.Platform) (Project, error) {
	return newFiles(fsys).project(python, platform)
}

// ReadAsFirstRelease gives what Read and ReadNamed give, but only the packages that release 0.1.0 found.
// A lock of that release is compared with these, so that it does not turn stale when gpuenv learns to read more.
func ReadAsFirstRelease(
	fsys fs.FS, python manifest.Python, platform artifact.Platform,
) (read, named []frameworks.Package, err error) {
	f := newFiles(fsys)
	f.asFirstRelease = true
	project, err := f.project(python, platform)
	if err != nil {
		return nil, nil, err
	}
	alone, err := f.readNamed(python, platform)
	return frameworks.AsNamed(project.Packages), frameworks.AsNamed(alone.Packages), err
}

func (f *files) project(python manifest.Python, platform artifact.Platform) (Project, error) {
	var choice *Choice
	if python.Discover && len(python.From) == 0 {
		choice = &Choice{Among: candidateNames(f.fsys)}
		found, _, err := f.discover()
		if err != nil {
			return Project{}, err
		}
		if python.From = found.python.From; len(python.Extras)+len(python.Groups) == 0 {
			python.Extras, python.Groups = found.python.Extras, found.python.Groups
		}
	}
	r, err := f.read(python, platform)
	if err != nil {
		return Project{}, err
	}
	project := r.Project
	if r.readsLockfileFor != "" {
		if named, err := f.readNamed(python, platform); err == nil {
			project = unlessOutdated(project, named, r.readsLockfileFor)
		}
	}
	if !f.asFirstRelease {
		if err := r.applyUVSettings(&project); err != nil {
			return Project{}, err
		}
	}
	if project.Choice = choice; choice != nil {
		// An edit of a file that was passed over can make it the one that is chosen.
		project.Files = sortedSet(slices.Concat(project.Files, choice.Among, slices.Collect(maps.Keys(f.texts))))
	}
	return project, nil
}

// unlessOutdated gives what a lockfile says, unless its pyproject.toml has since asked for a framework that it lacks.
// The installer will then lock again, so the pyproject.toml counts.
func unlessOutdated(locked, named Project, pyproject string) Project {
	files := sortedSet(slices.Concat(locked.Files, named.Files))
	for _, asked := range named.Packages {
		meets := func(p frameworks.Package) bool {
			v, isExact := p.Specifier.Exact()
			isCondaName := p.Foreign == frameworks.Conda && frameworks.Framework(p.Name) == asked.Name
			isSamePackage := p.Name == asked.Name || isCondaName
			if !isSamePackage {
				return false
			}
			return !isExact || asked.Specifier.Contains(v) || asked.Specifier.Contains(v.Public())
		}
		isRequiredFramework := asked.Direct && !asked.Constraint && frameworks.Knows(asked.Name)
		if isRequiredFramework && !slices.ContainsFunc(locked.Packages, meets) {
			note := fmt.Sprintf("%s: the lockfile beside %s does not have this %s yet, so it was passed over",
				asked.At, pyproject, asked.Name)
			named.Files, named.Notes = files, append(named.Notes, note)
			return named
		}
	}
	locked.Files = files
	return locked
}

// ReadNamed is like Read, but it reads a pyproject.toml itself, and never the lockfile beside it.
func ReadNamed(fsys fs.FS, python manifest.Python, platform artifact.Platform) (Project, error) {
	return newFiles(fsys).readNamed(python, platform)
}

func (f *files) readNamed(python manifest.Python, platform artifact.Platform) (Project, error) {
	alone := newFiles(withoutLocks{f.fsys, python.From})
	alone.asFirstRelease = f.asFirstRelease
	r, err := alone.read(python, platform)
	if err != nil {
		return Project{}, err
	}
	return r.Project, nil
}

// withoutLocks hides the lockfiles that are not named.
type withoutLocks struct {
	fs.FS
	named []string
}

func (w withoutLocks) hides(name string) bool {
	return slices.Contains(append(lockfiles(), pixiLock), path.Base(name)) && !slices.Contains(w.named, name)
}

func (w withoutLocks) Open(name string) (fs.File, error) {
	if w.hides(name) {
		return nil, fs.ErrNotExist
	}
	return w.FS.Open(name)
}

func (f *files) newReader(chosen selection, machine string) *reader {
	return &reader{
		files: f, chosen: chosen, env: pypi.Environment{Machine: machine},
		visited: map[string]bool{}, followed: map[string]bool{},
	}
}

func (f *files) read(python manifest.Python, platform artifact.Platform) (*reader, error) {
	r := f.newReader(selection{normalized(python.Extras), normalized(python.Groups)}, frameworks.Machine(platform))
	for _, written := range python.From {
		name, inside := locate(".", written)
		if !inside {
			return nil, problem.BadInput("%s: from names %s, which is outside the project", manifest.Name, written).
				Hint("name a file at or below the folder of %s, or name the frameworks under [frameworks]",
					manifest.Name)
		}
		name, err := r.lockOf(name, python)
		if err == nil {
			err = r.readEntry(name)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.visited)) {
		if r.visited[name] {
			r.Files = append(r.Files, name)
		} else {
			r.Absent = append(r.Absent, name)
		}
	}
	if err := checkDeclared("extra", r.chosen.extras, r.declared.extras, python.From); err != nil {
		return nil, err
	}
	if err := checkDeclared("group", r.chosen.groups, r.declared.groups, python.From); err != nil {
		return nil, err
	}
	return r, r.checkMentions()
}

// lockOf gives the lockfile beside a pyproject.toml or a pixi.toml, as that is what gets installed.
// For any other file, or where there is no lockfile, it gives the name back.
func (r *reader) lockOf(name string, python manifest.Python) (string, error) {
	var locks []string
	switch path.Base(name) {
	case "pixi.toml":
		locks = []string{pixiLock}
	case "pyproject.toml":
		// The lock of pixi lists no extras.
		if locks = lockfiles(); len(python.Extras) == 0 && r.hasPixiTable(name) {
			locks = append(locks, pixiLock)
		}
	}
	for _, lock := range locks {
		// A pylock.toml is often made for one choice of extras and groups, and does not list them.
		if lock == "pylock.toml" && len(python.Extras)+len(python.Groups) > 0 {
			continue
		}
		if lock = path.Join(path.Dir(name), lock); KindOf(lock) == Pixi && leavesProject(r.fsys, lock) {
			continue
		}
		if _, found, err := r.text(lock); err != nil || found && !slices.Contains(python.From, lock) {
			r.readsLockfileFor = name
			return lock, err
		}
	}
	return name, nil
}

// sortedSet returns the names in order, each once.
func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func normalized(names []string) []string {
	all := make([]string, len(names))
	for i, name := range names {
		all[i] = pypi.Normalize(name)
	}
	return all
}

// readEntry reads a file of "from" by its name, and by its content where the name does not tell.
func (r *reader) readEntry(name string) error {
	if unread := unreadKind(name); unread != "" {
		return problem.BadInput("gpuenv cannot read %s", name).
			Hint("%s, or name the frameworks under [frameworks]", unread)
	}
	kind := KindOf(name)
	if r.asFirstRelease && kind == Script {
		kind = Requirements
	}
	if kind == Setuptools || kind == Pixi || kind == Script {
		defer r.confine()()
	}
	text, found, err := r.text(name)
	if err != nil {
		return err
	}
	if !found {
		return problem.BadInput("%s: from names %s, which does not exist", manifest.Name, name).
			Hint("correct the name under [python], or restore the file")
	}
	extension := strings.ToLower(path.Ext(name))
	isLock := extension == ".lock" && (strings.Contains(string(text), "[[package]]") || !strings.Contains(name, "req"))
	switch {
	case kind == Setuptools:
		return r.readSetup(name)
	case kind == Script:
		return r.readScript(name)
	case kind == Pixi && extension == ".lock":
		return r.readPixiLock(name, text)
	case kind == Conda:
		return r.readConda(name, text)
	case extension != ".toml" && !isLock:
		if err := r.choosePython(pypi.Specifier{}); err != nil {
			return err
		}
		return r.readRequirements(name)
	}
	document, err := r.toml(name)
	switch {
	case err != nil:
		return err
	case kind == Pixi:
		return r.readPixi(document)
	case document.get("package").exists() && document.get("metadata").exists(), path.Base(name) == "poetry.lock":
		return r.readPoetryLock(document)
	case document.get("lock-version").exists():
		return r.readPylock(document)
	case isLock:
		return r.readUVLock(document)
	}
	return r.readPyproject(document)
}

// unreadKind says what to do about a dependency file in a format that gpuenv does not read, and is "" for any other.
func unreadKind(name string) string {
	switch base := strings.ToLower(path.Base(name)); {
	case strings.HasPrefix(base, "pipfile"):
		return "write the packages to a file with `pipenv requirements > requirements.txt` and name that"
	case base == "pdm.lock":
		return "write the packages to a file with `pdm export -o requirements.txt` and name that"
	case strings.HasPrefix(base, "conda-lock."):
		return "install the packages and run `gpuenv add --from` on that environment"
	}
	return ""
}

func checkDeclared(what string, chosen, declared, from []string) error {
	declared = sortedSet(declared)
	for _, name := range chosen {
		if slices.Contains(declared, name) {
			continue
		}
		failure := problem.BadInput("%s: the %s %q is not in %s",
			manifest.Name, what, name, listOr(from, "any file of from"))
		if nearest, ok := problem.Nearest(name, declared); ok {
			failure.Hint("did you mean %q?", nearest)
		}
		if len(declared) == 0 {
			return failure.Hint("remove it from %ss under [python]", what)
		}
		return failure.Hint("set %ss under [python] to some of: %s", what, listOr(declared, ""))
	}
	return nil
}

func listOr(names []string, none string) string {
	if len(names) == 0 {
		return none
	}
	return listAtMost(names, 12)
}

// listSome keeps a note to one line.
func listSome(names []string) string { return listAtMost(names, 3) }

func listAtMost(names []string, most int) string {
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func (r *reader) checkMentions() error {
	counts := map[string]int{}
	for _, p := range r.Packages {
		if counts[p.Name] += max(1, p.Specifier.Len()); counts[p.Name] > maxMentions {
			return problem.BadInput("%s: %s is named or bounded more than %d times", p.At, p.Name, maxMentions).
				Hint("check that it is the file you mean, and remove the repeats")
		}
	}
	return nil
}

func (r *reader) note(format string, args ...any) {
	const most = 100
	if text := fmt.Sprintf(format, args...); len(r.Notes) < most && !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}

func badRequirement(at problem.Position, text string, cause error) error {
	return problem.BadInput("%s: cannot read this requirement: %s", at, artifact.MaskSecrets(fmt.Sprint(cause))).
		Detail("%s", shown(text)).
		Hint("write one requirement a line, such as torch==2.5.1 or jax[cuda12]>=0.5; sys_platform == \"linux\"")
}

// shown is a faulty line as an error prints it: short, and without the secrets of a URL.
// Characters that cannot be seen, such as a no-break space, are spelt out.
func shown(text string) string {
	const most = 200
	text = artifact.MaskSecrets(strings.TrimSpace(text))
	var line strings.Builder
	for _, c := range text[:min(len(text), most)] {
		if unicode.IsPrint(c) {
			line.WriteRune(c)
		} else {
			fmt.Fprintf(&line, "<%U>", c)
		}
	}
	return line.String()
}
