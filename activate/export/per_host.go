package export

import (
	"context"
	_ "embed"
	"fmt"
	"path"
	"slices"
	"strings"

	"gpuenv/activate/download"
	"gpuenv/activate/environ"
	"gpuenv/activate/export/internal/oci"
	"gpuenv/activate/internal/compat"
	"gpuenv/activate/internal/gcc"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/perhost"
	"gpuenv/store"
)

// These are the places of the host compiler and the compatibility driver in an image.
const (
	imageGCC    = "/opt/gpuenv-gcc"
	imageCompat = "/opt/gpuenv-compat"
)

//go:embed data/with-compat.sh
var withCompatScript string

// addPerHostPackages puts the layers of the per-host packages before the image's last layer.
// A lock must give the same image on every machine, so what this host needs does not matter.
// The compiler is added if the manifest forces it, and the driver if it is locked.
func (r request) addPerHostPackages(
	ctx context.Context, files *store.Store, lock *lockfile.Lock, stack *lockfile.Stack, image *oci.Image,
) error {
	add := func(title, dir string, entries []store.Entry) {
		for i := range entries {
			entries[i].Path = path.Join(dir[1:], entries[i].Path)
		}
		image.Layers = slices.Insert(image.Layers, len(image.Layers)-1, oci.Layer{Title: title, Entries: entries})
	}
	if locked := stack.Compat; locked != nil {
		listings, err := download.PlanFor(r.Project, files, lock, locked.Components()).Run(ctx)
		if err != nil {
			return err
		}
		view, err := compat.Lay(locked, listings[0])
		if err != nil {
			return err
		}
		add(locked.String(), imageCompat, append(view.Entries, compatLauncher(stack, view)...))
		r.Settings.Report.Info("On a host with a driver before %d, start programs through %s/run",
			stack.MinDriver.Major(), imageCompat)
	}
	switch locked := stack.GCC; {
	case locked == nil:
	case !locked.Forced:
		r.Settings.Report.Info("nvcc in the image takes the base's g++; `gpuenv add gcc` puts one in that suits it")
	default:
		listings, err := download.PlanFor(r.Project, files, lock, locked.Components()).Run(ctx)
		if err != nil {
			return err
		}
		view, err := gcc.Lay(locked, listings)
		if err != nil {
			return err
		}
		add(locked.String(), imageGCC, view.Entries)
		image.Env = withGCC(image.Env, view)
	}
	return nil
}

// withGCC gives programs all of the compiler's own libraries, as nothing is known of the base's.
func withGCC(base []string, view gcc.View) []string {
	var folders []string
	for _, soname := range view.Runtime {
		folders = append(folders, gcc.RuntimeFolder(imageGCC, soname))
	}
	runtime := strings.Join(folders, ":")
	env := environ.Parse(base).With(append(gcc.Changes(imageGCC),
		environ.Change{Name: "LD_LIBRARY_PATH", Op: environ.Prepend, Value: runtime},
		environ.Change{Name: gcc.RuntimeVariable, Op: environ.Set, Value: runtime}))
	delete(env, "GPUENV_UNDO")
	return env.Pairs()
}

// compatLauncher is a script that chooses the driver when a container starts, and the masks that go with the driver.
func compatLauncher(stack *lockfile.Stack, view compat.View) []store.Entry {
	branches := strings.ReplaceAll(strings.Trim(fmt.Sprint(compatBranches(stack)), "[]"), " ", "|")
	script := strings.NewReplacer("@BRANCHES@", branches, "@FOLDER@", imageCompat+"/lib").Replace(withCompatScript)
	entries := []store.Entry{{Path: "run", Text: script, Executable: true}}
	for _, name := range view.Masks() {
		const mask = "This driver has no such part, and the host's must not join it.\n"
		entries = append(entries, store.Entry{Path: "lib/" + name, Text: mask})
	}
	return entries
}

// compatBranches lists the driver branches that run the stack only through its compatibility driver.
func compatBranches(stack *lockfile.Stack) []int {
	if stack.Compat == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(stack.Compat.Branches), func(branch int) bool {
		return branch >= stack.MinDriver.Major()
	})
}

// compatRequirement gives the alternatives of NVIDIA_REQUIRE_CUDA under which a container may start on those branches.
func compatRequirement(stack *lockfile.Stack) (alternatives string) {
	for _, branch := range compatBranches(stack) {
		alternatives += fmt.Sprintf(" driver>=%d,driver<%d", branch, branch+1)
	}
	return alternatives
}

// addPerHostPackages lists each file of the per-host packages, with the hosts that use it.
func (b *bom) addPerHostPackages(lock *lockfile.Lock, stack *lockfile.Stack) {
	for _, s := range stack.PerHostPackages() {
		for _, c := range s.Downloads {
			described := describePerHostFile(lock, s, c)
			b.Components = append(b.Components, described)
			b.Dependencies[0].DependsOn = append(b.Dependencies[0].DependsOn, described.Ref)
			b.Dependencies = append(b.Dependencies, bomDependency{described.Ref, []string{}})
		}
	}
}

func describePerHostFile(lock *lockfile.Lock, s lockfile.PerHostPackage, c lockfile.Component) bomComponent {
	a := c.Artifacts()[0]
	described := bomComponent{
		Type: "application", Ref: refOf(c), Name: c.Name, Version: c.Version.String(),
		Hashes: []bomHash{{"SHA-256", a.Digest}},
		Properties: []bomProperty{
			{"gpuenv:provider", string(c.Provider)}, {"gpuenv:part-of", s.String()}, {"gpuenv:hosts", s.Hosts},
		},
	}
	if s.Name != manifest.GCC {
		described.Type = "library"
	}
	var licence bomLicence
	if c.Provider == lockfile.FromArchive {
		described.Publisher, licence.Terms.Name = "NVIDIA", "NVIDIA CUDA Toolkit End User License Agreement"
		described.PackageURL = fmt.Sprintf("pkg:generic/nvidia/%s@%s?checksum=sha256:%s", c.Name, c.Version, a.Digest)
		described.References = []bomReference{{"distribution", strings.ReplaceAll(lock.URL(c), " ", "%20")}}
	} else {
		described.Publisher, licence.Terms.Name, described.PackageURL = "conda-forge", perhost.Licence(a), packageURL(a)
	}
	if licence.Terms.Name != "" {
		described.Licences = []bomLicence{licence}
	}
	return described
}
