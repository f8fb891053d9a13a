package activate

import (
	"fmt"
	"strings"
	"testing"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/startup"
)

// makeVirtualenv makes the files by which gpuenv knows a virtualenv. It has no interpreter.
func makeVirtualenv(t *testing.T, prefix, python string) {
	writeFile(t, prefix+"/pyvenv.cfg", "version = "+python+".0\n")
	writeFile(t, prefix+"/lib/python"+python+"/site-packages/README", "")
}

func TestWhatMayBeAttached(t *testing.T) {
	const outside = "[python]\nvenv = '../venv'\n"
	for name, test := range map[string]struct {
		manifest, venv, python string
		allowed                bool
		refusal                string
	}{
		"the project's own": {venv: ".venv", python: "3.8", refusal: "<nil>"},
		"no virtualenv":     {refusal: "no virtualenv to attach"},
		"too old a Python":  {venv: ".venv", python: "3.7", refusal: "needs 3.8 or later"},
		"isolation":         {manifest: "[activate]\nisolate = true\n", venv: ".venv", python: "3.12", refusal: "isolation"},
		"kept wheels":       {manifest: "[python]\nwheels = 'keep'\n", venv: ".venv", python: "3.12", refusal: "keep"},
		"outside":           {manifest: outside, venv: "../venv", python: "3.12", refusal: "outside the project"},
		"outside, allowed":  {manifest: outside, venv: "../venv", python: "3.12", allowed: true, refusal: "<nil>"},
	} {
		t.Run(name, func(t *testing.T) {
			s := lockedProject(t, test.manifest)
			if test.venv != "" {
				makeVirtualenv(t, s.Dir+"/"+test.venv, test.python)
			}
			p := open(t, s)
			if test.allowed {
				must(t, p.Allow(p.Python().Prefix))
			}
			if err := CheckAttach(p); !strings.Contains(fmt.Sprint(err), test.refusal) {
				t.Errorf("got %v, want %s", err, test.refusal)
			}
		})
	}
}

func TestVirtualenvServesOneProjectAtATime(t *testing.T) {
	venv := paths.Real(t.TempDir())
	makeVirtualenv(t, venv, "3.12")
	manifest := fmt.Sprintf("[python]\nvenv = %q\n", venv)
	first, second := open(t, lockedProject(t, manifest)), open(t, lockedProject(t, manifest))
	must(t, first.Allow(venv))
	must(t, second.Allow(venv))
	must(t, Attach(t.Context(), first))
	if err := CheckAttach(second); !strings.Contains(fmt.Sprint(err), "is attached to "+first.Root) {
		t.Errorf("got %v", err)
	}
	if detached, err := Detach(t.Context(), first); len(detached) != 1 || len(startup.Traces(venv)) > 0 {
		t.Errorf("detached %q (%v), and left %q", detached, err, startup.Traces(venv))
	}
	must(t, CheckAttach(second))
}
