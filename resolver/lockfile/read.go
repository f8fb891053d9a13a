package lockfile

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/internal/tomltree"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/tomlsafe"
	"gpuenv/resolver/version"
)

const maxSize = 4 << 20

// The stored types hold versions and digests as text, so that an unquoted one is an error and not a rounded number.
type storedLock struct {
	Index             string
	IndexFromVariable bool `toml:"index_from_variable"`
	Stack             []storedStack
}

type storedStack struct {
	Env        string
	Platform   string
	MinDriver  string `toml:"min_driver"`
	FullDriver string `toml:"full_driver"`
	MinSM      int    `toml:"min_sm"`
	MaxSM      int    `toml:"max_sm"`
	Demands    []string
	Read       []string
	Warnings   []string
	Framework  []storedFramework
	Component  []storedComponent
	GCC        *storedGCC
	Compat     *storedCompat
	Answer     *storedAnswer
}

type storedFramework struct {
	Name, Version, Variant string
	CUDA                   nvidia.Major
	Chosen, Adopted        bool
	Install, Needs         []string
	BuiltWith              string `toml:"built_with"`
	SM                     []int
	PTX                    int
}

type storedComponent struct {
	Name, Version, Toolkit string
	CUDA                   nvidia.Major
	Provider               Provider
	URL, Path, SHA256      string
	Size                   artifact.Size
	Packages               []storedPackage
	Static, Unversioned    bool
	Adopted, Provisional   bool
	Left                   []string
	JITOnly                bool     `toml:"jit_only"`
	NeededBy               []string `toml:"needed_by"`
	Overrides              []string
}

// Parse reads a lock. Every name, digest and path in the result is safe to make a file path from,
// and no URL has a secret.
func Parse(data []byte) (*Lock, error) {
	if len(data) > maxSize {
		return nil, damaged(errors.New("it is larger than 4 MiB"))
	}
	text, err := tomlsafe.Guard(Name, data)
	if known, ok := problem.Editable(err); ok {
		known.Hints = nil
		return nil, known.Hint("restore one whole version (after a merge, `git checkout --ours %s`) "+
			"or delete the file, then run `gpuenv lock`", Name)
	}
	// The version is read alone first: a newer format may give the other keys other types.
	var head struct{ Version int }
	if _, err := toml.Decode(string(text), &head); err != nil {
		if syntax, ok := errors.AsType[toml.ParseError](err); ok {
			err = fmt.Errorf("line %d: %s", tomltree.LineOfDecodeError(text, syntax), syntax.Message)
		}
		return nil, damaged(err)
	}
	if head.Version > formatVersion {
		return nil, problem.BadInput("%s has format version %d: a newer gpuenv wrote it, "+
			"and this one reads up to version %d", Name, head.Version, formatVersion).
			Hint("upgrade gpuenv")
	}
	if head.Version < 1 {
		return nil, damaged(errors.New("it has no format version"))
	}
	var stored storedLock
	if _, err := toml.Decode(string(text), &stored); err != nil {
		return nil, damaged(err)
	}
	lock, err := stored.check()
	if err != nil {
		return nil, damaged(err)
	}
	return lock, nil
}

func damaged(cause error) error {
	return problem.BadInput("%s is damaged: %s", Name, strings.TrimPrefix(cause.Error(), "toml: ")).
		Hint("restore it with `git checkout %s`, or delete it and run `gpuenv lock`", Name)
}

func (stored storedLock) check() (*Lock, error) {
	if err := checkIndex(stored.Index); err != nil {
		return nil, err
	}
	lock := &Lock{Index: artifact.NewAddress(stored.Index).String(), IndexFromVariable: stored.IndexFromVariable}
	for _, s := range stored.Stack {
		stack, err := s.check()
		if err != nil {
			return nil, err
		}
		if _, twice := lock.Stack(stack.Env, stack.Platform); twice {
			return nil, fmt.Errorf("it has two stacks for %s on %s", stack.Env, stack.Platform)
		}
		lock.Stacks = append(lock.Stacks, stack)
	}
	return lock, nil
}

func checkIndex(index string) error {
	if index == "" || index == LocalIndex || index == "./" {
		return nil
	}
	if folder, ok := strings.CutPrefix(index, "./"); ok {
		return artifact.CheckPath(folder)
	}
	u, err := url.Parse(index)
	isHTTP := err == nil && (u.Scheme == "http" || u.Scheme == "https")
	if !isHTTP || u.User != nil {
		return errors.New("its index is neither an http or https URL without credentials " +
			"nor a folder inside the project")
	}
	return nil
}

func (stored storedStack) check() (Stack, error) {
	s := Stack{
		Env: stored.Env, MinSM: nvidia.SM(stored.MinSM), MaxSM: nvidia.SM(stored.MaxSM),
		Demands: publicDemands(stored.Demands), Read: stored.Read, Warnings: stored.Warnings,
	}
	err := cmp.Or(
		manifest.CheckEnvName(stored.Env),
		s.Platform.UnmarshalText([]byte(stored.Platform)),
		s.MinDriver.UnmarshalText([]byte(stored.MinDriver)),
		s.FullDriver.UnmarshalText([]byte(stored.FullDriver)),
	)
	if err != nil {
		return s, err
	}
	for _, f := range stored.Framework {
		framework, err := f.check()
		if err != nil {
			return s, fmt.Errorf("framework %q: %w", f.Name, err)
		}
		s.Frameworks = append(s.Frameworks, framework)
	}
	for _, c := range stored.Component {
		component, err := c.check()
		if err != nil {
			return s, fmt.Errorf("component %q: %w", c.Name, err)
		}
		for _, other := range s.Components {
			if other.Name == component.Name && other.CUDA == component.CUDA && other.soname() == component.soname() {
				return s, fmt.Errorf("it has both %s and %s, as after a merge", other, component)
			}
		}
		s.Components = append(s.Components, component)
	}
	if s.Answer, err = stored.Answer.check(); err != nil {
		return s, err
	}
	if s.GCC, err = stored.GCC.check(); err != nil {
		return s, err
	}
	s.Compat, err = stored.Compat.check()
	return s, err
}

// publicDemands takes out the query that release 0.1.0 wrote into the demand for an [[archive]]:
// "archive NAME VERSION URL DIGEST size=N static=BOOL". The URL may have spaces.
func publicDemands(demands []string) []string {
	const wordsBefore, wordsAfter = 3, 3
	demands = slices.Clone(demands)
	for i, demand := range demands {
		words := strings.Split(demand, " ")
		if end := len(words) - wordsAfter; words[0] == "archive" && end > wordsBefore {
			public := manifest.PublicURL(strings.Join(words[wordsBefore:end], " "))
			demands[i] = strings.Join(slices.Replace(words, wordsBefore, end, public), " ")
		}
	}
	return demands
}

func (stored storedFramework) check() (Framework, error) {
	f := Framework{
		Name: stored.Name, Version: stored.Version, Variant: stored.Variant, CUDA: stored.CUDA,
		Chosen: stored.Chosen, Install: stored.Install, Adopted: stored.Adopted, PTX: nvidia.SM(stored.PTX),
	}
	for _, sm := range stored.SM {
		f.SM = append(f.SM, nvidia.SM(sm))
	}
	for _, text := range stored.Needs {
		need, err := parseNeed(text)
		if err != nil {
			return f, err
		}
		f.Needs = append(f.Needs, need)
	}
	return f, f.BuiltWith.UnmarshalText([]byte(stored.BuiltWith))
}

func (stored storedComponent) check() (c Component, err error) {
	c = Component{
		Name: stored.Name, CUDA: stored.CUDA, Provider: stored.Provider, Static: stored.Static, JITOnly: stored.JITOnly,
		Unversioned: stored.Unversioned, Adopted: stored.Adopted, Provisional: stored.Provisional,
		NeededBy: stored.NeededBy, Overrides: stored.Overrides,
	}
	if !nvidia.IsName(c.Name) {
		return c, errors.New("the name is not safe in a path")
	}
	if c.Version, err = version.Parse(stored.Version); err != nil {
		return c, err
	}
	for _, text := range stored.Left {
		left, err := version.Parse(text)
		if err != nil {
			return c, fmt.Errorf("left: %w", err)
		}
		c.Left = append(c.Left, left)
	}
	if err := c.Toolkit.UnmarshalText([]byte(stored.Toolkit)); err != nil {
		return c, err
	}
	for _, p := range stored.Packages {
		a, err := p.check()
		if err != nil {
			return c, err
		}
		c.Packages = append(c.Packages, a)
	}
	switch {
	case c.CUDA < 0 || stored.Size < 0:
		return c, errors.New("its cuda or size is negative")
	case c.Provider == FromConda && len(c.Packages) == 0:
		return c, errors.New("it names no conda package")
	case c.Provider == FromWheel || c.Provider == FromConda:
		return c, nil
	case c.Provider != FromArchive:
		return c, fmt.Errorf("the provider %q is none of archive, wheel and conda", c.Provider)
	case stored.URL != "":
		if _, err = manifest.CheckArchiveURL(stored.URL); err != nil {
			return c, err
		}
		c.URL = manifest.PublicURL(stored.URL)
	}
	c.Archive = artifact.Archive{Path: stored.Path, Size: stored.Size}
	return c, cmp.Or(artifact.CheckPath(stored.Path), c.Archive.Digest.UnmarshalText([]byte(stored.SHA256)))
}
