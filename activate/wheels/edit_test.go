package wheels

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/pyenv"
	"gpuenv/activate/view"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/problem"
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
	if !strings.Contains(redirected, "/libcublasLt.so.12 8\n") || strings.Contains(redirected, "tensor_ir") {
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
	if state := b.state("."); string(mine) != "mine" || link != "/elsewhere" || strings.Contains(state, "_wheels") {
		t.Errorf("after restore:\n%s", state)
	}
	if aside, _ := filepath.Glob(filepath.Join(b.venv, asideFolder, "1/lib/*/*/nvidia/cudnn/lib/*")); len(aside) != 2 {
		t.Errorf("of the two originals that could not go back, %v were set aside", aside)
	}
}

func (b bench) library(name string) string {
	return filepath.Join(standin.SitePackages(b, b.venv), "nvidia/cudnn/lib", name)
}

func (b bench) wantRelease(release string) {
	b.Helper()
	if data, err := os.ReadFile(b.library("libcudnn.so.9")); string(data) != release {
		b.Errorf("the wheel's place holds %.20q (%v), want %s", data, err, release)
	}
}

func TestARedirectNeedsNeitherTheViewNorItsOwnPath(t *testing.T) {
	for name, link := range map[string]func(string, string) error{"linked": os.Link, "copied": func(string, string) error { return syscall.EXDEV }} {
		hardLink = link
		t.Cleanup(func() { hardLink = os.Link })
		b := newBench(t)
		installed := b.state(".")
		b.sync("9.10.2.21")
		plan := b.sync("9.10.2.21")
		if len(plan.Mixes) != 0 || len(plan.Redirected) != 1 {
			t.Errorf("%s: a second sync plans %+v", name, plan)
		}
		folder := filepath.Join(b.root, "view-9.10.2.21")
		if copied := plan.CopiedFolders(folder); len(copied) > 0 != (name == "copied") {
			t.Errorf("%s: the library path gets %v", name, copied)
		}
		b.check(os.RemoveAll(folder))
		b.check(os.Rename(b.venv, b.venv+"-moved"))
		b.venv += "-moved"
		b.wantRelease("9.10.2.21")
		b.sync("9.1.0.70")
		b.wantRelease("9.1.0.70")
		if held := paths.NamesIn(filepath.Join(b.venv, heldFolder)); len(held) != 2 {
			t.Errorf("%s: it holds %v, and needs one cuDNN and one cuBLAS", name, held)
		}
		if b.restore(); b.state(".") != installed {
			t.Errorf("%s: after restore:\n%s", name, b.state("."))
		}
	}
}

func TestNoAccidentLosesAnOriginal(t *testing.T) {
	info := func(b bench) string {
		return filepath.Join(standin.SitePackages(b, b.venv), "nvidia_cudnn_cu12-9.21.0.1.dist-info")
	}
	// whileAway syncs while each of the paths has a ~ for its first letter, as pip does it during an upgrade.
	whileAway := func(b bench, paths ...string) {
		for _, path := range paths {
			away := filepath.Join(filepath.Dir(path), "~"+filepath.Base(path)[1:])
			b.check(os.Rename(path, away))
			defer func() { b.check(os.Rename(away, path)) }()
		}
		b.sync("9.10.2.21")
	}
	for name, accident := range map[string]func(bench){
		"the journal is deleted":     func(b bench) { b.check(os.Remove(filepath.Join(b.venv, journalPath))) },
		"the journal lists nothing":  func(b bench) { standin.Tree{journalPath: standin.Text(`{"format": 1}`)}.Write(b, b.venv) },
		"the held files are deleted": func(b bench) { b.check(os.RemoveAll(filepath.Join(b.venv, heldFolder))) },
		"the .dist-info is away":     func(b bench) { whileAway(b, info(b)) },
		"pip rolls an upgrade back":  func(b bench) { whileAway(b, info(b), filepath.Dir(b.library("x"))) },
		"the wheel's folder is away": func(b bench) { whileAway(b, filepath.Dir(b.library("x"))) },
		"site-packages is away":      func(b bench) { whileAway(b, standin.SitePackages(b, b.venv)) },
		"a copy flattens the links": func(b bench) {
			for _, name := range paths.NamesIn(b.library("")) {
				data, err := os.ReadFile(b.library(name))
				b.check(errors.Join(err, os.Remove(b.library(name)), os.WriteFile(b.library(name), data, 0o644)))
			}
		},
	} {
		for step, killed := 0, true; killed; step += 3 {
			b := newBench(t)
			installed := b.state(".")
			b.sync("9.10.2.21")
			accident(b)
			if killed = killedAt(step, b.restore); step%2 == 0 {
				b.sync("9.10.2.21")
				b.wantRelease("9.10.2.21")
			}
			if b.restore(); b.state(".") != installed {
				t.Fatalf("%s, and restore is killed at step %d:\n%s", name, step, b.state("."))
			}
		}
	}
}

func TestNoLinkIsLeftInAnUpgradedWheelThatWasAway(t *testing.T) {
	b := newBench(t)
	b.sync("9.10.2.21")
	folder, site := b.library(""), standin.SitePackages(b, b.venv)
	for file := range standin.Wheels(t, "cudnn=9.21.0.1@12")[0].Files {
		os.Remove(filepath.Join(site, file)) // a part that the locked release lacks is not there
	}
	b.check(os.RemoveAll(filepath.Join(site, "nvidia_cudnn_cu12-9.21.0.1.dist-info")))
	standin.Wheels(t, "cudnn=9.10.2.21@12")[0].Install(t, b.venv)
	b.check(os.Rename(folder, b.root+"/away"))
	b.sync("9.10.2.21")
	b.check(os.Rename(b.root+"/away", folder))
	if b.restore(); strings.Contains(b.state("."), "libcublas") {
		t.Errorf("after restore:\n%s", b.state("."))
	}
}

func TestALinkStaysIfItsOriginalIsGone(t *testing.T) {
	b := newBench(t)
	b.sync("9.10.2.21")
	b.check(os.RemoveAll(filepath.Join(b.venv, ownFolder, "cudnn")))
	_, err := Restore(b.venv, "")
	if err == nil || !strings.Contains(problem.Explain(err), "--force-reinstall --no-deps nvidia-cudnn-cu12==9.21.0.1") {
		t.Errorf("restore gives %v", err)
	}
	b.wantRelease("9.10.2.21")
}
