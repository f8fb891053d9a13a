package activate

import (
	"slices"
	"strings"
	"testing"

	"gpuenv/activate/environ"
	"gpuenv/activate/internal/gcc"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/version"
)

// These are hosts for nvcc 12.4, which takes GCC up to 13 and clashes with the headers of glibc 2.41.
var (
	fittingGCC  = gcc.Host{Program: "/bin/gcc", Major: 13, Limit: 13}
	tooNewGCC   = gcc.Host{Program: "/bin/gcc", Major: 14, Limit: 13}
	besideOlder = gcc.Host{Program: "/bin/gcc", Major: 14, Limit: 13, OlderCXX: "/bin/g++-12"}
	namedTooNew = gcc.Host{Program: "/bin/gcc", Major: 14, Limit: 13, Named: true}
	noGCC       = gcc.Host{Limit: 13, Absent: true}
	tooNewGlibc = gcc.Host{Program: "/bin/gcc", Major: 14, Limit: 13, OlderCXX: "/bin/g++-12", Glibc: version.New(2, 41)}
)

// compiling is a project with nvcc 12.4 and a locked GCC that is not downloaded.
func compiling(compiler gcc.Host) observation {
	o := observed("nvcc 12.4.131")
	o.compiler, o.stack.Platform = compiler, artifact.X86_64
	o.stack.GCC = &lockfile.GCC{Version: version.MustParse("13.3.0")}
	o.lockedGCC.name, o.lockedGCC.release = "gcc", "gcc 13.3.0"
	return o
}

func TestWhichHostsNeedTheLockedGCC(t *testing.T) {
	for name, test := range map[string]struct {
		compiler gcc.Host
		want     bool
	}{
		"its own fits":                    {fittingGCC, false},
		"its own is too new":              {tooNewGCC, true},
		"it has an older one too":         {besideOlder, false},
		"the user has named one":          {namedTooNew, false},
		"it has none":                     {noGCC, true},
		"glibc spoils the older one also": {tooNewGlibc, true},
	} {
		o := compiling(test.compiler)
		if got := o.needsLockedGCC(); got != test.want {
			t.Errorf("%s: needs it is %v", name, got)
		}
		if o.stack.GCC.Forced = true; !o.needsLockedGCC() {
			t.Errorf("%s: it does without a GCC that the manifest names", name)
		}
		if o.stack.GCC = nil; o.needsLockedGCC() {
			t.Errorf("%s: it needs a GCC that is not locked", name)
		}
	}
}

func TestHostWithoutAUsableCompilerIsToldWhatToDo(t *testing.T) {
	withChannel := func(o *observation) { o.hasChannel = true }
	notLocked := func(o *observation) { o.stack.GCC = nil }
	for _, test := range []struct {
		compiler gcc.Host
		change   func(*observation)
		want     string
	}{
		{tooNewGCC, withChannel, "install g++-13, which gpuenv then gives to nvcc, or run `gpuenv sync`"},
		{tooNewGCC, func(*observation) {}, "name a conda channel in GPUENV_CONDA"},
		{tooNewGCC, notLocked, "or run `gpuenv lock`"},
		{namedTooNew, withChannel, "unset CUDAHOSTCXX and NVCC_CCBIN"},
		{tooNewGlibc, withChannel, "over sinpi and cospi; lock a newer nvcc, or run `gpuenv sync`"},
	} {
		o := compiling(test.compiler)
		test.change(&o)
		p := makePlan(o)
		if got := p.messages.recurring; len(got) != 1 || !strings.Contains(got[0], test.want) {
			t.Errorf("got %q, want one warning with %q", got, test.want)
		}
		if p.refusal != nil || len(p.compilerChanges) > 0 {
			t.Errorf("%s: refusal %v, changes %v", test.want, p.refusal, p.compilerChanges)
		}
	}
}

func TestMissingCompilerIsOnlyANoteAtASync(t *testing.T) {
	o := compiling(noGCC)
	if m := makePlan(o).messages; len(m.notes)+len(m.warnings)+len(m.recurring) > 0 {
		t.Errorf("run says %q", m)
	}
	o.options.Purpose = ToSync
	wantMessages(t, makePlan(o).messages.notes, "nvcc needs gcc and g++", "No NVIDIA driver")
	wantMessages(t, makePlan(o).messages.recurring)
}

func TestLockedGCCReplacesTheCallersOnlyIfTheManifestNamesIt(t *testing.T) {
	o := compiling(tooNewGCC)
	o.lockedGCC.folder, o.lockedGCC.callerSet = "/gcc", []string{"CC", "NVCC_CCBIN"}
	unsetsCCBin := func() bool {
		return slices.Contains(makePlan(o).compilerChanges, environ.Change{Name: "NVCC_CCBIN", Op: environ.Unset})
	}
	wantVariables(t, o, map[string]string{"CC": "", "CXX": "/gcc/wrappers/g++", "PATH": "/view/bin:/gcc/wrappers"})
	wantMessages(t, makePlan(o).messages.notes, "/bin/gcc is GCC 14")
	if unsetsCCBin() {
		t.Error("the caller's NVCC_CCBIN is unset")
	}

	o.stack.GCC.Forced = true
	wantVariables(t, o, map[string]string{"CC": "/gcc/wrappers/gcc", "CUDAHOSTCXX": "/gcc/wrappers/g++"})
	wantMessages(t, makePlan(o).messages.notes)
	if !unsetsCCBin() {
		t.Error("the caller's NVCC_CCBIN outranks the manifest")
	}
}

func TestLockedGCCsRuntimeIsOnTheRunPathThroughTheProjectsLink(t *testing.T) {
	o := compiling(noGCC)
	o.lockedGCC.folder = "/gcc"
	wantVariables(t, o, map[string]string{"LD_LIBRARY_PATH": "/view/lib", gcc.RuntimeVariable: ""})
	o.lockedGCC.runtime = []string{"libgomp.so.1"}
	wantVariables(t, o, map[string]string{
		"LD_LIBRARY_PATH":   "/view/lib:/gcc/runtime/libgomp",
		gcc.RuntimeVariable: "/no/project/.gpuenv/default+gcc/runtime/libgomp",
	})
	if a, _ := activated(o); !slices.Equal(a.Layers, []string{"/gcc/runtime/libgomp"}) {
		t.Errorf("the layers are %q", a.Layers)
	}
}
