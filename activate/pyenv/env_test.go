package pyenv

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

func variables(root string, pairs ...string) func(string) string {
	return func(name string) string {
		if i := slices.Index(pairs, name); i >= 0 {
			return strings.ReplaceAll(pairs[i+1], "~", root)
		}
		return ""
	}
}

func TestFind(t *testing.T) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	t.Chdir(root)
	for _, venv := range []string{"project/.venv", "project/named", "active"} {
		standin.Venv(t, root+"/"+venv)
	}
	program := standin.File{Executable: true}
	standin.Tree{
		"conda/conda-meta/history": {}, "conda/lib/python3.10/site-packages/x": {}, "conda/lib/python3.1": {Link: "python3.10"},
		"usr/bin/python3.12": program, "usr/bin/python3": {Link: "python3.12"}, "usr/lib/python3/dist-packages/x": {}, "usr/lib/python3.12/os.py": {},
		"usr/local/lib/python3.12/dist-packages/x": {}, "usr/lib/python3.13/site-packages/x": {}, ".local/lib/python3.12/site-packages/x": {},
		"open/pyvenv.cfg":                       standin.Text("home = " + root + "/usr/bin\ninclude-system-site-packages = True\n"),
		"open/lib/python3.12/site-packages/x":   {},
		"open/lib64/python3.12/site-packages/x": {},
		"pyenv/shims/python":                    program, "pyenv/version": standin.Text("3.9\n"),
		"pyenv/versions/3.9.2/bin/python": program, "pyenv/versions/3.9.18/bin/python": program, "pyenv/versions/3.9.18/lib/python3.9/site-packages/x": {},
	}.Write(t, root)
	const system = "/usr/local/lib/python3.12/dist-packages /usr/lib/python3/dist-packages]"
	for _, test := range []struct {
		project, venv string
		variables     []string
		want          string
	}{
		{"/project", "named", []string{"VIRTUAL_ENV", "~/active"}, "virtualenv [/project/named/lib/python3.11/site-packages]"},
		{"/project", "absent", []string{"VIRTUAL_ENV", "~/active"}, "none"},
		{"/project", "", []string{"VIRTUAL_ENV", "~/active"}, "virtualenv [/project/.venv/lib/python3.11/site-packages]"},
		{"/bare", "", []string{"VIRTUAL_ENV", "~/active", "CONDA_PREFIX", "~/conda"}, "virtualenv [/active/lib/python3.11/site-packages]"},
		{"/bare", "", []string{"VIRTUAL_ENV", "~/gone", "CONDA_PREFIX", "~/conda"}, "conda environment [/conda/lib/python3.10/site-packages]"},
		{"/bare", "", []string{"PATH", "~/active/bin:~/usr/bin", "PYTHONPATH", "~/project:."}, "virtualenv [/project /active/lib/python3.11/site-packages]"},
		{"/bare", "", []string{"PATH", "~/usr/bin", "HOME", "~"}, "Python installation [/.local/lib/python3.12/site-packages " + system},
		{"/bare", "", []string{"VIRTUAL_ENV", "~/open", "HOME", "~", "PYTHONNOUSERSITE", "1"}, "virtualenv [/open/lib/python3.12/site-packages /open/lib64/python3.12/site-packages " + system},
		{"/bare", "", []string{"PATH", "~/pyenv/shims:~/usr/bin"}, "Python installation [/pyenv/versions/3.9.18/lib/python3.9/site-packages]"},
		{"/bare", "", []string{"PATH", "~/pyenv/shims:~/usr/bin", "PYENV_VERSION", "system"}, "Python installation [" + system},
		{"/bare", "", nil, "none"},
	} {
		got := "none"
		if env := Find(root+test.project, test.venv, variables(root, test.variables...)); env != nil {
			got = strings.ReplaceAll(fmt.Sprint(env.Kind, " ", env.Sites), root, "")
		}
		if got != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func open(t *testing.T, dir string) *Env {
	t.Helper()
	env, err := Open(dir, variables(""))
	if err != nil {
		t.Fatal(err)
	}
	return env
}

func TestDistributionsAndTheirRecords(t *testing.T) {
	venv := t.TempDir()
	standin.Tree{
		"Foo_Bar-1.0.dist-info/METADATA": standin.Text("Name: Foo.Bar\r\nVersion: 1.0+cu118\r\nLicense: a\r\n  Version: 2\r\nRequires-Dist: torch (==2.0)\r\n\r\nRequires-Dist: prose\r\n"),
		"Foo_Bar-1.0.dist-info/RECORD":   standin.Text("foo/a.so,,1\r\n\"foo/b,c.py\",,\n../../../bin/foo,,\n../../../../outside.so,,\n/etc/passwd,,\nmalformed\n.,,\nfoo/libx.so.txt,,\n"),
		"old-0.3-py3.11.egg-info":        standin.Text("Name: old\nVersion: 0.3\n"),
		"bare-2.dist-info/INSTALLER":     {},
		"~orch-2.dist-info/METADATA":     standin.Text("Name: torch\n"),
	}.Write(t, standin.SitePackages(t, venv))
	all, err := open(t, venv).Distributions()
	if fmt.Sprint(all) != "[foo-bar 1.0+cu118 bare 2 old 0.3]" || !slices.Equal(all[0].Requires, []string{"torch (==2.0)"}) || err != nil {
		t.Fatalf("%v %q, %v", all, all[0].Requires, err)
	}
	claims, _ := all[0].Record()
	binaries, _ := all[0].Binaries()
	var names []string
	for _, claim := range append(claims, binaries...) {
		names = append(names, filepath.Base(claim.Path))
	}
	if want := []string{"a.so", "b,c.py", "foo", "libx.so.txt", "a.so"}; !slices.Equal(names, want) {
		t.Errorf("got %q", names)
	}
}

func TestLibrariesAndTheirOwners(t *testing.T) {
	venv := t.TempDir()
	for _, wheel := range standin.Wheels(t, "nccl=2.27.3@12", "nccl=2.14.3@11", "cudart@13.0.2", "cudart@11.8.0") {
		wheel.Install(t, venv)
	}
	standin.Distribution{Name: "torch", Version: "2.0.0", Files: standin.Tree{
		"torch/lib/libcublas.so.11": {}, "torch/lib/libnvrtc-672ee683.so.11.2": {}, "torch/lib/libtorch_cuda.so": {}, "torch/lib/stubs/libcublas.so": {},
	}}.Install(t, venv)
	site := standin.SitePackages(t, venv)
	standin.Tree{"nvidia/cuda_runtime/lib/libcudart.so.11.0": standin.Text("replaced"), "nvidia/cudnn/lib/libcudnn.so.9": {Link: "gone"}}.Write(t, site)

	libraries, err := open(t, venv).Libraries()
	var got []string
	for _, library := range libraries {
		owner, _ := Owner(library.Claims)
		got = append(got, fmt.Sprintf("%s %s %s %d %s", strings.TrimPrefix(library.Path, site+"/"), library.Component.Name, library.Place, len(library.Claims), owner.By.Name))
	}
	want := []string{
		"nvidia/cu13/lib/libcudart.so.13 cudart wheel 1 nvidia-cuda-runtime",
		"nvidia/cuda_runtime/lib/libcudart.so.11.0 cudart wheel 1 ",
		"nvidia/cudnn/lib/libcudnn.so.9 cudnn wheel 0 ",
		"nvidia/nccl/lib/libnccl.so.2 nccl wheel 2 nvidia-nccl-cu11",
		"torch/lib/libcublas.so.11 cublas bundled 1 torch",
		"torch/lib/libnvrtc-672ee683.so.11.2 nvrtc private 1 torch",
	}
	if !slices.Equal(got, want) || err != nil {
		t.Errorf("%v:\n%s", err, strings.Join(got, "\n"))
	}
}
