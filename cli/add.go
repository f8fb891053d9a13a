package cli

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"gpuenv/activate/project"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

func addCommand() command {
	return command{
		name:    "add",
		args:    "[SPEC...]",
		summary: "name libraries or frameworks in gpuenv.toml, then lock",
		about: `A SPEC is a name, alone or with a version: cudnn, cudnn@8.9, 'cudnn>=8.9,<9' or
torch==2.5.1+cu124. A name alone keeps the version that the project asks for
already, and 'cudnn@*' allows any. A library named twice is locked in both
majors. Comments in gpuenv.toml are kept, and if the lock fails no file changes.
tensorrt is the Python package, unless [libraries] has it already; libnvinfer
names TensorRT's libraries. toolkit is nvcc with every library and header.`,
		examples: []string{
			"gpuenv add cuda@12.4 cudnn nvcc",
			"gpuenv add cudnn@8 cudnn@9",
			"gpuenv add --from build/lib/libopencv_dnn.so",
			"gpuenv add -e legacy tensorflow==2.12.1",
		},
		flags: []cli.Flag{
			&cli.StringSliceFlag{
				Name: "from", Usage: "add what the binary or virtualenv at `PATH` needs", KeepSpace: true,
			},
			toggle("static", "keep the libraries' large static archives too"),
		},
		writesHome: true,
		run:        runAdd,
	}
}

func runAdd(c *call) error {
	specs, from := slices.Concat(c.args, c.rest), c.options.StringSlice("from")
	if len(specs)+len(from) == 0 {
		return c.misuse("`gpuenv add` needs a library, a framework or --from PATH")
	}
	entries, err := parseSpecs(specs)
	if err != nil {
		return err
	}
	for i, e := range entries {
		entries[i].Static = !e.Framework && c.options.Bool("static")
	}
	ctx, stop := interruptible()
	defer stop()
	return project.Add(ctx, c.settings, entries, from)
}

// parseSpecs gives one entry for a library that is named twice.
func parseSpecs(specs []string) ([]manifest.Entry, error) {
	var entries []manifest.Entry
	for _, spec := range joinVersions(specs) {
		e, err := parseSpec(spec)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(entries, func(other manifest.Entry) bool { return other.Name == e.Name })
		if i >= 0 && !e.Framework {
			entries[i].Versions = append(entries[i].Versions, e.Versions...)
		} else {
			entries = append(entries, e)
		}
	}
	return entries, nil
}

// joinVersions reads `add cuda 12.4` as `add cuda@12.4`.
func joinVersions(words []string) []string {
	var specs []string
	for _, word := range words {
		if len(specs) > 0 && strings.IndexAny(word, "0123456789<>=~*") == 0 {
			specs[len(specs)-1] += " " + word
		} else {
			specs = append(specs, word)
		}
	}
	return specs
}

// parseSpec gives a name alone no versions.
func parseSpec(spec string) (manifest.Entry, error) {
	name, wanted := spec, ""
	if i := strings.IndexAny(spec, "@=<>!~^ ["); i >= 0 {
		name, wanted = spec[:i], strings.TrimLeft(spec[i:], "@= ")
	}
	e := manifest.Entry{Name: manifest.Canonical(name)}
	if name != spec {
		e.Versions = []string{wanted}
	}
	if e.Framework = frameworks.Knows(pypi.Normalize(name)); e.Framework {
		return e, nil
	}
	if !manifest.IsLibrary(name) {
		nearest, ok := manifest.NearestLibrary(name)
		if !ok {
			nearest, ok = problem.Nearest(name, frameworks.Names())
		}
		if ok {
			return e, problem.BadInput("unknown library or framework %q", name).Hint("did you mean %q?", nearest)
		}
	} else if strings.Contains(strings.ToLower(name), "-cu1") {
		e.Name = strings.ToLower(name) // a wheel's name also says which CUDA major
	}
	if _, err := version.ParseRange(wanted); name != spec && err != nil {
		return e, problem.BadInput("%s: %w", spec, err).
			Hint("write it as in %s@12.4, or '%s>=8.9,<9' in quotes", e.Name, e.Name)
	}
	return e, nil
}
