package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// modelFamily is what the projects of one CUDA major draw from.
type modelFamily struct {
	manifest string
	adds     []string
	wheels   []string
}

// CUDA 13's wheels share one folder, and those of CUDA 12 have one each.
var modelFamilies = []modelFamily{{
	manifest: "[libraries]\ncuda = \"12.4\"\ncudnn = \"9.10.2\"\ncublas = \"12.4\"\n",
	adds:     []string{"cudnn==9.1.0", "cudnn==9.10.2", "cudnn==9.20.0", "curand", "nvtx"},
	wheels:   []string{"cudnn=9.1.0.70@12", "cudnn=9.10.2.21@12", "cudnn=9.21.0.1@12", "cublas@12.1.1", "cublas@12.4.1", "cudart@12.1.1"},
}, {
	manifest: "[libraries]\ncuda = \"13.0\"\ncusolver = \"12.0.4.66\"\ncublas = \"13.1\"\nnvjitlink = \"13.0.88\"\n",
	adds:     []string{"cudnn==9.20.0", "curand", "nvtx"},
	wheels: []string{
		"cusolver=12.0.3.29@13.0.0", "cusolver@13.0.2", "cublas=13.0.0.19@13.0.0", "cublas@13.0.2",
		"nvjitlink=13.0.39@13.0.0", "nvjitlink@13.0.2", "cudnn=9.21.0.1@13",
	},
}}

// modelProject is what must be true of one project.
type modelProject struct {
	dir       string
	family    int
	installed map[string]standin.Distribution // by name

	lock string // the lock of the last sync, or ""
	// These hold from that sync until a step that may end them.
	venvAgrees bool // plain Python gets that lock's releases from the wheels' places
	linkWorks  bool // so does a program that uses .gpuenv/default
	isRoot     bool // gc must keep its archives
	hasMoved   bool
}

type model struct {
	*world
	random   *rand.Rand
	fault    string
	hasUV    bool
	wheels   map[string]standin.Distribution // by spec
	projects []*modelProject
	made     int
	history  []string
}

// TestModel takes seeded random steps over several projects, and checks after each that no original is lost and that
// every synced project loads its lock. MODEL_STEPS and MODEL_SEED choose a longer or another walk.
func TestModel(t *testing.T) {
	t.Parallel()
	steps, errSteps := strconv.Atoi(cmp.Or(os.Getenv("MODEL_STEPS"), "250"))
	seed, errSeed := strconv.ParseUint(cmp.Or(os.Getenv("MODEL_SEED"), "1"), 10, 64)
	m := &model{world: newWorld(t), random: rand.New(rand.NewPCG(seed, 0)), wheels: map[string]standin.Distribution{}}
	m.check(cmp.Or(errSteps, errSeed))
	m.fault = m.useFaults()
	m.setenv("GPUENV_INDEX", m.serve(defaultIndex))
	m.setenv("UV_CACHE_DIR", m.path("../uv-cache"))
	_, err := exec.LookPath("uv")
	m.hasUV = err == nil && m.finish(m.command("uv", "python", "find", "--offline")).status == 0
	for _, family := range modelFamilies {
		for _, spec := range family.wheels {
			m.wheels[spec] = standin.Wheels(t, spec)[0]
		}
	}
	defer func() {
		if t.Failed() {
			t.Logf("seed %d, after %d lines; the last:\n%s", seed, len(m.history), strings.Join(m.history[max(0, len(m.history)-40):], "\n"))
		}
	}()
	for range steps {
		m.step()
		for _, p := range m.projects {
			m.checkProject(p)
		}
		if t.Failed() {
			return
		}
	}
	for _, p := range m.projects {
		m.restore(p)
		m.check(os.RemoveAll(p.dir))
	}
	m.run("gpuenv", "store", "gc")
	m.match(m.run("gpuenv", "store", "info"), "^Size: +0 B", "!^project")
}

func (m *model) note(p *modelProject, words ...string) {
	m.history = append(m.history, filepath.Base(p.dir)+": "+strings.Join(words, " "))
}

func pick[T any](m *model, from []T) T { return from[m.random.IntN(len(from))] }

func (m *model) step() {
	if len(m.projects) < 2 {
		m.create()
		return
	}
	sync := func(p *modelProject) { m.sync(p) }
	gc := func(p *modelProject) { m.gpuenv(p, "store", "gc") }
	pick(m, []func(*modelProject){
		sync, sync, sync, m.runOffline, m.runOffline, m.add, m.add, m.relock, m.install, m.install, m.install, m.uninstall,
		m.move, m.copy, m.restore, gc, gc, m.release, m.kill, m.kill, m.kill, m.delete, m.loseJournal, m.hide,
		func(p *modelProject) { m.sync(p, m.fault, "nolink", "0") },
	})(pick(m, m.projects))
}

func (m *model) gpuenv(p *modelProject, args ...string) string {
	m.t.Helper()
	m.note(p, args...)
	return m.run("gpuenv", append([]string{"-C", p.dir}, args...)...)
}

func (m *model) newFolder() string {
	m.made++
	return m.path(fmt.Sprint(pick(m, []string{"p", "p p", "p\xe9"}), m.made))
}

func (m *model) create() {
	p := &modelProject{dir: m.newFolder(), family: m.random.IntN(len(modelFamilies)), installed: map[string]standin.Distribution{}}
	m.note(p, "create")
	m.write(p.dir+"/gpuenv.toml", modelFamilies[p.family].manifest)
	standin.Venv(m.t, p.dir+"/.venv")
	m.projects = append(m.projects, p)
}

func (m *model) delete(p *modelProject) {
	m.note(p, "delete")
	m.check(os.RemoveAll(p.dir))
	m.projects = slices.DeleteFunc(m.projects, func(other *modelProject) bool { return other == p })
}

func (m *model) sync(p *modelProject, wrapper ...string) {
	m.note(p, append(slices.Clone(wrapper), "sync")...)
	argv := append(wrapper, "gpuenv", "-C", p.dir, "sync")
	m.match(m.exits(0, argv[0], argv[1:]...).stderr, "!^warning")
	p.lock, p.venvAgrees, p.linkWorks, p.isRoot, p.hasMoved = m.read(p.dir+"/gpuenv.lock"), true, true, true, false
}

// runOffline needs nothing but what the last sync brought, unless the lock or the virtualenv has changed since.
func (m *model) runOffline(p *modelProject) {
	if !p.isRoot || !p.venvAgrees || p.lock != m.read(p.dir+"/gpuenv.lock") {
		m.sync(p)
	}
	probed := m.gpuenv(p, slices.Concat([]string{"run", "--locked", "--offline", "probe", "libcublas.so"}, m.mainLibraries(p))...)
	m.wantLocked(p, "under run", probed)
	p.linkWorks, p.hasMoved = true, false
}

func (m *model) add(p *modelProject) { m.gpuenv(p, "add", pick(m, modelFamilies[p.family].adds)) }

func (m *model) relock(p *modelProject) { m.gpuenv(p, "lock") }

func (p *modelProject) site() string { return p.dir + "/.venv/lib/python3.11/site-packages" }

// changeVenv notes that a view may have used what an installer is about to remove.
func (p *modelProject) changeVenv() { p.venvAgrees, p.linkWorks = false, false }

// install is done by the real uv, if it is there, or as pip does it.
func (m *model) install(p *modelProject) {
	spec := pick(m, modelFamilies[p.family].wheels)
	wheel, byUV := m.wheels[spec], m.random.IntN(3) == 0 && m.hasUV
	m.note(p, "install", spec, fmt.Sprint("uv=", byUV))
	p.changeVenv()
	if byUV {
		m.run("uv", "pip", "install", "--offline", "--no-index", "--no-deps", "--reinstall", "--target", m.plainName(p.site()), wheel.WriteWheel(m.t, m.path("../wheels")))
	} else {
		m.removeAsPip(p, wheel.Name)
		wheel.Install(m.t, p.dir+"/.venv")
	}
	p.installed[wheel.Name] = wheel
}

// plainName gives a folder a name in UTF-8, as uv takes no other.
func (m *model) plainName(folder string) string {
	link := m.path("../site")
	os.Remove(link)
	m.check(os.Symlink(folder, link))
	return link
}

func (m *model) uninstall(p *modelProject) {
	if len(p.installed) > 0 {
		name := pick(m, slices.Sorted(maps.Keys(p.installed)))
		m.note(p, "uninstall", name)
		p.changeVenv()
		m.removeAsPip(p, name)
	}
}

func (m *model) removeAsPip(p *modelProject, name string) {
	wheel, ok := p.installed[name]
	if !ok {
		return
	}
	for file := range wheel.Files {
		os.Remove(filepath.Join(p.site(), file))
	}
	m.check(os.RemoveAll(fmt.Sprintf("%s/%s-%s.dist-info", p.site(), strings.ReplaceAll(name, "-", "_"), wheel.Version)))
	delete(p.installed, name)
}

func (m *model) move(p *modelProject) {
	to := m.newFolder()
	m.note(p, "move to", filepath.Base(to))
	m.check(os.Rename(p.dir, to))
	// Its view names the old place of the wheels that it uses in place.
	p.dir, p.linkWorks, p.hasMoved = to, p.linkWorks && len(p.installed) == 0, true
}

func (m *model) copy(p *modelProject) {
	if len(m.projects) == 4 {
		return
	}
	twin := &modelProject{dir: m.newFolder(), family: p.family, installed: maps.Clone(p.installed), lock: p.lock, venvAgrees: p.venvAgrees}
	m.note(p, "copy to", filepath.Base(twin.dir))
	m.run("cp", pick(m, []string{"-a", "-R"}), p.dir, twin.dir)
	m.projects = append(m.projects, twin)
}

func (m *model) release(p *modelProject) {
	if p.isRoot && !p.hasMoved {
		m.gpuenv(p, "store", "gc", "--release", ".")
		p.isRoot, p.linkWorks = false, false
	}
}

func (m *model) loseJournal(p *modelProject) {
	// Without the journal nothing shows that a backup's wheel was replaced, and it would rightly be set aside.
	if p.venvAgrees {
		m.note(p, "delete the journal")
		os.Remove(p.dir + "/.venv/.gpuenv/_wheels/journal.json")
		m.checkProject(p)
		pick(m, []func(*modelProject){m.restore, func(p *modelProject) { m.sync(p) }})(p)
	}
}

// hide syncs while a part of the virtualenv is out of sight, as during a backup or an interrupted install.
func (m *model) hide(p *modelProject) {
	folder := pick(m, []string{p.site(), p.site() + "/nvidia"})
	if os.Rename(folder, p.dir+"/away") != nil {
		return
	}
	m.note(p, "hide", filepath.Base(folder))
	m.gpuenv(p, "sync")
	m.check(os.Rename(p.dir+"/away", folder))
	p.venvAgrees, p.linkWorks, p.isRoot = false, false, false
}

func (m *model) restore(p *modelProject) {
	m.gpuenv(p, "restore")
	p.venvAgrees = false
	for _, wheel := range p.installed {
		for name, file := range wheel.Files {
			if m.read(filepath.Join(p.site(), name)) != string(file.Data) {
				m.t.Errorf("after restore, %s is not its wheel's", name)
			}
		}
	}
	if left := m.run("find", p.dir+"/.venv", "-name", ".gpuenv", "-o", "-path", "*/site-packages/*", "-type", "l"); left != "" {
		m.t.Errorf("restore left:\n%s", left)
	}
}

func (m *model) kill(p *modelProject) {
	args := pick(m, [][]string{{"sync"}, {"sync"}, {"sync"}, {"restore"}, {"store", "gc"}, {"add", pick(m, modelFamilies[p.family].adds)}})
	point := strconv.Itoa(1 + m.random.IntN(pick(m, []int{20, 60, 250})))
	m.note(p, append([]string{"kill at", point}, args...)...)
	got := m.finish(m.command(m.fault, slices.Concat([]string{"kill", point, "gpuenv", "-C", p.dir}, args)...))
	if got.status != 0 && got.status != 137 {
		m.t.Errorf("exit status %d:\n%s", got.status, got.stderr)
	}
	m.run("gpuenv", "store", "verify")
	now, _ := os.ReadFile(p.dir + "/gpuenv.lock")
	switch isSynced := p.venvAgrees && p.lock == string(now) && m.finish(m.command("gpuenv", "-C", p.dir, "lock", "--check")).status == 0; {
	case args[0] == "restore":
		p.venvAgrees = false
	case args[0] == "sync" && !isSynced: // it may have either lock's libraries until the next sync
		p.venvAgrees, p.linkWorks, p.isRoot = false, false, false
	case args[0] == "add" && len(now) > 0: // the manifest may be ahead of the lock
		m.relock(p)
	}
}

// mainLibraries lists the path by which a framework would open each installed wheel that the lock has too.
func (m *model) mainLibraries(p *modelProject) (paths []string) {
	for _, name := range slices.Sorted(maps.Keys(p.installed)) {
		libraries := slices.DeleteFunc(slices.Sorted(maps.Keys(p.installed[name].Files)), func(file string) bool { return !strings.Contains(file, "/lib/") })
		if !strings.Contains(name, "cudnn") || strings.Contains(p.lock, `name = "cudnn"`) {
			paths = append(paths, filepath.Join(p.site(), libraries[0]))
		}
	}
	return paths
}

func (m *model) wantLocked(p *modelProject, how, probed string) {
	m.write("../synced.lock", p.lock)
	if err := checkLocked(m.path("../synced.lock"), "default", probed); err != nil {
		m.t.Errorf("%s, %s: %v\n%s", p.dir, how, err, probed)
	}
}

// checkProject never runs gpuenv, which would mend what it is looking for.
func (m *model) checkProject(p *modelProject) {
	for _, wheel := range p.installed {
		for name, file := range wheel.Files {
			places := []string{filepath.Join(p.site(), name)}
			for _, component := range []string{"cudnn", "cublas", "cudart", "cusolver", "nvjitlink"} {
				places = append(places, filepath.Join(p.dir, ".venv/.gpuenv/_wheels", component, "lib/python3.11/site-packages", name))
			}
			if !slices.ContainsFunc(places, func(place string) bool {
				data, _ := os.ReadFile(place)
				return string(data) == string(file.Data)
			}) {
				m.t.Errorf("%s has lost the original %s", p.dir, name)
			}
			if _, err := os.Lstat(places[0]); err == nil {
				m.read(places[0]) // no link may dangle
			}
		}
	}
	if p.venvAgrees {
		m.checkWheelPlaces(p)
	}
	if p.linkWorks {
		m.wantLocked(p, "through its link", m.run("env", "LD_LIBRARY_PATH="+p.dir+"/.gpuenv/default/lib", "probe", "libcublas.so"))
	}
}

// checkWheelPlaces loads each wheel by its path with no activation. One that is used in place may lack a need that only the view has.
func (m *model) checkWheelPlaces(p *modelProject) {
	for _, library := range m.mainLibraries(p) {
		got := m.finish(m.command("probe", library))
		if _, err := os.Readlink(library); err == nil && got.status != 0 && !strings.Contains(library, "/cu13/") {
			m.t.Errorf("the redirected %s does not load: %s", library, got.stderr)
		} else if got.status == 0 {
			m.wantLocked(p, "with no activation", got.stdout)
		}
	}
}
