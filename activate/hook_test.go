package activate

import (
	"maps"
	"strings"
	"testing"

	"gpuenv/activate/environ"
	"gpuenv/activate/report"
)

func TestHookActivatesAnAllowedProjectAndLeavesItAgain(t *testing.T) {
	s := lockedProject(t, "")
	must(t, open(t, s).Allow(""))
	outside := environ.Env{"PATH": "/bin"}
	inside, changed := AtPrompt(s, outside)
	if !changed || inside[projectVariable] != s.Dir || inside["PATH"] != inside[ViewVariable]+"/bin:/bin" {
		t.Fatalf("changed is %v, with %v", changed, inside)
	}
	if _, changed := AtPrompt(s, inside); changed {
		t.Error("the second prompt changes the variables")
	}
	s.Dir = s.Home
	if left, changed := AtPrompt(s, inside); !changed || !maps.Equal(left, outside) {
		t.Errorf("outside, changed is %v, with %v", changed, left)
	}
}

func TestHookSaysOnceWhyItDoesNotActivate(t *testing.T) {
	const isolated, cudart = "[activate]\nisolate = true\n", "[libraries]\ncudart = '12.4'\n"
	for _, test := range []struct {
		locked, now string // the manifest at the time of the lock, and of the prompt
		allowed     bool
		want        string
	}{
		{want: "it is not allowed"},
		{now: "[env.lab]\n", allowed: true, want: "gpuenv.lock is out of date"},
		{locked: isolated, now: isolated, allowed: true, want: "it asks for isolation"},
		{locked: cudart, now: cudart, allowed: true, want: "not downloaded yet"},
	} {
		s, said := lockedProject(t, test.locked), &strings.Builder{}
		writeFile(t, s.Dir+"/gpuenv.toml", test.now)
		if test.allowed {
			must(t, open(t, s).Allow(""))
		}
		s.Report = &report.Reporter{Out: said}
		env, _ := AtPrompt(s, environ.Env{})
		env, _ = AtPrompt(s, env)
		if strings.Count(said.String(), test.want) != 1 || env[ViewVariable] != "" {
			t.Errorf("%s: the view is %q, and two prompts said:\n%s", test.want, env[ViewVariable], said)
		}
	}
}

func TestHookLeavesAnotherCommandsActivationAlone(t *testing.T) {
	s := lockedProject(t, "")
	must(t, open(t, s).Allow(""))
	if env, changed := AtPrompt(s, environ.Env{}.With([]environ.Change{set(ViewVariable, "/other")})); changed {
		t.Errorf("it has changed to %v", env)
	}
}

func TestShellKeepsItsLibrariesWhenTheLockGoesStale(t *testing.T) {
	s, said := lockedProject(t, ""), &strings.Builder{}
	result, err := Prepare(t.Context(), open(t, s), Options{})
	must(t, err)
	s.Report = &report.Reporter{Out: said}
	env, _ := Follow(s, environ.Env{}.With(result.Changes))
	if said.Len() > 0 {
		t.Errorf("with a fresh lock it says %s", said)
	}
	writeFile(t, s.Dir+"/gpuenv.toml", "[env.lab]\n")
	env, _ = Follow(s, env)
	env, _ = Follow(s, env)
	if strings.Count(said.String(), "no longer suit the project") != 1 || env[ViewVariable] != result.View {
		t.Errorf("the view is %q, and two prompts said:\n%s", env[ViewVariable], said)
	}
}
