package activate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"gpuenv/activate/environ"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/gcc"
	"gpuenv/activate/internal/state"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/wheels"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/version"
	"gpuenv/store"
)

// observed is a project with those releases locked and downloaded, on a machine with no driver and no Python.
// None of its paths exists, so a plan that looked at the disk would not come out right.
func observed(releases ...string) observation {
	files := map[string]string{"cudart": "lib/libcudart.so.12", "cudnn": "lib/libcudnn.so.9", "nvcc": "bin/nvcc"}
	o := observation{
		root: "/no/project", dir: "/no/project", home: "/no/home", env: manifest.Env{Name: "default"}, stack: &lockfile.Stack{Env: "default"},
		caller: callerFacts{hasPath: true}, python: pythonFacts{wheels: &wheels.Plan{}},
	}
	for _, release := range releases {
		name, number, _ := strings.Cut(release, " ")
		c := lockfile.Component{Name: name, Version: version.MustParse(number), CUDA: 12, Provider: lockfile.FromArchive}
		o.stack.Components = append(o.stack.Components, c)
		o.listings = append(o.listings, &store.Listing{Files: []store.File{{Path: files[name]}}})
	}
	return o
}

// activated puts the view in /view and each layer in a folder named after its kind.
func activated(o observation) (Activation, map[string]state.Layer) {
	p, layers := makePlan(o), map[string]state.Layer{}
	f, _ := p.placeLayers("/view", func(home state.Home, layer state.Layer) (string, error) {
		layers[layer.Kind] = layer
		return string(home) + "/" + layer.Kind, nil
	})
	return p.activation(f), layers
}

// wantVariables takes "" for a variable that is not to be set.
func wantVariables(t *testing.T, o observation, want map[string]string) {
	t.Helper()
	a, _ := activated(o)
	env := environ.Env{}.With(a.Changes)
	for name, value := range want {
		if env[name] != value {
			t.Errorf("%s is %q, want %q", name, env[name], value)
		}
	}
}

func wantMessages(t *testing.T, got []string, starts ...string) {
	t.Helper()
	if !slices.EqualFunc(got, starts, strings.HasPrefix) {
		t.Errorf("got %q, want them to start with %q", got, starts)
	}
}

func TestPlanWaitsForDownloads(t *testing.T) {
	o := observed("cudart 12.4.127", "cudnn 9.1.0.70")
	o.listings[1] = nil
	if p := makePlan(o); fmt.Sprint(p.downloads) != "[cudnn 9.1.0.70]" || p.layout != nil || p.refusal != nil {
		t.Errorf("downloads %v, layout %v, refusal %v", p.downloads, p.layout, p.refusal)
	}
}

func TestPlanDownloadsNothingThatOnlyAWheelHas(t *testing.T) {
	o := observed("cudart 12.4.127")
	nccl := lockfile.Component{Name: "nccl", Version: version.MustParse("2.21.5"), CUDA: 12, Provider: lockfile.FromWheel}
	o.stack.Components = slices.Insert(o.stack.Components, 0, nccl)
	o.python.wheels.Missing = []lockfile.Component{nccl}
	p := makePlan(o)
	if len(p.downloads) > 0 || len(p.layout.Shares[0].Entries) > 0 || len(p.layout.Shares[1].Entries) == 0 {
		t.Errorf("downloads %v, shares %v", p.downloads, p.layout.Shares)
	}
	wantMessages(t, p.pythonWarnings, "only Python packages have nccl 2.21.5")
}

func TestPromptNeitherDownloadsNorEdits(t *testing.T) {
	for want, change := range map[string]func(*observation){
		"is not downloaded yet": func(o *observation) { o.listings[0] = nil },
		"must be redirected":    func(o *observation) { o.python.wheels.Mixes = make([]wheels.Mix, 1) },
		"is out of date":        func(o *observation) { o.python.wheels.Restores = make([]wheels.Copy, 1) },
	} {
		o := observed("cudart 12.4.127")
		o.python.mayEdit, o.python.edits = true, true
		change(&o)
		if p := makePlan(o); p.refusal != nil || !p.redirects {
			t.Errorf("%s: for run, refusal %v and redirects %v", want, p.refusal, p.redirects)
		}
		o.options.Purpose = toPrompt
		if p := makePlan(o); !strings.Contains(fmt.Sprint(p.refusal), want) || p.redirects {
			t.Errorf("%s: at a prompt, refusal %v and redirects %v", want, p.refusal, p.redirects)
		}
	}
}

// The doctor judges a refused set-up by the environment that it would have.
func TestRefusedPlanIsStillLaidOut(t *testing.T) {
	o := observed("cudart 12.4.127")
	o.python.refusal = errors.New("a mix")
	if p := makePlan(o); p.refusal != o.python.refusal || p.layout == nil {
		t.Errorf("refusal %v, layout %v", p.refusal, p.layout)
	}
}

func TestPlanActivatesOnlyTheProjectsPython(t *testing.T) {
	o := observed("cudart 12.4.127")
	o.python.env = &pyenv.Env{Kind: pyenv.Virtualenv, Prefix: "/venv"}
	wantVariables(t, o, map[string]string{"PATH": "/view/bin", "VIRTUAL_ENV": "", "CUDA_HOME": "", "LD_LIBRARY_PATH": "/view/lib"})
	o.python.env.OfProject = true
	wantVariables(t, o, map[string]string{"PATH": "/view/bin:/venv/bin", "VIRTUAL_ENV": "/venv"})
	o.python.env.Kind, o.caller.hasPath = pyenv.Conda, false
	wantVariables(t, o, map[string]string{"PATH": "/view/bin:/venv/bin:/usr/local/bin:/usr/bin:/bin", "CONDA_PREFIX": "/venv", "VIRTUAL_ENV": ""})
}

func TestDriftOfTheMachinesPythonConcernsOnlyAProjectWithFrameworks(t *testing.T) {
	o := observed()
	o.python.env, o.python.drift = &pyenv.Env{Kind: pyenv.Virtualenv, Prefix: "/no/project/.venv"}, []string{"torch is installed"}
	wantMessages(t, makePlan(o).pythonWarnings, "torch is installed; run `gpuenv add --from .venv`")
	o.python.env = &pyenv.Env{Kind: pyenv.System, Prefix: "/usr"}
	wantMessages(t, makePlan(o).pythonWarnings)
	o.stack.Frameworks = []lockfile.Framework{{Name: "jax"}}
	wantMessages(t, makePlan(o).pythonWarnings, "torch is installed; run `gpuenv add --from /usr`")
}

func TestPlanChoosesTheHostCompiler(t *testing.T) {
	o := observed("nvcc 12.4.131")
	o.compiler = gcc.Host{Program: "/bin/gcc", Major: 13, Limit: 13}
	wantVariables(t, o, map[string]string{"CUDA_HOME": "/view", "CUDAHOSTCXX": ""})

	o.compiler.Major, o.compiler.OlderCXX = 14, "/my bin/g++-12"
	wantVariables(t, o, map[string]string{"CUDAHOSTCXX": "/my bin/g++-12", "NVCC_PREPEND_FLAGS": `-ccbin "/my bin/g++-12"`})
	wantMessages(t, makePlan(o).messages.notes, "/bin/gcc is GCC 14, and nvcc 12.4 supports none after GCC 13, so it is given")

	o.compiler.Named = true
	wantVariables(t, o, map[string]string{"CUDAHOSTCXX": "", "NVCC_PREPEND_FLAGS": ""})
	a, _ := activated(o)
	wantMessages(t, a.Warnings, "/bin/gcc is GCC 14")
}

func TestRunPathThatWouldBeMangledGoesInAFile(t *testing.T) {
	o := observed("nvcc 12.4.131")
	wantVariables(t, o, map[string]string{"NVCC_APPEND_FLAGS": "-Xlinker --disable-new-dtags -Xlinker -rpath=/no/project/.gpuenv/default/lib"})
	o.root = "/no/a,b"
	wantVariables(t, o, map[string]string{"NVCC_APPEND_FLAGS": "-Xlinker --disable-new-dtags -Xlinker @/no/home/rpath/flag"})
	o.home = "/no/c,d"
	wantVariables(t, o, map[string]string{"NVCC_APPEND_FLAGS": "-Xlinker --disable-new-dtags -Xlinker @/rpath/flag"})
}

func TestHostLayerLinksTheDriverAndMasksForeignParts(t *testing.T) {
	o := observed("cudnn 9.1.0.70")
	o.machine = machineFacts{
		libraries: []string{"libcudnn_future.so.9", "libnvidia-ml.so.1", "libcublas.so.12"},
		driver:    "/driver/libcuda.so.1", besideDriver: []string{"libcuda.so.1", "libnvidia-ml.so.1", "libnvcuvid.so.1", "libGL.so.1"},
	}
	_, layers := activated(o)
	want := map[string]string{"libcuda.so": "/driver/libcuda.so.1", "libcuda.so.1": "/driver/libcuda.so.1", "libnvcuvid.so.1": "/driver/libnvcuvid.so.1"}
	if got := layers["host"]; !maps.Equal(got.Links, want) || got.Texts["libcudnn_future.so.9"] == "" || got.Texts["libcublas.so.12"] != "" {
		t.Errorf("links %v, masks %v", got.Links, slices.Sorted(maps.Keys(got.Texts)))
	}
	wantVariables(t, o, map[string]string{"LD_LIBRARY_PATH": "/view/lib:/no/home/host", "TRITON_LIBCUDA_PATH": "/no/home/host"})
}

func TestPlanIsolates(t *testing.T) {
	for _, test := range []struct {
		name        string
		inManifest  bool
		options     Options
		jailedView  string
		jail, warns bool
	}{
		{name: "not asked"},
		{name: "by the flag", options: Options{Isolate: true}, jail: true},
		{name: "by the manifest", inManifest: true, jail: true},
		{name: "only variables", inManifest: true, options: Options{Purpose: ToPrint}, warns: true},
		{name: "in this view's jail", inManifest: true, jailedView: "/view"},
		{name: "in another view's jail", jailedView: "/other", jail: true},
	} {
		o := observed("cudart 12.4.127")
		o.env.Isolate, o.options, o.caller.jailedView = test.inManifest, test.options, test.jailedView
		if a, _ := activated(o); (a.Jail != nil) != test.jail || (len(a.Warnings) > 0) != test.warns {
			t.Errorf("%s: jail %v, warnings %q", test.name, a.Jail, a.Warnings)
		}
	}
}

func TestUnfitMachineIsWarnedOfAndNotRefused(t *testing.T) {
	o := observed("cudart 12.4.127")
	o.stack.MinDriver, o.stack.MinSM = version.MustParse("525.60.13"), 50
	wantMessages(t, makePlan(o).messages.notes)
	o.options.Purpose = ToSync
	wantMessages(t, makePlan(o).messages.notes, "No NVIDIA driver")

	o.machine.Machine = host.Machine{Driver: version.MustParse("470.82.01"), GPUs: []host.GPU{{Name: "Tesla K80", SM: 37}}}
	p := makePlan(o)
	wantMessages(t, p.messages.recurring, "this machine's driver is 470.82.01", "this machine's Tesla K80 is sm_37")
	if p.refusal != nil {
		t.Error(p.refusal)
	}
}

func TestNoExecHomeIsWarnedOfOnlyIfTheStoreIsUsed(t *testing.T) {
	for _, test := range []struct {
		observation
		want []string
	}{
		{observed("cudart 12.4.127"), []string{"/no/home is on a file system that is mounted noexec"}},
		{observed(), nil},
	} {
		test.homeIsNoExec = true
		p := makePlan(test.observation)
		if wantMessages(t, p.messages.recurring, test.want...); p.refusal != nil {
			t.Error(p.refusal)
		}
	}
}

func TestStaticThatBringsNothingIsWarnedOfAtASync(t *testing.T) {
	o := observed("cudart 12.4.127", "cudnn 9.1.0.70")
	o.stack.Components[1].Static = true
	wantMessages(t, makePlan(o).messages.warnings)
	o.options.Purpose = ToSync
	wantMessages(t, makePlan(o).messages.warnings, "static = true brings nothing for cudnn 9.1.0.70")
	o.listings[1].Files = append(o.listings[1].Files, store.File{Path: "lib/libcudnn_static.a", Static: true})
	wantMessages(t, makePlan(o).messages.warnings)
}

func TestPythonThatIsNotReadyIsWarnedOf(t *testing.T) {
	o := observed()
	o.env.Python.Venv = "envs/gpu"
	wantMessages(t, makePlan(o).pythonWarnings, "there is no virtualenv at /no/project/envs/gpu yet")
	o.python.env = &pyenv.Env{Kind: pyenv.Virtualenv, Prefix: "/no/project/envs/gpu"}
	wantMessages(t, makePlan(o).pythonWarnings)
	o.python.wheels.Lost = []string{"nvidia-cudnn-cu12==9.1.0.70"}
	wantMessages(t, makePlan(o).pythonWarnings, "envs/gpu has redirected wheels whose libraries are no longer")
}
