package resolver

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// The oracle in this file states the rules again, plainly, and tries every combination.

type world struct {
	builds  []catalog.Build
	request Request
}

func oneOf[T any](r *rand.Rand, items ...T) T { return items[r.IntN(len(items))] }

func sampleBuilds() []catalog.Build {
	var all []catalog.Build
	builtin := catalog.Builtin()
	for _, name := range []string{"cudart", "cublas", "nvrtc", "cusparse", "nvjitlink", "curand", "cudnn"} {
		for _, b := range builtin.Builds(name) {
			b.Toolkits = filter(b.Toolkits, func(v version.Version) bool {
				return slices.Contains([]string{"11.7.1", "11.8.0", "12.1.1", "12.4.1", "12.8.1", "13.0.2"}, v.String())
			})
			isSample := slices.Contains([]string{"8.7.0", "8.9.7", "9.1.0", "9.10.2", "9.14.0"}, b.Version.Prefix(3).String())
			if b.Platform == artifact.X86_64 && !b.IsPackage() && b.CUDA >= 11 && (len(b.Toolkits) > 0 || name == "cudnn" && isSample) {
				all = append(all, b)
			}
		}
	}
	return all
}

func randomWorld(r *rand.Rand, samples []catalog.Build) world {
	w := world{builds: filter(samples, func(catalog.Build) bool { return r.IntN(12) > 0 })}
	near := func(name string, cuda nvidia.Major) version.Version {
		return oneOf(r, filter(samples, func(b catalog.Build) bool { return b.Name == name && (cuda == 0 || b.CUDA == cuda) })...).Version
	}
	env := manifest.Env{Name: manifest.DefaultEnv}
	for line, name := range []string{"cuda", "cublas", "cudnn", "curand", "cusparse", "nvjitlink"} {
		if r.IntN(3) > 0 {
			continue
		}
		v := near(strings.Replace(name, "cuda", "cudart", 1), 0)
		wanted := oneOf(r, "*", v.Prefix(1).String(), v.Prefix(2).String(), ">="+v.Prefix(2).String(), "<="+v.Prefix(2).String())
		env.Libraries = append(env.Libraries, manifest.Library{Name: name, Ranges: []version.Range{version.MustParseRange(wanted)}, At: problem.Position{File: manifest.Name, Line: line + 1}})
	}
	if r.IntN(3) == 0 {
		env.Target.Driver = version.New(oneOf(r, 470, 535, 580))
	}
	for range r.IntN(3) {
		sm := oneOf[nvidia.SM](r, 70, 86, 90, 120)
		env.Target.GPUs = append(env.Target.GPUs, manifest.GPU{Name: sm.String(), SM: sm})
	}
	w.request = Request{Env: env, Platform: artifact.X86_64}
	for _, name := range []string{"alpha", "beta", "gamma"}[:r.IntN(4)] {
		use := frameworks.Use{Package: name, Asked: "*", Open: true, At: problem.Position{File: name + ".txt", Line: 1}}
		for i := range 1 + r.IntN(3) {
			cuda := oneOf[nvidia.Major](r, 11, 12, 12, 13)
			b := frameworks.Build{Package: name, Version: fmt.Sprint(i + 1), CUDA: version.New(int(cuda)), MinSM: oneOf[nvidia.SM](r, 0, 0, 0, 75)}
			for _, component := range []string{"cudart", "cudnn", "curand", "cusparse"} {
				need, v := frameworks.Need{Component: component, CUDA: cuda}, near(component, cuda)
				switch r.IntN(4) {
				case 0:
					continue
				case 1:
					need.Pin = v
				case 2:
					need.Range = version.MustParseRange(fmt.Sprintf(">=%s,<%d", v.Prefix(2), v.Major()+1))
				default:
					need.Range = version.Within(v.Prefix(1))
				}
				b.Needs = append(b.Needs, need)
			}
			use.Builds = append(use.Builds, b)
		}
		w.request.Found.Uses = append(w.request.Found.Uses, use)
	}
	return w
}

func (w world) solve(request Request) (lockfile.Stack, error) {
	var c catalog.Catalog
	for _, b := range w.builds {
		c.Add(b)
	}
	return Solve(request, &c)
}

// claim is a need with the soname that must meet it.
type claim struct {
	frameworks.Need
	soname string
	user   string // the soname that needs it, if it is a library's need
}

// scenario is one way to make every choice.
type scenario struct {
	builds    []frameworks.Build
	claims    []claim
	setters   []nvidia.Major
	followers []nvidia.Major
	toolkit   nvidia.Major
	bound     version.Range
}

func (w world) scenarios() []scenario {
	all := []scenario{{}}
	branch := func(count int, apply func(*scenario, int)) {
		var next []scenario
		for _, s := range all {
			for i := range count {
				s := scenario{slices.Clip(s.builds), slices.Clip(s.claims), slices.Clip(s.setters), slices.Clip(s.followers), s.toolkit, s.bound}
				apply(&s, i)
				next = append(next, s)
			}
		}
		all = next
	}
	for _, use := range w.request.Found.Uses {
		branch(len(use.Builds), func(s *scenario, i int) {
			b := use.Builds[i]
			s.builds, s.setters = append(s.builds, b), append(s.setters, nvidia.Major(b.CUDA.Major()))
			for _, need := range b.Needs {
				own := version.New(max(need.Pin.Major(), need.Range.Floor().Major()))
				s.claims = append(s.claims, claim{need, nvidia.Named(need.Component).Soname(need.CUDA, own), ""})
			}
		})
	}
	libraries := w.request.Env.Libraries
	declared := len(libraries) > 0 && libraries[0].Name == "cuda"
	for _, library := range libraries {
		ways := 3
		if library.Name == "cudnn" {
			ways = 6
		}
		branch(ways, func(s *scenario, i int) {
			need := frameworks.Need{Component: library.Name, CUDA: nvidia.Major(11 + i%3), Range: library.Ranges[0]}
			if library.Name == "cuda" {
				s.toolkit, s.bound, s.setters = need.CUDA, need.Range, append(s.setters, need.CUDA)
				need.Component, need.Range = "cudart", version.Range{}
			} else if declared || library.Name == "cudnn" {
				s.followers = append(s.followers, need.CUDA)
			}
			s.claims = append(s.claims, claim{need, nvidia.Named(need.Component).Soname(need.CUDA, version.New(8+i/3)), ""})
		})
	}
	return all
}

func (w world) suitsTarget(s scenario) bool {
	target := w.request.Env.Target
	for _, cuda := range s.followers {
		if len(s.setters) > 0 && !slices.Contains(s.setters, cuda) {
			return false
		}
	}
	majors := slices.Clone(s.setters)
	for _, c := range s.claims {
		majors = append(majors, c.CUDA)
	}
	for _, cuda := range majors {
		if !target.Driver.IsZero() && target.Driver.Major() < map[nvidia.Major]int{11: 450, 12: 525, 13: 580}[cuda] {
			return false
		}
	}
	return !slices.ContainsFunc(target.GPUs, func(gpu manifest.GPU) bool {
		return gpu.SM == 70 && slices.Contains(majors, 13) ||
			gpu.SM == 120 && slices.ContainsFunc(s.claims, func(c claim) bool { return c.CUDA == 11 }) ||
			slices.ContainsFunc(s.builds, func(b frameworks.Build) bool { return gpu.SM < b.MinSM })
	})
}

// closure gives each soname its claims. Components are visited so that users come before what they need.
func closure(claims []claim) map[string][]claim {
	bySoname := map[string][]claim{}
	for _, c := range claims {
		bySoname[c.soname] = append(bySoname[c.soname], c)
	}
	needs := map[string][]string{"cudnn": {"cublas", "nvrtc"}, "cublas": {"nvrtc"}, "cusparse": {"nvjitlink"}}
	for _, user := range []string{"cudnn", "cublas", "cusparse"} {
		for _, claims := range maps.Clone(bySoname) {
			for _, name := range needs[claims[0].Component] {
				if cuda := newestOf(claims); claims[0].Component == user && (name != "nvjitlink" || cuda > 11) {
					soname := nvidia.Named(name).Soname(cuda, version.Version{})
					bySoname[soname] = append(bySoname[soname], claim{frameworks.Need{Component: name, CUDA: cuda}, soname, claims[0].soname})
				}
			}
		}
	}
	return bySoname
}

func newestOf(claims []claim) nvidia.Major {
	return slices.MaxFunc(claims, func(a, b claim) int { return int(a.CUDA - b.CUDA) }).CUDA
}

// fitting lists the archives, and the pins without one, that meet all the claims on a soname. A wheel has no path.
func (w world) fitting(s scenario, claims []claim) []catalog.Build {
	name, cuda := claims[0].Component, newestOf(claims)
	all := filter(w.builds, func(b catalog.Build) bool {
		return b.Name == name && b.CUDA == cuda && nvidia.Named(name).Soname(cuda, b.Version) == claims[0].soname
	})
	for _, c := range claims {
		if !c.Pin.IsZero() && c.CUDA == cuda && !slices.ContainsFunc(all, func(b catalog.Build) bool { return b.Version == c.Pin }) {
			wheel := catalog.Build{Name: name, Version: c.Pin, CUDA: cuda}
			if name == "cudart" {
				wheel.Toolkits = []version.Version{c.Pin.Prefix(2)}
			}
			all = append(all, wheel)
		}
	}
	return filter(all, func(b catalog.Build) bool {
		from := func(release string) bool {
			return len(b.Toolkits) == 0 || !b.Toolkits[len(b.Toolkits)-1].Less(version.MustParse(release))
		}
		for _, gpu := range w.request.Env.Target.GPUs {
			tooNew := gpu.SM == 70 && name == "cudnn" && !b.Version.Less(version.New(9, 11))
			tooOld := gpu.SM == 90 && !from("11.8") || gpu.SM == 120 && (!from("12.8") || name == "cudnn" && b.Version.Less(version.New(9, 6)))
			if tooNew || tooOld {
				return false
			}
		}
		isPin := name != "cudart" && slices.ContainsFunc(claims, func(c claim) bool { return c.Pin == b.Version })
		if cuda == s.toolkit && len(b.Toolkits) > 0 && !isPin && !slices.ContainsFunc(b.Toolkits, s.bound.Contains) {
			return false
		}
		return !slices.ContainsFunc(claims, func(c claim) bool { return !c.Range.Contains(b.Version) || b.Version.Less(c.Pin) })
	})
}

// admits reports whether a scenario has a stack made of releases that pass the test. With exactly set, it must have that many.
func (w world) admits(s scenario, test func(catalog.Build) bool, exactly int) bool {
	if !w.suitsTarget(s) {
		return false
	}
	fitting, bySoname := map[string][]catalog.Build{}, closure(s.claims)
	needsArchive := func(c claim) bool {
		if c.user == "" {
			return true
		}
		users := w.fitting(s, bySoname[c.user])
		pin := slices.MaxFunc(bySoname[c.user], func(a, b claim) int { return a.Pin.Compare(b.Pin) }).Pin
		return len(users) > 0 && !slices.ContainsFunc(users, func(b catalog.Build) bool { return b.Archive.Path == "" && b.Version == pin })
	}
	for soname, claims := range bySoname {
		if len(w.fitting(s, claims)) == 0 && !slices.ContainsFunc(claims, needsArchive) {
			continue // what only wheels need is left to them
		}
		if fitting[soname] = filter(w.fitting(s, claims), test); len(fitting[soname]) == 0 {
			return false
		}
	}
	if exactly >= 0 && len(fitting) != exactly {
		return false
	}
	for _, sparse := range fitting["libcusparse.so.12"] {
		if sparse.Archive.Path == "" {
			return true
		}
		for _, link := range fitting["libnvJitLink.so."+sparse.CUDA.String()] {
			if !link.Version.Less(sparse.Toolkits[0].Prefix(2)) {
				return true
			}
		}
	}
	return len(fitting["libcusparse.so.12"]) == 0
}

func TestSolverAgreesWithBruteForce(t *testing.T) {
	samples, solved := sampleBuilds(), 0
	const worlds = 400
	seeds := []uint64{3797, 6524} // a runtime that only a wheel has; a range that fits two locked sonames
	for seed := range uint64(worlds) {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		r := rand.New(rand.NewPCG(seed, 1))
		w := randomWorld(r, samples)
		for i := range w.builds {
			if b := &w.builds[i]; seed < worlds && r.IntN(3) == 0 { // a wheel serves as well as an archive
				project := strings.ReplaceAll(nvidia.Named(b.Name).Wheel(b.CUDA), "-", "_")
				b.Kind, b.Archive.Path = artifact.KindWheel, project+"-"+b.Version.String()+"-py3-none-any.whl"
			}
		}
		scenarios := w.scenarios()
		exists := slices.ContainsFunc(scenarios, func(s scenario) bool { return w.admits(s, func(catalog.Build) bool { return true }, -1) })
		stack, err := w.solve(w.request)
		if exists != (err == nil) {
			t.Fatalf("seed %d: brute force says %t, and the solver %v\n%+v\n%+v", seed, exists, err, w.request, stack)
		}
		if err != nil {
			if text := problem.Explain(err); problem.StatusOf(err) != problem.StatusRefused || !strings.Contains(text, "hint: ") || !strings.Contains(text, "\n  ") {
				t.Fatalf("seed %d: the conflict is not explained:\n%s", seed, text)
			}
			continue
		}
		solved++
		locked := func(b catalog.Build) bool {
			return holds(&stack, b.Name, func(c lockfile.Component) bool {
				file := c.Archive
				if len(c.Packages) > 0 {
					file = c.Packages[0].Archive
				}
				return c.Version == b.Version && c.CUDA == b.CUDA && file == b.Archive
			})
		}
		if !slices.ContainsFunc(scenarios, func(s scenario) bool {
			return !slices.ContainsFunc(s.builds, func(b frameworks.Build) bool { return !lists(&stack, b) }) && w.admits(s, locked, len(stack.Components))
		}) {
			t.Fatalf("seed %d: the lock misses a demand, or holds what nobody needs\n%+v\n%+v", seed, w.request, stack.Components)
		}
		if reasons := Stale(w.request, &stack); len(reasons) > 0 {
			t.Fatalf("seed %d: a new lock is stale: %v", seed, reasons)
		}

		again := w.request
		again.Previous = &stack
		again.Env.Libraries, again.Found.Uses = shuffled(r, again.Env.Libraries), shuffled(r, again.Found.Uses)
		again.Env.Target.GPUs, w.builds = shuffled(r, again.Env.Target.GPUs), shuffled(r, w.builds)
		for _, again.Previous = range []*lockfile.Stack{nil, &stack} {
			if other, err := w.solve(again); err != nil || !reflect.DeepEqual(other, stack) {
				t.Fatalf("seed %d: another order of the input, with a previous lock %t, gives %v\n%+v\n%+v", seed, again.Previous != nil, err, stack, other)
			}
		}
	}
	if solved < worlds/5 || solved > worlds*4/5 {
		t.Fatalf("%d of %d worlds have a stack, so one side is hardly tested", solved, worlds)
	}
}

func shuffled[T any](r *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	r.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}
