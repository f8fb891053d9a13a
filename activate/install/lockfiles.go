package install

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/problem"
)

// This file runs uv sync and Poetry, which hold themselves to the project's own lockfile.

func (j *job) uvSync(s source) error {
	c := j.uvSyncCommand(s)
	if j.Locked && !hasOption(j.Args, "--locked", "--frozen") {
		c.argv = append(c.argv, "--locked")
	}
	c.argv = slices.Concat(c.argv, j.buildArgs(), j.Args)
	if err := j.checkUVKeepsEnvironment(s); err != nil {
		return err
	}
	return j.run(c)
}

// uvSyncCommand keeps packages that are installed and not locked.
// It leaves out uv's default groups, as gpuenv's lock was not solved for them.
func (j *job) uvSyncCommand(s source) command {
	argv := []string{j.uv, "sync", "--inexact"}
	if !hasOption(j.Args, "--python", "-p") {
		argv = append(argv, "--python", j.python.Python)
	}
	if !hasOption(j.Args, "--no-default-groups", "--dev") {
		argv = append(argv, "--no-default-groups")
	}
	if !hasOption(j.Args, "--all-extras") {
		argv = append(argv, each("--extra", j.chosen.Extras)...)
	}
	argv = append(argv, each("--group", j.chosen.Groups)...)
	project := s.folder.pyproject
	hasWorkspace := project.Tool.UV != nil && project.Tool.UV.Workspace != nil
	isOnlyWorkspace := hasWorkspace && len(project.Project.Dependencies) == 0
	if isOnlyWorkspace && !hasOption(j.Args, "--package", "--all-packages") {
		argv = append(argv, "--all-packages")
	}
	for _, b := range j.constraintSet.Builds {
		if b.Index != "" { // the lockfile has another variant than the manifest
			argv = append(argv, "--no-install-package", b.Name)
		}
	}
	return command{
		purpose: s.file, tool: "uv sync", argv: argv, dir: s.folder.abs,
		variables: map[string]string{"UV_PROJECT_ENVIRONMENT": j.python.Prefix},
	}
}

// checkUVKeepsEnvironment asks uv first, as it deletes a virtualenv that it finds unfit without asking.
func (j *job) checkUVKeepsEnvironment(s source) error {
	if j.isNew {
		return nil
	}
	c := j.uvSyncCommand(s)
	c.argv = append(c.argv, "--dry-run", "--offline")
	if s.folder.has("uv.lock") {
		c.argv = append(c.argv, "--frozen")
	}
	if answer, _ := j.ask(c); strings.Contains(answer, "Would replace") {
		return problem.Refused("uv would delete %s and make it anew", j.short(j.python.Prefix)).
			Hint("move that folder away, and run `gpuenv install` again; " +
				"`uv sync --dry-run -v` says what is wrong with it")
	}
	return nil
}

func (j *job) poetryInstall(s source) error {
	c, err := j.poetryCommand(s)
	if err != nil {
		return err
	}
	// Poetry cannot turn isolation off. But it keeps what is installed at the locked version,
	// so pip or uv builds the extensions first.
	for _, e := range j.extensions {
		if e.mention == nil || j.installedName(e) != "" {
			continue
		}
		if line, ok := requirementLine(*e.mention); ok {
			step := pipStep{
				purpose: e.name, lines: append(indexLines(*e.mention), line),
				args: []string{"--no-deps"}, isBuilding: true,
			}
			if err := j.pipInstall(step); err != nil {
				return err
			}
		}
	}
	ownBuilds := slices.ContainsFunc(j.extensions, func(e extension) bool { return e.folder != "" })
	if ownBuilds {
		c.argv = append(c.argv, "--no-root", "--no-directory")
	}
	c.argv = append(c.argv, j.Args...)
	if err := j.run(c); err != nil || !ownBuilds {
		return err
	}
	for _, f := range j.locals {
		if err := j.pipInstall(ownPackageStep(f)); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) poetryCommand(s source) (command, error) {
	if j.Offline {
		return command{}, errNoOfflineMode("Poetry")
	}
	poetry, err := j.tool("poetry")
	if err != nil {
		return command{}, err
	}
	argv := append([]string{poetry, "install", "--no-interaction"}, each("--extras", j.chosen.Extras)...)
	if hasOption(j.Args, "--with", "--without", "--only", "--all-groups", "--only-root") {
		argv = append(argv, each("--with", j.chosen.Groups)...)
	} else {
		argv = append(argv, "--only", strings.Join(append([]string{"main"}, j.chosen.Groups...), ","))
	}
	// Poetry takes the active environment, unless that is conda's base or `poetry env use` has chosen another.
	// These variables hide both.
	variables := map[string]string{
		"CONDA_DEFAULT_ENV": "", "POETRY_VIRTUALENVS_PATH": filepath.Join(j.scratch, "virtualenvs"),
	}
	return command{purpose: s.file, tool: "Poetry", argv: argv, dir: s.folder.abs, variables: variables}, nil
}

func errNoOfflineMode(tool string) error {
	return problem.Refused("%s cannot be kept off the network", tool).
		Hint("run `gpuenv install` without --offline; GPUENV_OFFLINE=1 keeps only gpuenv itself off it")
}

// installLockedDependencies installs the packages of a lockfile that need no compiler.
// It uses the lockfile's own installer, so that the lockfile's hashes are checked.
func (j *job) installLockedDependencies() error {
	var built []string
	for _, p := range required(j.all.Packages) {
		known, isKnown := frameworks.Compiles(p.Name)
		isExtension := slices.ContainsFunc(j.extensions, func(e extension) bool { return e.name == p.Name })
		compilesOnInstall := isKnown && !known.OnFirstUse
		if compilesOnInstall || isExtension || p.Foreign == frameworks.Source {
			built = append(built, p.Name)
		}
	}
	for _, s := range j.sources {
		var c command
		var err error
		switch {
		case len(j.missingBuilds()) == 0 && !j.isNew:
			continue
		case s.kind == uvProject && s.folder.has("uv.lock"):
			c, err = j.uvSyncCommand(s), j.checkUVKeepsEnvironment(s)
			c.argv = append(c.argv, "--frozen", "--no-install-workspace")
			c.argv = slices.Concat(c.argv, each("--no-install-package", built), sharedArgs(j.Args))
		case s.kind == poetryProject && len(built) == 0 && !j.isDryRun():
			c, err = j.poetryCommand(s)
			c.argv = append(c.argv, "--no-root", "--no-directory")
		default:
			continue
		}
		if err == nil {
			c.purpose = "what " + s.file + " needs no compiler for"
			err = j.run(c)
		}
		// A package that no table knows may want the compiler too, and gets it in the main run.
		if failure, ok := errors.AsType[*runFailure](err); err != nil && (!ok || !failure.isBuildFailure()) {
			return err
		}
	}
	return nil
}
