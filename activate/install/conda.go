package install

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpuenv/activate/host"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/tomlsafe"
)

// condaEnvironment is an environment.yml, less its name and prefix: gpuenv chooses the place.
type condaEnvironment struct {
	Channels     []string          `yaml:"channels,omitempty"`
	Dependencies []yaml.Node       `yaml:"dependencies"`
	Variables    map[string]string `yaml:"variables,omitempty"`
}

// readConda takes the pip section out, as that is installed later with the constraints and the compiler.
func (j *job) readConda(s source) (env condaEnvironment, pipLines []string, err error) {
	text, err := tomlsafe.Text(s.file, s.folder.text(filepath.Base(s.file)))
	if err == nil {
		err = yaml.Unmarshal(text, &env)
	}
	if err != nil {
		return env, nil, problem.BadInput("%s is not a conda environment: %w", s.file, err).
			Hint("mend it, or name another file in from under [python]")
	}
	env.Dependencies = slices.DeleteFunc(env.Dependencies, func(entry yaml.Node) bool {
		var section map[string][]string
		_ = entry.Decode(&section) // most entries are text
		lines, isPip := section["pip"]
		pipLines = append(pipLines, lines...)
		return isPip
	})
	return env, pipLines, nil
}

func (j *job) pipSectionSteps(s source) ([]pipStep, error) {
	_, lines, err := j.readConda(s)
	step := pipStep{purpose: "the pip section of " + s.file, dir: s.folder.abs}
	for _, line := range lines {
		// pip resolves an included path against the including file, which here is a temporary one.
		// So includes go on the command line.
		option, file, _ := strings.Cut(line, " ")
		if slices.Contains([]string{"-r", "--requirement", "-c", "--constraint"}, option) {
			step.args = append(step.args, option, strings.TrimPrefix(strings.TrimSpace(file), "file:"))
		} else {
			step.lines = append(step.lines, line)
		}
	}
	if len(lines) == 0 {
		return nil, err
	}
	return []pipStep{step}, err
}

// condaInstall makes or updates the conda environment at prefix. It prunes nothing.
func (j *job) condaInstall(s source, prefix string) error {
	program := cmp.Or(
		j.onPath("micromamba"), j.onPath("mamba"), j.onPath("conda"), j.getenv("MAMBA_EXE"), j.getenv("CONDA_EXE"))
	if program == "" {
		return problem.Refused("%s is for conda, and PATH has no micromamba, mamba or conda", s.file).
			Hint("install micromamba, and run `gpuenv install` again").
			Hint("or, if the project has a file for pip too, name that in from under [python] in %s", manifest.Name)
	}
	if j.python != nil && j.python.Kind != pyenv.Conda {
		return problem.Refused("%s is for conda, and %s is a %s", s.file, j.short(prefix), j.python.Kind).
			Hint("move that folder away, or name another in venv under [python] in %s", manifest.Name)
	}
	file, err := j.writeCondaFile(s)
	if err != nil {
		return err
	}
	c := command{purpose: s.file, tool: filepath.Base(program), dir: s.folder.abs, variables: j.condaVariables()}
	switch exists := j.python != nil; {
	case c.tool != "micromamba" && exists:
		c.argv = []string{program, "env", "update"}
	case c.tool != "micromamba":
		c.argv = []string{program, "env", "create"}
	case exists:
		c.argv = []string{program, "install", "--yes"}
	default:
		c.argv = []string{program, "create", "--yes"}
	}
	c.argv = append(c.argv, "--prefix", prefix, "--file", file)
	if _, lines, _ := j.readConda(s); len(lines) == 0 || j.isDryRun() {
		c.argv = append(c.argv, j.Args...)
	}
	return j.run(c)
}

// writeCondaFile adds the locked release of each framework that the file leaves open.
func (j *job) writeCondaFile(s source) (string, error) {
	env, pipLines, err := j.readConda(s)
	if err != nil {
		return "", err
	}
	var specs []string
	if len(pipLines) > 0 {
		specs = []string{"pip"}
	}
	for _, p := range j.all.Packages {
		for _, b := range j.constraintSet.Builds {
			if p.Foreign == frameworks.Conda && frameworks.Framework(p.Name) == b.Name && b.Locked.Chosen {
				specs = append(specs, frameworks.CondaName(b.Name)+"="+b.Version.Base().String())
			}
		}
	}
	for _, spec := range slices.Compact(specs) {
		env.Dependencies = append(env.Dependencies, yaml.Node{Kind: yaml.ScalarNode, Value: spec})
	}
	text, err := yaml.Marshal(env)
	if err != nil {
		return "", err
	}
	return j.writeScratch("environment.yml", []string{string(text)})
}

// condaVariables make the solver choose GPU builds on a machine without a driver, such as a login node.
func (j *job) condaVariables() map[string]string {
	variables := map[string]string{"CONDA_ALWAYS_YES": "true", "MAMBA_ALWAYS_YES": "true"}
	if j.Offline {
		variables["CONDA_OFFLINE"], variables["MAMBA_OFFLINE"] = "true", "true"
	}
	_, isChosen := j.caller["CONDA_OVERRIDE_CUDA"]
	if machine := host.Quick(); isChosen || !cmp.Or(machine.Driver, machine.Module).IsZero() {
		return variables
	}
	for _, c := range j.stack.Components {
		if c.Name == "cudart" && !c.Toolkit.IsZero() {
			variables["CONDA_OVERRIDE_CUDA"] = c.Toolkit.Prefix(2).String()
		}
	}
	return variables
}

// pixiInstall leaves everything to pixi, which keeps its environments in the project and has a lockfile.
func (j *job) pixiInstall(s source, prefix string) error {
	program, environments, name := j.onPath("pixi"), path.Dir(s.folder.file(pyenv.PixiPrefix)), "default"
	if len(j.chosen.Groups) > 0 { // for pixi, the group names the environment
		name = j.chosen.Groups[0]
	}
	own := path.Join(environments, name)
	switch {
	case program == "":
		return problem.Refused("%s is for pixi, which is not on PATH", s.file).
			Hint("install pixi, and run `gpuenv install` again")
	case j.Offline:
		return errNoOfflineMode("pixi")
	case prefix != j.abs(own):
		return problem.Refused("%s is for pixi, which installs only in its own folder and not in %s",
			s.file, j.short(prefix)).
			Hint("write venv = %q under [python] in %s", own, manifest.Name)
	}
	argv := []string{program, "install", "--environment", name}
	if j.Locked && s.folder.has("pixi.lock") {
		argv = append(argv, "--locked")
	}
	return j.run(command{
		purpose: s.file, tool: "pixi", argv: append(argv, j.Args...), dir: s.folder.abs, variables: j.condaVariables(),
	})
}
