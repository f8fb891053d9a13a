package pydeps

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

const maxYAML = 1 << 20

// matchSpec is an entry of a conda environment, such as "pytorch::pytorch=2.3.1=*cuda11.8*".
type matchSpec struct {
	name, version, build string
	at                   problem.Position
}

func (r *reader) readConda(name string, text []byte) error {
	entries, err := condaEntries(name, text)
	if err != nil {
		return err
	}
	var specs []matchSpec
	var pipLines []*yaml.Node
	for _, entry := range entries {
		at := problem.Position{File: name, Line: entry.Line}
		switch pip := yamlField(entry, "pip"); {
		case entry.Kind == yaml.ScalarNode && !isForOtherSystem(entry.LineComment):
			specs = append(specs, parseMatchSpec(entry.Value, at))
		case entry.Kind == yaml.ScalarNode, pip != nil && pip.Tag == "!!null":
		case pip != nil && pip.Kind == yaml.SequenceNode:
			pipLines = append(pipLines, pip.Content...)
		case isSelectorEntry(entry):
			if selector := entry.Content[0].Value; selector == "sel(linux)" || selector == "sel(unix)" {
				specs = append(specs, parseMatchSpec(entry.Content[1].Value, at))
			}
		default:
			return notAnEntry(at)
		}
	}
	python, _ := pypi.ParseConda(specNamed(specs, "python").version)
	if err := cmp.Or(r.choosePython(python), r.addConda(specs)); err != nil {
		return err
	}
	in := r.newInstall()
	for _, entry := range pipLines {
		at := problem.Position{File: name, Line: entry.Line}
		if entry.Kind != yaml.ScalarNode {
			return notAnEntry(at)
		}
		for _, l := range logicalLines(name, strings.Replace(entry.Value, "-r file:", "-r ", 1)) {
			if l.at = at; l.text == "" || isForOtherSystem(entry.LineComment) {
				continue
			}
			if err := in.readLine(l, false); err != nil {
				return err
			}
		}
	}
	r.Packages = append(r.Packages, in.finish()...)
	return nil
}

// isSelectorEntry reports whether an entry has the form "sel(linux): PACKAGE".
func isSelectorEntry(entry *yaml.Node) bool {
	isOnePair := entry.Kind == yaml.MappingNode && len(entry.Content) == 2
	return isOnePair && strings.HasPrefix(entry.Content[0].Value, "sel(")
}

// notAnEntry is the error for an entry of an unknown shape.
// YAML aliases get it too, because they let a small file stand for a vast one.
func notAnEntry(at problem.Position) error {
	return problem.BadInput("%s: this is neither a package nor a list under pip", at).
		Hint(`write "- NAME=VERSION", or "- pip:" with its packages indented below; aliases such as *name are not read`)
}

func condaEntries(name string, text []byte) ([]*yaml.Node, error) {
	if len(text) > maxYAML {
		return nil, problem.BadInput("%s is larger than the limit of %d MiB for YAML", name, maxYAML>>20).
			Hint("check that it is the file you mean")
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, problem.BadInput("%s is not valid YAML: %.200s", name, strings.TrimPrefix(err.Error(), "yaml: ")).
			Hint("mend that line; YAML is indented with spaces, not tabs")
	}
	var list *yaml.Node
	if len(document.Content) > 0 {
		list = yamlField(document.Content[0], "dependencies")
	}
	if list == nil || list.Kind != yaml.SequenceNode && list.Tag != "!!null" {
		return nil, problem.BadInput("%s has no list of dependencies, so it is not a conda environment", name).
			Hint("add a \"dependencies:\" list, or name another file in from under [python]")
	}
	return list.Content, nil
}

// yamlField gives the last value of a key, as conda does.
func yamlField(mapping *yaml.Node, key string) (found *yaml.Node) {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			found = mapping.Content[i+1]
		}
	}
	return found
}

// isForOtherSystem reads a selector such as "# [win]".
func isForOtherSystem(comment string) bool {
	selector := strings.TrimSpace(strings.TrimPrefix(comment, "#"))
	others := []string{"[win]", "[win64]", "[osx]", "[not linux]", "[not unix]", "[osx or win]", "[win or osx]"}
	return slices.Contains(others, selector)
}

func parseMatchSpec(text string, at problem.Position) matchSpec {
	text, brackets, _ := strings.Cut(text, "[")
	if i := strings.LastIndex(text, "::"); i >= 0 {
		text = text[i+len("::"):]
	}
	text = strings.TrimSpace(text)
	end := strings.IndexAny(text+" ", " =<>!~")
	spec := matchSpec{name: pypi.Normalize(text[:end]), version: strings.TrimSpace(text[end:]), at: at}
	spec.version, spec.build = cutBuild(spec.version)
	spec.version = cmp.Or(bracketField(brackets, "version"), spec.version)
	spec.build = cmp.Or(bracketField(brackets, "build"), spec.build)
	return spec
}

// cutBuild splits "=2.3.1=cuda118" or "2.3.1 cuda118" into a version and a build.
// The build follows the last space or "=", unless an operator or a separator stands beside that.
func cutBuild(text string) (version, build string) {
	i := strings.LastIndexAny(text, " =")
	if i <= 0 || i+1 == len(text) || strings.ContainsAny(text[i+1:i+2], "<>!~,|") {
		return text, ""
	}
	before := strings.TrimSpace(text[:i])
	if before == "" || strings.ContainsAny(before[len(before)-1:], "=<>!~,|") {
		return text, ""
	}
	return before, text[i+1:]
}

// bracketField reads one key of "version='>=2,<3', build=cuda*]".
func bracketField(brackets, key string) string {
	_, rest, ok := strings.Cut(brackets, key+"=")
	if !ok || rest == "" {
		return ""
	}
	if quote := rest[:1]; quote == "'" || quote == `"` {
		field, _, _ := strings.Cut(rest[1:], quote)
		return field
	}
	return rest[:strings.IndexAny(rest+"]", ",]")]
}

func specNamed(specs []matchSpec, name string) matchSpec {
	if i := slices.IndexFunc(specs, func(s matchSpec) bool { return s.name == name }); i >= 0 {
		return specs[i]
	}
	return matchSpec{}
}

// floor gives the major and minor of the oldest version that a spec names, or nil.
func (s matchSpec) floor() []int {
	specifier, _ := pypi.ParseConda(s.version)
	v, _ := specifier.Example()
	if release := v.Release(); len(release) > 0 && release[0] > 0 {
		return release[:min(2, len(release))]
	}
	return nil
}

// cudaVariant reads the packages through which an environment chooses its CUDA version.
func cudaVariant(specs []matchSpec) (variant string, major int) {
	names := []string{"pytorch-cuda", "cuda-version", "cudatoolkit", "cuda-toolkit", "cuda-runtime", "cuda"}
	for _, name := range names {
		spec := specNamed(specs, name)
		floor := spec.floor()
		if len(floor) == 0 {
			continue
		}
		if len(floor) == 1 || strings.Contains(spec.version, ">") {
			return fmt.Sprintf("cu%d", floor[0]), floor[0]
		}
		return fmt.Sprintf("cu%d%d", floor[0], floor[1]), floor[0]
	}
	return "", 0
}

// buildVariant reads a build string such as cuda118_py311 or py3.9_cuda11.3_cudnn8.2.0_0.
func buildVariant(build string) string {
	for part := range strings.FieldsFuncSeq(strings.ToLower(build), func(r rune) bool { return r == '_' || r == '*' }) {
		rest := strings.TrimPrefix(strings.TrimPrefix(part, "cuda"), "cu")
		digits := rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789."))]
		if strings.HasPrefix(part, "cpu") {
			return "cpu"
		} else if rest != part && digits != "" {
			numbers := strings.Split(digits, ".")
			return "cu" + strings.Join(numbers[:min(2, len(numbers))], "")
		}
	}
	return ""
}

func (r *reader) addConda(specs []matchSpec) error {
	packages, err := condaPackages(specs)
	r.Packages = append(r.Packages, packages...)
	return err
}

func condaPackages(specs []matchSpec) (packages []frameworks.Package, _ error) {
	variant, major := cudaVariant(specs)
	cpuOnly := specNamed(specs, "cpuonly").name != ""
	for _, spec := range specs {
		p := frameworks.Package{Name: spec.name, At: spec.at, Direct: true, Foreign: frameworks.Conda}
		p.Variant = cmp.Or(buildVariant(spec.build), variant)
		if p.Variant == "" && strings.Contains(spec.build, "cuda") {
			p.Extras = []string{"cuda"}
		}
		if cpuOnly && strings.Contains(spec.name, "torch") {
			p.Variant = "cpu"
		}
		var err error
		if p.Specifier, err = pypi.ParseConda(spec.version); err != nil && frameworks.Knows(p.Name) {
			return nil, problem.BadInput("%s: cannot read the version of %s: %v", spec.at, spec.name, err).
				Hint("write it as conda does, such as %s=2.5 or %s>=2.4,<3", spec.name, spec.name)
		}
		switch floor := spec.floor(); {
		case spec.name == "onnxruntime" && strings.Contains(spec.build, "cuda"):
			p.Name = "onnxruntime-gpu"
		case spec.name == "cudnn" && len(floor) == 2 && major != 0:
			// conda's frameworks were built for this cuDNN, which may be newer than their wheels'.
			p.Name, p.Direct = fmt.Sprintf("nvidia-cudnn-cu%d", major), false
			p.Specifier, _ = pypi.ParseSpecifier(fmt.Sprintf(">=%d.%d,<%d", floor[0], floor[1], floor[0]+1))
		case spec.name == "cuda-toolkit":
			continue
		}
		packages = append(packages, p)
	}
	return packages, nil
}
