package activate

import (
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/project"
	"gpuenv/resolver/problem"
)

func inspect(t *testing.T, s project.Settings) *Inspection {
	t.Helper()
	p := open(t, s)
	lock, err := p.Check()
	must(t, err)
	in, err := Inspect(p, lock, Options{})
	must(t, err)
	return in
}

func TestInspectForetellsPrepareAndMakesNothing(t *testing.T) {
	s := lockedProject(t, "")
	before := inspect(t, s)
	if before.Built || paths.Exists(before.View) || paths.Exists(s.Dir+"/.gpuenv") {
		t.Errorf("built is %v, or a view or a link was made", before.Built)
	}
	result, err := Prepare(t.Context(), open(t, s), Options{})
	must(t, err)
	if !reflect.DeepEqual(before.Activation, result.Activation) {
		t.Errorf("Inspect gave %+v, and Prepare %+v", before.Activation, result.Activation)
	}
	if target, _ := os.Readlink(s.Dir + "/.gpuenv/default"); target != result.View || !inspect(t, s).Built {
		t.Errorf("the link leads to %q, or the view %s does not count as built", target, result.View)
	}
}

func TestOneOffActivationLeavesTheProjectAlone(t *testing.T) {
	s := lockedProject(t, "")
	p, lock, err := project.Once(t.Context(), s, nil)
	must(t, err)
	_, err = PrepareOnce(t.Context(), p, lock, Options{})
	must(t, err)
	if _, hasStamp := Recall(s, Options{once: true}); hasStamp || paths.Exists(s.Dir+"/.gpuenv") {
		t.Errorf("has a stamp is %v, and the project has %q", hasStamp, paths.NamesIn(s.Dir))
	}
}

func TestPrepareDoesNotWriteThroughALinkedOwnFolder(t *testing.T) {
	s, elsewhere := lockedProject(t, ""), t.TempDir()
	must(t, os.Symlink(elsewhere, s.Dir+"/.gpuenv"))
	_, err := Prepare(t.Context(), open(t, s), Options{})
	if problem.StatusOf(err) != problem.StatusBadInput || len(paths.NamesIn(elsewhere)) > 0 {
		t.Errorf("got %v, and %q where the link leads", err, paths.NamesIn(elsewhere))
	}
}

func TestPathsThatASearchPathCannotHoldAreRefused(t *testing.T) {
	for folder, refused := range map[string]bool{"/a:b": true, "/a;b": true, "/$a": true, "/a\nb": true, "/a b,'é": false} {
		for what, p := range map[string]*project.Project{
			"the project": {Root: folder}, "GPUENV_HOME": {Settings: project.Settings{Home: folder}},
		} {
			if err := checkPlace(p); strings.Contains(fmt.Sprint(err), "the path of "+what) != refused {
				t.Errorf("%s at %q: got %v", what, folder, err)
			}
		}
	}
}
