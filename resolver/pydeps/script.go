package pydeps

import (
	"cmp"
	_ "embed"
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pydeps/internal/pysource"
	"gpuenv/resolver/pydeps/internal/shell"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/table"
)

//go:embed data/images.tsv
var imageTable string

// The options that take a value, so that the value is not read as a package.
const (
	pipValued = valuedOptions + " -r -c -e -i -f -C -t -p -b --target --prefix --root --src --python" +
		" --python-version --platform --cache-dir --timeout --default-timeout --retries --proxy --cert --log" +
		" --progress-bar --upgrade-strategy --root-user-action --index --default-index --index-strategy" +
		" --torch-backend --prerelease --link-mode --extra --group --override --no-build-isolation-package"
	condaValued = "-n --name -p --prefix -c --channel -f --file -r --root-prefix --solver --clone"
)

// indexVariables stand for options of pip and uv.
func indexVariables() [][2]string {
	return [][2]string{
		{"PIP_INDEX_URL", "--index-url"}, {"UV_INDEX_URL", "--index-url"}, {"UV_DEFAULT_INDEX", "--index-url"},
		{"PIP_EXTRA_INDEX_URL", "--extra-index-url"}, {"UV_EXTRA_INDEX_URL", "--extra-index-url"},
		{"PIP_FIND_LINKS", "--find-links"}, {"UV_TORCH_BACKEND", "--torch-backend"},
	}
}

// readScript reads the install commands of a Dockerfile, a shell script or a launcher in Python.
func (r *reader) readScript(name string) error {
	text, _, err := r.source(name)
	if err = cmp.Or(err, r.choosePython(pypi.Specifier{})); err != nil {
		return err
	}
	var installed installs
	for _, c := range commandsOf(name, text) {
		installed.add(r.packagesOf(name, c), c.Conditional)
	}
	r.Packages = append(r.Packages, installed.packages()...)
	return nil
}

func commandsOf(name, text string) []shell.Command {
	script := shell.Reader{
		RulesOut: isForOtherMachines,
		Prefers:  func(value, earlier string) bool { return variantScore(value) > variantScore(earlier) },
	}
	for _, variable := range indexVariables() {
		script.Watched = append(script.Watched, variable[0])
	}
	switch {
	case path.Ext(name) == ".py":
		for _, command := range pysource.Commands(text) {
			script.Script(command.Text, max(1, command.Line))
		}
		for i := range script.Commands {
			script.Commands[i].Conditional = true
		}
	case isDockerfile(name) && path.Ext(name) != ".sh":
		script.Dockerfile(text)
	default:
		script.Script(text, 1)
	}
	return script.Commands
}

// packagesOf gives what one command installs. The installer may follow other words, as in "sudo python -m pip install".
func (r *reader) packagesOf(file string, c shell.Command) []frameworks.Package {
	switch c.Words[0].Text {
	case "FROM":
		return packagesOfImage(file, c.Words[1:])
	case "echo", "printf", "print":
		return nil
	}
	verb := slices.IndexFunc(c.Words, func(w shell.Word) bool {
		return w.Text == "install" || w.Text == "create" || w.Text == "add"
	})
	if verb < 0 {
		return nil
	}
	for _, word := range slices.Backward(c.Words[:verb]) {
		program := strings.TrimRight(path.Base(word.Text), "0123456789.")
		switch {
		case program == "pip" && c.Words[verb].Text == "install", program == "uv" && c.Words[verb].Text == "add":
			return r.pipInstall(file, c.Words[verb+1:], c.Environment)
		case slices.Contains([]string{"conda", "mamba", "micromamba"}, program):
			return r.condaInstall(file, c.Words[verb+1:])
		case !strings.HasPrefix(word.Text, "-"):
			return nil
		}
	}
	return nil
}

// argument is an option with its value, or a value alone.
type argument struct {
	option
	at problem.Position
}

func argumentsOf(file string, words []shell.Word, valued string) []argument {
	var all []argument
	takesValue := strings.Fields(valued)
	for ; len(words) > 0; words = words[1:] {
		a := argument{option{value: words[0].Text}, problem.Position{File: file, Line: words[0].Line}}
		if strings.HasPrefix(a.value, "-") {
			var hasValue bool
			a.name, a.value, hasValue = strings.Cut(a.value, "=")
			// "-Ur FILE" is two short options.
			if isShort := !strings.HasPrefix(a.name, "--"); isShort && len(a.name) == 3 {
				a.name = "-" + a.name[2:]
			}
			if !hasValue && len(words) > 1 && slices.Contains(takesValue, a.name) {
				a.value, words = words[1].Text, words[1:]
			}
		}
		all = append(all, a)
	}
	return all
}

func (r *reader) pipInstall(file string, words []shell.Word, environment map[string]string) []frameworks.Package {
	var arguments []argument
	for _, variable := range indexVariables() {
		for value := range strings.FieldsSeq(environment[variable[0]]) {
			arguments = append(arguments, argument{option: option{variable[1], value}})
		}
	}
	in := r.newInstall()
	for _, a := range append(arguments, argumentsOf(file, words, pipValued)...) {
		address := a.value
		if strings.Contains(address, shell.Unknown) || len(in.offers) >= maxMentions {
			address = ""
		}
		switch a.name {
		case "", "-e", "--editable":
			in.requireKnown(a.value, a.at)
		case "-r", "--requirement":
			in.includeNear(a.value, a.at, false)
		case "-c", "--constraint":
			in.includeNear(a.value, a.at, true)
		case "-i", "--index-url", "--default-index":
			in.index = address
		case "-f", "--find-links", "--extra-index-url", "--index", "--torch-backend":
			if a.name == "--torch-backend" && address != "" {
				address = "torch/" + address
			}
			if address != "" {
				in.offers = append(in.offers, address)
			}
		}
	}
	return in.finish()
}

func (r *reader) condaInstall(file string, words []shell.Word) []frameworks.Package {
	var specs []matchSpec
	for _, a := range argumentsOf(file, words, condaValued) {
		spec := parseMatchSpec(a.value, a.at)
		if _, err := pypi.ParseConda(spec.version); err != nil {
			spec.version = ""
		}
		if a.name == "" && spec.name != "" && !strings.Contains(spec.name, shell.Unknown) {
			specs = append(specs, spec)
		}
	}
	packages, _ := condaPackages(specs) // its only error is a version that cannot be read
	return packages
}

// packagesOfImage gives the framework of a base image such as pytorch/pytorch:2.1.0-cuda12.1-cudnn8-runtime.
func packagesOfImage(file string, words []shell.Word) []frameworks.Package {
	i := slices.IndexFunc(words, func(w shell.Word) bool { return !strings.HasPrefix(w.Text, "-") })
	if i < 0 {
		return nil
	}
	reference, _, _ := strings.Cut(strings.TrimPrefix(words[i].Text, "docker.io/"), "@")
	image, tag, _ := strings.Cut(reference, ":")
	for _, row := range table.Read(imageTable, func(r table.Row) table.Row { return r }) {
		if row.Text("image") != image || !strings.Contains(tag, row.Text("needs")) {
			continue
		}
		p := frameworks.Package{
			Name: row.Text("package"), At: problem.Position{File: file, Line: words[i].Line}, Direct: true,
		}
		if release, _, _ := strings.Cut(tag, "-"); row.Yes("versioned") {
			p.Specifier, _ = pypi.ParseSpecifier("==" + release)
			p.Variant = buildVariant(strings.ReplaceAll(tag, "-", "_"))
		}
		return []frameworks.Package{p}
	}
	return nil
}
