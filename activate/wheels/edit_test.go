package wheels

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpuenv/activate/pyenv"
	"gpuenv/activate/view"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/version"
	"gpuenv/store"
	"gpuenv/testdata/standin"
)

// bench is a virtualenv with cuDNN 9.21, which has a part that older releases lack.
type bench struct {
	*testing.T
	root, venv string
}

func newBench(t *testing.T) bench {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	b := bench{t, root, filepath.Join(root, ".venv")}
	standin.Wheels(t, "cudnn=9.21.0.1@12")[0].Install(t, b.venv)
	return b
}

func (b bench) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// sync does what a sync does to the virtualenv, for a lock of that cuDNN and cuBLAS. The view's files are empty.
func (b bench) sync(release string) *Plan {
	stack := &lockfile.Stack{Env: "default"}
	folder := filepath.Join(b.root, "view-"+release)
	var sources []view.Source
	for name, v := range map[string]string{"cudnn": release, "cublas": "12.4.5.8"} {
		source := view.Source{Component: lockfile.Component{Name: name, Version: version.MustParse(v), CUDA: 12, Provider: lockfile.FromArchive}}
		for _, soname := range source.Sonames() {
			if !strings.Contains(soname, "tensor_ir") {
				source.Files = append(source.Files, store.File{Path: "lib/" + soname})
				standin.Tree{"lib/" + soname: standin.Text(v)}.Write(b, folder)
			}
		}
		stack.Components, sources = append(stack.Components, source.Component), append(sources, source)
	}
	python, err := pyenv.Open(b.venv, func(string) string { return "" })
	b.check(err)
	request := Request{Python: python, Stack: stack, Root: b.root, Anchors: filepath.Join(b.root, "anchors")}
	plan, err := Survey(request)
	b.check(err)
	b.check(plan.Tidy())
	plan, err = Survey(request)
	b.check(err)
	b.check(plan.Refusal())
	b.check(plan.Apply(folder, view.Lay(12, sources), func([]string) error { return nil }))
	return plan
}

func (b bench) restore() {
	_, err := Restore(b.venv, filepath.Join(b.root, "anchors"))
	b.check(err)
}

// state describes the virtualenv below folder.
func (b bench) state(folder string) string {
	var text strings.Builder
	b.check(fs.WalkDir(os.DirFS(b.venv), folder, func(name string, entry fs.DirEntry, err error) error {
		link, _ := os.Readlink(filepath.Join(b.venv, name))
		data, _ := os.ReadFile(filepath.Join(b.venv, name))
		fmt.Fprintln(&text, name, strings.TrimPrefix(link, b.root), len(data))
		return err
	}))
	return text.String()
}

// killedAt stops do before its nth step, and reports whether it had that many.
func killedAt(n int, do func()) (killed bool) {
	type kill struct{}
	beforeStep = func() {
		if n--; n < 0 {
			panic(kill{})
		}
	}
	defer func() {
		beforeStep = func() {}
		if cause := recover(); cause != nil && cause != (kill{}) {
			panic(cause)
		} else {
			killed = cause != nil
		}
	}()
	do()
	return false
}

func TestAKillAtAnyStepLosesNothing(t *testing.T) {
	reference := newBench(t)
	installed := reference.state(".")
	reference.sync("9.10.2.21")
	redirected := reference.state("lib")
	if !strings.Contains(redirected, "cudnn/lib/libcublasLt.so.12 /view-9.10.2.21/lib/libcublasLt.so.12") || strings.Contains(redirected, "tensor_ir") {
		t.Fatalf("a redirect must bring its needs, and take away the part that the locked release lacks:\n%s", redirected)
	}
	b := newBench(t)
	for name, change := range map[string]struct{ from, do func() }{
		"redirect":       {func() {}, func() { b.sync("9.10.2.21") }},
		"redirect again": {func() { b.sync("9.1.0.70") }, func() { b.sync("9.10.2.21") }},
		"restore":        {func() { b.sync("9.1.0.70") }, b.restore},
	} {
		for step, killed := 0, true; killed; step++ {
			change.from()
			killed = killedAt(step, change.do)
			if _, err := os.Stat(filepath.Join(standin.SitePackages(t, b.venv), "nvidia/cudnn/lib/libcudnn.so.9")); err != nil {
				t.Errorf("%s, killed at step %d: %v", name, step, err)
			}
			if step%2 == 0 {
				if b.sync("9.10.2.21"); b.state("lib") != redirected {
					t.Fatalf("%s, killed at step %d, then synced:\n%s", name, step, b.state("lib"))
				}
			}
			if b.restore(); b.state(".") != installed {
				t.Fatalf("%s, killed at step %d, then restored:\n%s", name, step, b.state("."))
			}
		}
	}
}

func TestRestoreLeavesWhatIsNoLongerOurs(t *testing.T) {
	b := newBench(t)
	b.sync("9.10.2.21")
	folder := filepath.Join(standin.SitePackages(t, b.venv), "nvidia/cudnn/lib")
	standin.Tree{"libcudnn_ops.so.9": standin.Text("mine"), "libcudnn_cnn.so.9": {Link: "/elsewhere"}}.Write(t, folder)
	b.restore()
	mine, _ := os.ReadFile(filepath.Join(folder, "libcudnn_ops.so.9"))
	link, _ := os.Readlink(filepath.Join(folder, "libcudnn_cnn.so.9"))
	if state := b.state("."); string(mine) != "mine" || link != "/elsewhere" || strings.Contains(state, "view-") || strings.Contains(state, ".gpuenv") {
		t.Errorf("after restore:\n%s", state)
	}
}

func TestLinksToADeletedViewAreMended(t *testing.T) {
	b := newBench(t)
	b.sync("9.10.2.21")
	if plan := b.sync("9.10.2.21"); len(plan.Mixes) != 0 || len(plan.Redirected) != 1 {
		t.Errorf("a second sync plans %+v", plan)
	}
	b.check(os.RemoveAll(filepath.Join(b.root, "view-9.10.2.21")))
	b.sync("9.1.0.70")
	if state := b.state("lib"); strings.Contains(state, "9.10.2") || !strings.Contains(state, "/view-9.1.0.70/lib/libcudnn.so.9 8\n") {
		t.Errorf("after a sync:\n%s", state)
	}
}
