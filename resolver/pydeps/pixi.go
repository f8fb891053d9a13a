package pydeps

import (
	"bytes"
	"cmp"
	"iter"
	"net/url"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
)

const (
	pixiLock    = "pixi.lock"
	pixiDefault = "default"
	// maxPixiEnvironments bounds the part of a pixi.lock that is parsed.
	maxPixiEnvironments = 8 << 20
)

// pixiTable is the [tool.pixi] of a pyproject.toml.
func (r *reader) pixiTable(root value) value {
	if r.asFirstRelease {
		return value{document: root.document}
	}
	return root.get("tool", "pixi")
}

func (r *reader) hasPixiTable(pyproject string) bool {
	// Most files lack the word, and one with a lockfile beside it need not be parsed.
	if text, _, err := r.text(pyproject); err != nil || !bytes.Contains(text, []byte("pixi")) {
		return false
	}
	root, err := r.toml(pyproject)
	return err == nil && r.pixiTable(root).exists()
}

// pixiPlatform is conda's name for the platform that is being read.
func (r *reader) pixiPlatform() string {
	if r.env.Machine == "x86_64" {
		return "linux-64"
	}
	return "linux-" + r.env.Machine
}

// pixiEnvironment declares pixi's environments as groups, and gives the one that is chosen.
func (r *reader) pixiEnvironment(names []string) (string, error) {
	var chosen []string
	for _, name := range names {
		if slices.Contains(r.chosen.groups, name) {
			chosen = append(chosen, name)
		}
	}
	r.declared.groups = append(r.declared.groups, names...)
	if len(chosen) > 1 {
		return "", problem.BadInput("%s: groups names %s and %s, and pixi installs one environment at a time",
			manifest.Name, chosen[0], chosen[1]).
			Hint("keep one of them under [python], and give the other an environment of its own: [env.%s.python]",
				chosen[1])
	}
	return append(chosen, pixiDefault)[0], nil
}

// pixiFeature is a feature's own table, followed by its tables for this platform, the most specific last.
type pixiFeature []value

// pixiEntries yields the dependencies of one kind. Within a feature, a platform's entry replaces a more general one.
func pixiEntries(features []pixiFeature, kind string) iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		for _, feature := range features {
			decidedIn := map[string]int{}
			for i, table := range feature {
				for name := range table.get(kind).fields() {
					decidedIn[name] = i
				}
			}
			for i, table := range feature {
				for name, entry := range table.get(kind).fields() {
					if decidedIn[name] == i && !yield(name, entry) {
						return
					}
				}
			}
		}
	}
}

// chosenPixiFeatures lists the features of the chosen environment.
func (r *reader) chosenPixiFeatures(root value) ([]pixiFeature, error) {
	name, err := r.pixiEnvironment(keysOf(root.get("environments")))
	features := []value{root}
	list := lookUp(root.get("environments"), name)
	if list.exists() && !list.isList() {
		if list.get("no-default-feature").isTrue() {
			features = nil
		}
		list = list.get("features")
	}
	names := list.texts()
	for _, feature := range names[:min(len(names), maxMentions)] {
		features = append(features, lookUp(root.get("feature"), pypi.Normalize(feature)))
		// In a pyproject.toml, an extra is a feature too.
		r.pixiFeatures = append(r.pixiFeatures, pypi.Normalize(feature))
	}
	var chosen []pixiFeature
	for _, f := range features {
		chosen = append(chosen, pixiFeature{
			f, f.get("target", "unix"), f.get("target", "linux"), f.get("target", r.pixiPlatform()),
		})
	}
	return chosen, err
}

// readPixi reads a pixi.toml, or the [tool.pixi] of a pyproject.toml.
func (r *reader) readPixi(root value) error {
	if root.document.Values > maxProjectValues {
		return problem.BadInput("%s has more than %d values", root.document.name, maxProjectValues).
			Hint("check that it is the file you mean")
	}
	features, err := r.chosenPixiFeatures(root)
	if err != nil {
		return err
	}
	var specs, system []matchSpec
	for name, entry := range pixiEntries(features, "dependencies") {
		spec := parseMatchSpec(name, entry.at())
		if entry.isText() {
			spec = parseMatchSpec(name+" "+entry.text(), entry.at())
		} else {
			spec.version, spec.build = entry.get("version").text(), entry.get("build").text()
		}
		specs = append(specs, spec)
	}
	for _, table := range slices.Concat(features...) {
		// This is the driver's CUDA, so it tells only the major of the builds.
		if cuda := table.get("system-requirements", "cuda"); cuda.isText() {
			system = []matchSpec{{name: "cuda-toolkit", version: ">=" + cuda.text()}}
		}
	}
	if variant, _ := cudaVariant(specs); variant == "" {
		specs = append(specs, system...)
	}
	if python, _ := pypi.ParseConda(specNamed(specs, "python").version); !python.IsAny() || r.env.Python == "" {
		err = r.choosePython(python)
	}
	if err := cmp.Or(err, r.addConda(specs)); err != nil {
		return err
	}
	return cmp.Or(r.readPixiWheels(features), root.err())
}

func (r *reader) readPixiWheels(features []pixiFeature) error {
	var packages []frameworks.Package
	var offers []string
	for _, table := range slices.Concat(features...) {
		options := table.get("pypi-options")
		offers = slices.Concat(offers, options.get("index-url").texts(), options.get("extra-index-urls").texts())
		for _, link := range options.get("find-links").items() {
			offers = append(offers, link.get("url").text())
		}
	}
	for name, entry := range pixiEntries(features, "pypi-dependencies") {
		requirement, version, index := pypi.Requirement{Name: pypi.Normalize(name)}, entry, ""
		if !entry.isText() {
			version, index = entry.get("version"), entry.get("index").text()
			requirement.Extras = normalized(entry.get("extras").texts())
			if requirement.URL = entry.get("url").text() + entry.get("path").text(); entry.get("git").exists() {
				requirement.URL = "git+" + entry.get("git").text()
			}
		}
		var err error
		if requirement.Specifier, err = pypi.ParsePoetry(version.text()); err != nil {
			return badRequirement(entry.at(), name+" "+version.text(), err)
		}
		resolved, err := r.resolve(requirement, path.Dir(entry.document.name), entry.at())
		if err != nil {
			return err
		}
		for _, p := range resolved {
			p.Index = cmp.Or(p.Index, index)
			packages = append(packages, p)
		}
	}
	offer(packages, offers)
	r.Packages = append(r.Packages, packages...)
	return nil
}

// readPixiLock reads the addresses that a pixi.lock lists for one environment.
// Their file names give each package's name, version and build, so the packages' own records are not read.
func (r *reader) readPixiLock(name string, text []byte) error {
	environments, err := pixiEnvironments(name, text)
	if err != nil {
		return err
	}
	var names []string
	for i := 0; i+1 < len(environments.Content); i += 2 {
		names = append(names, pypi.Normalize(environments.Content[i].Value))
	}
	chosen, err := r.pixiEnvironment(names)
	i := slices.Index(names, chosen)
	if err != nil || i < 0 {
		return err
	}
	var entries []*yaml.Node
	if platforms := yamlField(environments.Content[2*i+1], "packages"); platforms != nil {
		entries = cmp.Or(yamlField(platforms, r.pixiPlatform()), &yaml.Node{}).Content
	}
	var specs []matchSpec
	var wheels []frameworks.Package
	for _, entry := range entries {
		at := problem.Position{File: name, Line: entry.Line}
		if address := yamlField(entry, "conda"); address != nil {
			specs = append(specs, specOfFile(address.Value, at)...)
		} else if address := yamlField(entry, "pypi"); address != nil {
			wheels = append(wheels, r.packageOfFile(address.Value, at)...)
		}
	}
	packages, err := condaPackages(specs)
	asked := r.askedOfPixi(path.Dir(name))
	for _, p := range append(packages, wheels...) {
		p.Locked, p.Direct = true, asked[p.Name]
		r.Packages = append(r.Packages, p)
	}
	return err
}

// pixiEnvironments parses only what stands before the packages' own records, which are most of the file.
func pixiEnvironments(name string, text []byte) (*yaml.Node, error) {
	const hint = "make the file again with `pixi lock`, or name pixi.toml in from under [python]"
	text, _, _ = bytes.Cut(text, []byte("\npackages:"))
	if len(text) > maxPixiEnvironments {
		return nil, problem.BadInput("the environments of %s take more than %d MiB", name, maxPixiEnvironments>>20).
			Hint(hint)
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil {
		return nil, problem.BadInput("%s is not valid YAML: %.200s", name, strings.TrimPrefix(err.Error(), "yaml: ")).
			Hint(hint)
	}
	if len(document.Content) > 0 {
		environments := yamlField(document.Content[0], "environments")
		if environments != nil && environments.Kind == yaml.MappingNode {
			return environments, nil
		}
	}
	return nil, problem.BadInput("%s lists no environments, as a pixi.lock does from version 4 on", name).Hint(hint)
}

// specOfFile reads an address that ends in NAME-VERSION-BUILD.conda.
func specOfFile(address string, at problem.Position) []matchSpec {
	parts := strings.Split(strings.TrimSuffix(strings.TrimSuffix(path.Base(address), ".conda"), ".tar.bz2"), "-")
	n := len(parts)
	if n < 3 {
		return nil
	}
	return []matchSpec{{pypi.Normalize(strings.Join(parts[:n-2], "-")), "==" + parts[n-2], parts[n-1], at}}
}

// packageOfFile reads the address of a wheel, a source archive or a repository.
// It skips a local folder, because the lock lists that folder's dependencies too.
func (r *reader) packageOfFile(address string, at problem.Position) []frameworks.Package {
	address = strings.TrimPrefix(address, "direct+")
	location, err := url.Parse(address)
	if err != nil || location.Scheme == "" && path.Ext(address) != ".whl" {
		return nil
	}
	stem, isSource := strings.CutSuffix(path.Base(location.Path), ".tar.gz")
	if isSource && strings.Contains(stem, "-") {
		dash := strings.LastIndex(stem, "-")
		specifier, _ := pypi.ParseSpecifier("==" + stem[dash+1:])
		return []frameworks.Package{{Name: pypi.Normalize(stem[:dash]), Specifier: specifier, At: at}}
	}
	packages, _ := r.resolve(pypi.Requirement{URL: address}, ".", at) // a file with an odd name is no framework's
	return packages
}

// askedOfPixi names the packages that the manifest beside a lock asks for itself.
func (r *reader) askedOfPixi(dir string) map[string]bool {
	asked := map[string]bool{}
	for _, base := range []string{"pixi.toml", "pyproject.toml"} {
		name := path.Join(dir, base)
		if _, found, err := r.text(name); !found || err != nil {
			continue
		}
		own := r.files.newReader(r.chosen, r.env.Machine)
		own.confined = true
		// The lock can be read without its manifest. If that is broken, its packages only do not count as direct.
		_ = own.readEntry(name)
		for _, p := range own.Packages {
			asked[p.Name] = true
		}
		break
	}
	return asked
}
