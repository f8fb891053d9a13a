package manifest

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

func envKeys() []string {
	return []string{"python", "frameworks", "libraries", "target", "activate", "archive"}
}

// Parse reads a manifest, and reports all of its mistakes together.
func Parse(data []byte) (*Manifest, error) {
	d, err := parseDocument(data)
	if err != nil {
		return nil, err
	}
	var r reader
	r.entries(d.Root, append(envKeys(), "source", "env")...)
	base := Env{Name: DefaultEnv, Target: Target{Platforms: []artifact.Platform{artifact.X86_64}}}
	m := &Manifest{Envs: []Env{r.layOver(base, d.Root)}}
	for _, n := range r.entries(child(d.Root, "source"), "index", "pypi", "conda") {
		source := map[string]*string{"index": &m.Index, "pypi": &m.PyPI, "conda": &m.Conda}[keyOf(n)]
		hint := fmt.Sprintf(`write a URL or a folder, as in %[1]s = "https://mirror.example/%[1]s"`, keyOf(n))
		*source, _ = parsed(&r, n, checkIndex, hint)
	}
	for _, n := range r.entries(child(d.Root, "env")) {
		if err := CheckEnvName(keyOf(n)); err != nil {
			r.fail(n, "rename the environment", "%v", err)
		} else if keyOf(n) == DefaultEnv {
			r.fail(n, "move its tables to the top level", "the top-level tables are the default environment")
		}
		r.entries(n, envKeys()...)
		env := r.layOver(m.Envs[0], n)
		env.Name = keyOf(n)
		m.Envs = append(m.Envs, env)
	}
	slices.SortFunc(m.Envs[1:], func(a, b Env) int { return strings.Compare(a.Name, b.Name) })
	return m, r.err()
}

// CheckEnvName refuses a name that is not safe as a file name.
func CheckEnvName(name string) error {
	if !nvidia.IsName(name) {
		return fmt.Errorf("%q cannot name an environment: it becomes a file name, "+
			"so it has only letters, digits, '.', '-' and '_', and starts with a letter or a digit", name)
	}
	return nil
}

// Env finds an environment by name.
func (m *Manifest) Env(name string) (Env, error) {
	var names []string
	for _, env := range m.Envs {
		if env.Name == name {
			return env, nil
		}
		names = append(names, env.Name)
	}
	failure := problem.BadInput("%s has no environment %q", Name, name)
	if nearest, ok := problem.Nearest(name, names); ok {
		return Env{}, failure.Hint("did you mean `-e %s`?", nearest)
	}
	return Env{}, failure.Hint("it has %s; `gpuenv add -e NAME ...` starts a new one", strings.Join(names, ", "))
}

func checkIndex(index string) (string, error) {
	if address := artifact.NewAddress(index); address.IsURL() {
		return index, address.CheckURL()
	}
	return index, nil
}

// layOver returns env with the tables below n laid over it, key by key.
func (r *reader) layOver(env Env, n *node) Env {
	env.Python = r.python(env.Python, child(n, "python"))
	env.Frameworks = r.frameworks(env.Frameworks, child(n, "frameworks"))
	env.Libraries = r.libraries(env.Libraries, child(n, "libraries"))
	env.Archives = r.archives(env.Archives, child(n, "archive"))
	env.Target = r.target(env.Target, child(n, "target"))
	for _, isolate := range r.entries(child(n, "activate"), "isolate") {
		env.Isolate = r.flag(isolate)
	}
	return env
}

func (r *reader) python(python Python, table *node) Python {
	for _, n := range r.entries(table, "from", "discover", "extras", "groups", "venv", "wheels") {
		switch keyOf(n) {
		case "from":
			python.From = nil
			for _, item := range items(n) {
				if file, ok := parsed(r, item, projectFile, "name a file inside the project, relative to "+Name); ok {
					python.From = append(python.From, file)
				}
			}
		case "discover":
			python.Discover = r.flag(n)
		case "extras":
			python.Extras = r.texts(n)
		case "groups":
			python.Groups = r.texts(n)
		case "venv":
			python.Venv, _ = r.text(n)
		case "wheels":
			python.KeepWheels, _ = parsed(r, n, keepsWheels, `write wheels = "auto" or wheels = "keep"`)
		}
	}
	return python
}

func projectFile(text string) (string, error) {
	file := path.Clean(strings.ReplaceAll(text, `\`, "/"))
	if !fs.ValidPath(file) || file == "." {
		return "", fmt.Errorf("the path %q leaves the project's folder or names no file", text)
	}
	return file, nil
}

func keepsWheels(text string) (bool, error) {
	if mode := strings.ToLower(text); mode == "auto" || mode == "keep" {
		return mode == "keep", nil
	}
	return false, fmt.Errorf("%q is neither auto nor keep", text)
}

func (r *reader) target(target Target, table *node) Target {
	for _, n := range r.entries(table, "platforms", "driver", "gpus", "compat") {
		switch keyOf(n) {
		case "platforms":
			target.Platforms = r.platforms(n)
		case "driver":
			const hint = `write the oldest driver that nvidia-smi shows, as in driver = "535"`
			target.Driver, _ = parsed(r, n, ParseDriver, hint)
			target.DriverAt = position(n)
		case "compat":
			target.Compat, target.CompatAt = r.flag(n), position(n)
		case "gpus":
			const hint = "`nvidia-smi --query-gpu=compute_cap --format=csv` shows the architecture: 8.9 is sm_89"
			target.GPUs = nil
			for _, item := range items(n) {
				if reading, ok := parsed(r, item, nvidia.ReadStoredGPU, hint); ok {
					gpu := GPU{Name: textOf(item), SM: reading.SM, At: position(item), Doubt: reading.Doubt}
					target.GPUs = append(target.GPUs, gpu)
				}
			}
		}
	}
	return target
}

func (r *reader) platforms(n *node) []artifact.Platform {
	const hint = `write platforms = ["linux-x86_64"], or leave the key out`
	if len(items(n)) == 0 {
		r.fail(n, hint, "platforms is empty")
	}
	var platforms []artifact.Platform
	for _, item := range items(n) {
		if platform, ok := parsed(r, item, artifact.ParsePlatform, hint); ok {
			platforms = append(platforms, platform)
		}
	}
	slices.Sort(platforms)
	return slices.Compact(platforms)
}

// ParseDriver reads the version of a driver, as [target] has it.
func ParseDriver(text string) (version.Version, error) {
	driver, err := version.Parse(strings.TrimLeft(text, ">= rR"))
	if err != nil {
		return driver, fmt.Errorf("%q is not a driver version such as 535 or 535.104.05", text)
	}
	if driver.Major() < 100 {
		return driver, fmt.Errorf("%s looks like a CUDA version, not a driver's", text)
	}
	return driver, nil
}
