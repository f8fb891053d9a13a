package project_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/project"
	"gpuenv/activate/report"
	"gpuenv/resolver"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// files maps paths in a folder to their texts.
type files map[string]string

// sandbox is a folder on a machine with no driver, Python or network. Locks come from the built-in catalog.
type sandbox struct {
	*testing.T
	root     string
	settings project.Settings
	said     *strings.Builder
}

func newSandbox(t *testing.T, content files) *sandbox {
	t.Helper()
	top := paths.Real(t.TempDir())
	for _, name := range []string{"HOME", "PATH", "GPUENV_SYSROOT"} {
		t.Setenv(name, top)
	}
	for _, name := range []string{"VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"} {
		t.Setenv(name, "")
	}
	b := &sandbox{T: t, root: top + "/project", said: &strings.Builder{}}
	b.settings = project.Settings{
		Dir: b.root, Env: manifest.DefaultEnv, Home: top + "/store", Offline: true, Report: &report.Reporter{Out: b.said},
	}
	b.must(os.Mkdir(b.root, 0o777))
	b.write(content)
	return b
}

func (b *sandbox) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(problem.Explain(err))
	}
}

func (b *sandbox) write(content files) {
	b.Helper()
	for name, text := range content {
		path := filepath.Join(b.root, name)
		b.must(os.MkdirAll(filepath.Dir(path), 0o777))
		b.must(os.WriteFile(path, []byte(text), 0o666))
	}
}

// read gives the files at the top of the folder.
func (b *sandbox) read() files {
	content := files{}
	for _, name := range paths.NamesIn(b.root) {
		if text, err := os.ReadFile(filepath.Join(b.root, name)); err == nil {
			content[name] = string(text)
		}
	}
	return content
}

func (b *sandbox) open() *project.Project {
	b.Helper()
	p, err := project.Open(b.settings)
	b.must(err)
	return p
}

func (b *sandbox) lock() *sandbox {
	b.Helper()
	_, err := b.open().Lock(b.Context(), resolver.Upgrade{})
	b.must(err)
	return b
}

func (b *sandbox) wantFiles(want files) {
	b.Helper()
	if got := b.read(); !maps.Equal(got, want) {
		b.Errorf("the files are\n%q\nwant\n%q", got, want)
	}
}

// wantError takes a part of the error's verdict, details or hints.
func (b *sandbox) wantError(err error, status problem.Status, part string) {
	b.Helper()
	if err == nil {
		b.Fatalf("no error, want one with %q", part)
	}
	if got := problem.StatusOf(err); got != status || !strings.Contains(problem.Explain(err), part) {
		b.Errorf("got status %d and %s\nwant status %d and %q", got, problem.Explain(err), status, part)
	}
}

func TestFindTakesTheNearestManifestUpwards(t *testing.T) {
	b := newSandbox(t, files{"gpuenv.toml": "", "inner/gpuenv.toml": "not TOML", "inner/src/a.py": "", "src/a.py": ""})
	for dir, want := range map[string]string{"": "", "/src": "", "/inner": "/inner", "/inner/src": "/inner"} {
		if got, err := project.Find(project.Settings{Dir: b.root + dir}); got != b.root+want {
			t.Errorf("from %q it finds %q, %v", dir, got, err)
		}
	}
	if _, err := project.Find(project.Settings{Dir: filepath.Dir(b.root)}); !errors.Is(err, project.ErrNone) {
		t.Errorf("above the project it gives %v", err)
	}
}

func TestOpenBlamesTheInput(t *testing.T) {
	for name, test := range map[string]struct{ manifest, env, want string }{
		"broken TOML":            {"\ncudart = = 1\n", "default", "gpuenv.toml:2"},
		"an unknown environment": {"[env.lab]\n", "lap", "lab"},
		"a path as a name":       {"", "../lab", "-e: "},
	} {
		t.Run(name, func(t *testing.T) {
			b := newSandbox(t, files{"gpuenv.toml": test.manifest})
			b.settings.Env = test.env
			_, err := project.Open(b.settings)
			b.wantError(err, problem.StatusBadInput, test.want)
		})
	}
}

func TestDanglingManifestIsNotPassedOverForAnOuterOne(t *testing.T) {
	b := newSandbox(t, files{"gpuenv.toml": "", "inner/a.py": ""})
	b.settings.Dir += "/inner"
	b.must(os.Symlink("gone", b.settings.Dir+"/gpuenv.toml"))
	_, err := project.Open(b.settings)
	b.wantError(err, problem.StatusBadInput, "is a link to nothing")
}

func TestWhereANewProjectStarts(t *testing.T) {
	for name, test := range map[string]struct {
		marks []string
		want  string // from a/b
	}{
		"outside a repository":      {[]string{"requirements.txt"}, "/a/b"},
		"at the repository's root":  {[]string{".git/HEAD"}, ""},
		"at a worktree's root":      {[]string{".git"}, ""},
		"at a dependency file":      {[]string{".git/HEAD", "requirements.txt", "a/requirements.txt"}, "/a"},
		"at a virtualenv":           {[]string{".git/HEAD", "a/env/pyvenv.cfg"}, "/a"},
		"within a submodule":        {[]string{".git/HEAD", "requirements.txt", "a/.git"}, "/a"},
		"never at the user's home":  {[]string{"../.git/HEAD"}, "/a/b"},
		"in the folder, if it fits": {[]string{".git/HEAD", "a/b/requirements.txt"}, "/a/b"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newSandbox(t, files{"a/b/train.py": ""})
			for _, mark := range test.marks {
				b.write(files{mark: "torch\n"})
			}
			b.settings.Dir += "/a/b"
			if got := project.ForNewProject(b.settings).Dir; got != b.root+test.want {
				t.Errorf("it starts in %s", got)
			}
		})
	}
}

func TestInitReadsTheDependencyFilesAndNeverOverwrites(t *testing.T) {
	b := newSandbox(t, files{"requirements.txt": "torch==2.4.0\n", "venv/pyvenv.cfg": "version = 3.12.0\n"})
	_, err := project.Init(t.Context(), b.settings)
	b.must(err)
	if python := b.open().Env.Python; !slices.Equal(python.From, []string{"requirements.txt"}) || python.Venv != "venv" {
		t.Errorf("[python] is %+v", python)
	}
	before := b.read()
	_, err = project.Init(t.Context(), b.settings)
	b.wantError(err, problem.StatusBadInput, "exists already")
	b.wantFiles(before)
}

func TestWhereTheStoreIs(t *testing.T) {
	for _, test := range []struct{ own, xdg, home, want string }{
		{"/own/", "/xdg", "/home", "/own"},
		{"", "/xdg", "/home", "/xdg/gpuenv"},
		{"", "relative", "/home", "/home/.local/share/gpuenv"},
		{"", "", "", ""},
	} {
		t.Setenv("GPUENV_HOME", test.own)
		t.Setenv("XDG_DATA_HOME", test.xdg)
		t.Setenv("HOME", test.home)
		if s, err := project.ReadSettings(); s.Home != test.want || (err != nil) != (test.want == "") {
			t.Errorf("%+v: got %q, %v", test, s.Home, err)
		}
	}
}

func TestPermissionLapsesWithWhatItWasGivenFor(t *testing.T) {
	for now, holds := range map[string]bool{
		"[libraries]\ncudart = '12'\n":  true,
		"[source]\nindex = './other'\n": false,
		"[source]\npypi = './other'\n":  false,
		"[python]\nvenv = '../other'\n": false,
	} {
		b := newSandbox(t, files{"gpuenv.toml": ""})
		b.must(b.open().Allow(b.root + "/../venv"))
		b.write(files{"gpuenv.toml": now})
		if p := b.open(); p.Allowed("") != holds || p.Allowed(b.root+"/../venv") != holds {
			t.Errorf("with %q, the permission should hold: %v", now, holds)
		}
	}
}
