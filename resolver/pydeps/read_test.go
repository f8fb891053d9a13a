package pydeps

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"

	"github.com/rogpeppe/go-internal/txtar"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// tree makes a project of txtar text. What stands before the first file is requirements.txt.
func tree(text string) fstest.MapFS {
	archive, fsys := txtar.Parse([]byte(text)), fstest.MapFS{}
	if strings.TrimSpace(string(archive.Comment)) != "" {
		fsys["requirements.txt"] = &fstest.MapFile{Data: archive.Comment}
	}
	for _, file := range archive.Files {
		fsys[file.Name] = &fstest.MapFile{Data: file.Data}
	}
	return fsys
}

// python reads "FILE... +EXTRA... @GROUP...".
func python(text string) (p manifest.Python) {
	for word := range strings.FieldsSeq(text) {
		switch word[0] {
		case '+':
			p.Extras = append(p.Extras, word[1:])
		case '@':
			p.Groups = append(p.Groups, word[1:])
		default:
			p.From = append(p.From, word)
		}
	}
	return p
}

// outcomeOf gives the builds with their places, the pins and the notes, or the error in full.
func outcomeOf(fsys fstest.MapFS, p manifest.Python, platform artifact.Platform) string {
	project, err := Read(fsys, p, platform)
	if err != nil {
		return fmt.Sprintf("status %d: %s", problem.StatusOf(err), problem.Explain(err))
	}
	found, _ := frameworks.Find(project.Packages, nil, platform)
	var parts []string
	for _, use := range found.Uses {
		parts = append(parts, fmt.Sprintf("%s at %s", use.Builds[0], use.At))
	}
	for _, pin := range found.Pins {
		parts = append(parts, fmt.Sprintf("%s %s%s direct=%v", pin.Component, pin.Version, strings.Trim(pin.Range.String(), "*"), pin.Direct))
	}
	return strings.Join(append(parts, project.Notes...), "; ")
}

// check wants the outcome to be want, or to start with it where that ends in "...".
func check(t *testing.T, files, from, want string) {
	t.Helper()
	got := outcomeOf(tree(files), python(from), artifact.X86_64)
	if start, open := strings.CutSuffix(want, "..."); got != want && !(open && strings.HasPrefix(got, start)) {
		t.Errorf("%s of %.300q\n got %s\nwant %s", from, files, got, want)
	}
}

const torchIndex = "https://download.pytorch.org/whl/"

func TestRequirements(t *testing.T) {
	const cu118 = "torch 2.5.1+cu118 at requirements.txt:"
	for files, want := range map[string]string{
		"# a\n\nTorch == 2.5.1+cu118  # b":                                                                                     cu118 + "3",
		"a\r\ntorch==2.5.1+cu118\r\n":                                                                                          cu118 + "2",
		"a\rtorch\u00a0==2.5.1+cu118\r":                                                                                        cu118 + "2",
		"torch==\\\n2.5.1+cu118 \\\n  --hash=sha256:0 \\\n  --hash sha256:1":                                                   cu118 + "1",
		"# not continued \\\ntorch==2.5.1+cu118":                                                                               cu118 + "2",
		"torch==2.5.1\n-i" + torchIndex + "cu118":                                                                              cu118 + "1",
		"--pre --extra-index '" + torchIndex + "cu118' # x\ntorch==2.5.1":                                                      cu118 + "2",
		"-f " + torchIndex + "cu118/torch_stable.html\ntorch==2.5.1":                                                           cu118 + "2",
		"--index-url=https://${TOKEN}@mirror.example/simple\ntorch==2.5.1+cu118":                                               cu118 + "2",
		torchIndex + "cu118/torch-2.5.1%2Bcu118-cp312-cp312-linux_x86_64.whl#sha=":                                             cu118 + "1",
		"torch @ https://h/torch-2.5.1+cu118-cp312-cp312-linux_x86_64.whl ; os_name == 'posix'":                                cu118 + "1",
		"./wheels/torch-2.5.1+cu118-cp312-cp312-manylinux_2_28_x86_64.whl":                                                     cu118 + "1",
		"https://h/torch-2.5.1+cu118-cp312-cp312-win_amd64.whl":                                                                "",
		"torch==2.5.1; sys_platform == 'darwin'\ntorch==2.5.1+cu118; sys_platform != 'darwin' --hash=x":                        cu118 + "2",
		"-e ./absent\n-e git+https://h/x.git@v1#egg=x\ngit+ssh://git@h/y.git\nx.tar.gz\n../outside":                            "",
		"git+https://h/vllm.git@main\ntorch==2.5.1+cpu":                                                                        "",
		"-r sub/a.txt\n-- sub/a.txt --\n-r ../b.txt\n-r..\\b.txt\n-- b.txt --\ntorch==2.5.1+cu118":                             "torch 2.5.1+cu118 at b.txt:1",
		"-c c.txt\ntorch\n-- c.txt --\ntorch==2.5.1+cu118\ntensorflow==2.15.0":                                                 "torch 2.5.1+cu118 at c.txt:1",
		"-e .[gpu]\n-- pyproject.toml --\n[project]\noptional-dependencies.gpu = ['torch==2.5.1+cu118']":                       "torch 2.5.1+cu118 at pyproject.toml:2",
		"torch==2.5.1 --index-url " + torchIndex + "cu118":                                                                     "torch 2.5.1+cu124 at requirements.txt:1; requirements.txt:1: pip ignores --index-url beside...",
		"torch==2.0.1; python_version < '3.9'\ntorch==2.5.1+cu118; python_version >= '3.9'":                                    cu118 + "2; requirements.txt: what is installed of torch depends on Python's version; took 3.12...",
		"torch==2.5.1+cu118; python_version < '3.11'\n-- .python-version --\n3.10.4":                                           cu118 + "1",
		"numba==0.60.0\n    # via\n    #   -c c.txt\n    #   x\nnvidia-cudnn-cu12==9.1.0.70  # via x\nx==1\n    # via -r r.in": "cudnn 9.1.0.70 direct=false",
		"numba==0.60.0\n    # via the-project\nnvidia-cudnn-cu12>=9":                                                           "numba 0.60.0 at requirements.txt:1; cudnn >=9 direct=true",
	} {
		check(t, files, "requirements.txt", want)
	}
}

func TestUTF16AsPowerShellWritesIt(t *testing.T) {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff# café\r\ntorch==2.5.1+cu118\r\n")) {
		data = append(data, byte(unit), byte(unit>>8))
	}
	if got := outcomeOf(fstest.MapFS{"r.txt": {Data: data}}, python("r.txt"), artifact.X86_64); got != "torch 2.5.1+cu118 at r.txt:2" {
		t.Error(got)
	}
}

func TestRefusals(t *testing.T) {
	chain, fan := "-r 0.txt\n", ""
	for i := range 300 {
		chain += fmt.Sprintf("-- %d.txt --\n-r %d.txt\n", i, i+1)
		fan = fmt.Sprintf("-r %d.txt\n%s-- %d.txt --\n", i, fan, i)
	}
	for _, c := range [][3]string{
		{"a\ntorch=2.5.1", "requirements.txt", "requirements.txt:2: cannot read this requirement"},
		{"torch torchvision", "requirements.txt", "requirements.txt:1: cannot read this requirement"},
		{"pip install torch", "requirements.txt", "requirements.txt:1: cannot read this requirement"},
		{"pytorch=2.1.0=py3", "requirements.txt", "requirements.txt:1: cannot read this requirement: it is in conda's form"},
		{"--index-uri x", "requirements.txt", "requirements.txt:1: --index-uri is not an option"},
		{"-r", "requirements.txt", "requirements.txt:1: --requirement needs a value"},
		{"-r absent.txt", "requirements.txt", "requirements.txt:1: includes absent.txt, which does not exist"},
		{"-r ../x.txt", "requirements.txt", "requirements.txt:1: includes ../x.txt, which is outside the project"},
		{"-r /etc/passwd", "requirements.txt", "requirements.txt:1: includes /etc/passwd, which is outside the project"},
		{"-r https://h/r.txt", "requirements.txt", "requirements.txt:1: includes a URL"},
		{"-r a.txt\n-- a.txt --\n\n-c requirements.txt", "requirements.txt", "a.txt:2: these files include each other: requirements.txt -> a.txt -> requirements.txt"},
		{chain, "requirements.txt", "31.txt:1: includes nest more than 32 deep"},
		{fan, "requirements.txt", "reading 45.txt would open more than 256"},
		{strings.Repeat("torch>=1\n", 300), "requirements.txt", "requirements.txt:257: torch is named or bounded more than 256 times"},
		{strings.Repeat("a\r", maxLines+1), "requirements.txt", "requirements.txt: the requirements files have more than 200000 lines"},
		{"a\n<<<<<<< HEAD\n", "requirements.txt", "requirements.txt:2: a merge conflict"},
		{"a", "absent.txt", "gpuenv.toml: from names absent.txt, which does not exist"},
		{"a", "../r.txt", "gpuenv.toml: from names ../r.txt, which is outside"},
		{"a", "Pipfile", "gpuenv cannot read Pipfile"},
		{"a", "requirements.txt +gpu", `gpuenv.toml: the extra "gpu" is not in requirements.txt`},
		{"-- d/a --\n", "d", "d is not a regular file"},
		{"-- p.toml --\n[project]\n\ndependencies = 'torch'", "p.toml", "p.toml:3: dependencies should be a list"},
		{"-- p.toml --\n[project]\ndependencies = [\n'a',\n'torch 2']", "p.toml", "p.toml:4: cannot read this requirement"},
		{"-- p.toml --\n[project]\ndependencies = []\ndependencies = ['torch']", "p.toml", "p.toml:3: not valid TOML: dependencies is defined twice"},
		{"-- p.toml --\n[project]\n[tool]\n[project]", "p.toml", "p.toml:3: not valid TOML: project is defined twice"},
		{"-- p.toml --\n[project]\ndependencies = ['a'\n\n[tool]", "p.toml", "p.toml:2: not valid TOML"},
		{"-- p.toml --\n[project]\na = 1\nname = x\nb = 2", "p.toml", "p.toml:3: not valid TOML"},
		{"-- p.toml --\n[tool.poetry.dependencies]\ntorch = 2.1", "p.toml", "p.toml:2: torch should be"},
		{"-- p.toml --\nx = " + strings.Repeat("[", 1e6), "p.toml", "p.toml:1: values nest more than 32 deep"},
		{"-- p.toml --\nx = 1", "p.toml", "p.toml has no [project]"},
		{"-- uv.lock --\nversion = 2", "uv.lock", "uv.lock is not a uv lockfile of version 1"},
		{"-- uv.lock --\nversion = 1\n[[package]]\nname = 'p'\nsource.virtual = '.'\ndependencies = [{name = 'torch'}]", "uv.lock", "uv.lock:5: the package torch is needed here but not locked"},
		{"-- poetry.lock --\n", "poetry.lock", "poetry.lock:1: this is not a poetry.lock"},
		{"-- e.yml --\na: &a x\ndependencies:\n- pip: [*a]", "e.yml", "e.yml:3: this is neither a package"},
		{"-- p.toml --\nproject.dependencies = [" + strings.Repeat("'a',", 2e4) + "]", "p.toml", "p.toml has more than 20000 values"},
		{"-- e.yml --\nname: x", "e.yml", "e.yml has no list of dependencies"},
		{"-- e.yml --\ndependencies:\n\t- a", "e.yml", "e.yml is not valid YAML: line 2"},
		{"-- e.yml --\ndependencies:\n- pytorch: 2.1", "e.yml", "e.yml:2: this is neither a package"},
		{"-- e.yml --\ndependencies:\n- pytorch=two", "e.yml", "e.yml:2: cannot read the version of pytorch"},
		{"-- e.yml --\ndependencies: " + strings.Repeat("[", 1e5), "e.yml", "e.yml is not valid YAML"},
		{"-- e.yml --\n" + strings.Repeat("# x\n", 3e5), "e.yml", "e.yml is larger than the limit"},
	} {
		check(t, c[0], c[1], "status 2: "+c[2]+"...")
		if got := outcomeOf(tree(c[0]), python(c[1]), artifact.X86_64); !strings.Contains(got, "\nhint: ") {
			t.Errorf("no hint in %s", got)
		}
	}
}

func TestFilesReadAndLookedFor(t *testing.T) {
	project, err := Read(tree("-r b.txt\n-e ./lib\n-- b.txt --\n"), python("./requirements.txt"), artifact.X86_64)
	if err != nil || !slices.Equal(project.Files, []string{"b.txt", "requirements.txt"}) || !slices.Equal(project.Absent, []string{".python-version", "lib/pyproject.toml", "lib/setup.cfg", "lib/setup.py"}) {
		t.Errorf("%+v, %v", project, err)
	}
}

const uvProject = `-- pyproject.toml --
[project]
name = "My.App"
dependencies = ["torch>=2.4,<2.6", "lib", "onnxruntime-gpu==1.18.0"]
[project.optional-dependencies]
CPU = ["torch"]
cu118 = ["torch"]
all = ["my-app[cu118]"]
[dependency-groups]
dev = [{include-group = "tf"}]
tf = ["tensorflow==2.15.0", {include-group = "dev"}]
[tool.uv]
conflicts = [[{extra = "cpu"}, {extra = "cu118"}]]
constraint-dependencies = ["torch==2.4.1", "jax==0.4.1"]
override-dependencies = ["onnxruntime-gpu; sys_platform == 'never'"]
workspace.members = ["libs/*"]
[tool.uv.sources]
lib = {workspace = true}
torch = [{index = "a", extra = "cpu"}, {index = "b", extra = "cu118", marker = "sys_platform == 'linux'"}]
[[tool.uv.index]]
name = "a"
url = "https://download.pytorch.org/whl/cpu"
explicit = true
[[tool.uv.index]]
name = "b"
url = "https://download.pytorch.org/whl/cu118"
explicit = true
-- libs/one/pyproject.toml --
[project]
name = "lib"
dynamic = ["dependencies"]
[tool.setuptools.dynamic]
dependencies = {file = ["r.txt"]}
-- libs/one/r.txt --
ctranslate2==4.4.0
`

func TestPyproject(t *testing.T) {
	const lib = "ctranslate2 4.4.0 at libs/one/r.txt:1"
	for from, want := range map[string]string{
		"":            lib + "; torch 2.4.1+cu121 at pyproject.toml:13",
		"+cpu":        lib,
		"+all":        lib + "; torch 2.4.1+cu118 at pyproject.toml:13",
		"+cpu @dev":   lib + "; tensorflow 2.15.0 at pyproject.toml:10",
		"+cpu +cu118": "status 2: pyproject.toml:12: cpu and cu118 cannot be installed together...",
		"+cu188":      "status 2: gpuenv.toml: the extra \"cu188\" is not in pyproject.toml\n\nhint: did you mean \"cu118\"?...",
	} {
		check(t, uvProject, "pyproject.toml "+from, want)
	}
	const torch = "-- pyproject.toml --\n[project]\ndependencies = ['torch==2.5.1']\n"
	for _, index := range []string{
		"[[tool.uv.index]]\nurl = 'URL'", "[tool.uv]\nextra-index-url = ['URL']", "[tool.uv.pip]\ntorch-backend = 'cu118'", "[[tool.pdm.source]]\nurl = 'URL'",
		"[tool.uv.sources]\ntorch.url = 'URL/torch-2.5.1%2Bcu118-cp312-cp312-linux_x86_64.whl'",
		"[tool.poetry.dependencies]\ntorch = {source = 's'}\n[[tool.poetry.source]]\nname = 's'\nurl = 'URL'\npriority = 'explicit'",
	} {
		check(t, torch+strings.ReplaceAll(index, "URL", torchIndex+"cu118"), "pyproject.toml", "torch 2.5.1+cu118 at pyproject.toml:2")
	}
}

const poetryProject = `-- pyproject.toml --
[tool.poetry.dependencies]
python = "~3.9"
Torch = [
  {version = "2.5.1", platform = "darwin"},
  {version = "^2.0", python = ">=3.10"},
  {version = "~2.2.0", source = "pt", markers = "sys_platform == 'linux'", python = "<3.10"},
]
jax = {version = "0.4.30", extras = ["cuda12"], optional = true}
[tool.poetry.extras]
jax = ["jax"]
[tool.poetry.group.tf.dependencies]
tensorflow = "2.12.1"
[[tool.poetry.source]]
name = "pt"
url = "https://download.pytorch.org/whl/cu118"
priority = "explicit"
`

const poetryLockfile = `-- poetry.lock --
[[package]]
name = "jax"
version = "0.4.30"
optional = true
[package.dependencies]
jax-cuda12-plugin = {version = "0.4.30", extras = ["with-cuda"], optional = true, markers = "extra == \"cuda12\""}
[package.extras]
cuda12 = ["jax-cuda12-plugin[with-cuda] (==0.4.30)"]
[[package]]
name = "jax-cuda12-plugin"
version = "0.4.30"
optional = true
[[package]]
name = "tensorflow"
version = "2.12.1"
[[package]]
name = "torch"
version = "2.2.1+cu118"
[package.dependencies]
nvidia-nccl-cu11 = {version = "2.19.3", markers = "platform_machine == \"x86_64\""}
nvidia-nvtx-cu11 = {version = "*", markers = "platform_system == \"Windows\""}
[package.source]
type = "legacy"
url = "https://download.pytorch.org/whl/cu118"
[[package]]
name = "torch"
version = "2.5.1"
[[package]]
name = "nvidia-nccl-cu11"
version = "2.19.3"
[[package]]
name = "nvidia-nvtx-cu11"
version = "11.8.86"
[extras]
jax = ["jax"]
[metadata]
lock-version = "2.0"
python-versions = "~3.9"
`

func TestPoetry(t *testing.T) {
	check(t, poetryProject, "pyproject.toml", "torch 2.2.2+cu118 at pyproject.toml:6")
	check(t, poetryProject, "pyproject.toml +jax @tf", "jax 0.4.30+cuda12 at pyproject.toml:8; tensorflow 2.12.1 at pyproject.toml:12; torch 2.2.2+cu118 at pyproject.toml:6")
	const torch = "torch 2.2.1+cu118 at poetry.lock:17; nccl 2.19.3 direct=false"
	const others = "jax 0.4.30+cuda12 at poetry.lock:2; tensorflow 2.12.1 at poetry.lock:14; "
	check(t, poetryProject+poetryLockfile, "poetry.lock", torch)
	check(t, poetryProject+poetryLockfile, "poetry.lock +jax @tf", others+torch)
	check(t, poetryLockfile, "poetry.lock +jax", others+torch+"; poetry.lock holds torch as 2.2.1+cu118, 2.5.1; took 2.2.1+cu118...")
}

const uvLockfile = `-- uv.lock --
version = 1
requires-python = ">=3.10"
conflicts = [[{package = "app", extra = "cpu"}, {package = "app", extra = "gpu"}]]
[[package]]
name = "app"
source = {editable = "."}
dependencies = [{name = "librosa"}, {name = "timm"}]
[package.optional-dependencies]
cpu = []
gpu = [{name = "jax", extra = ["cuda12"]}]
[package.dev-dependencies]
lab = [{name = "numba"}]
[[package]]
name = "timm"
version = "1"
dependencies = [
  {name = "torch", version = "2.5.1+cpu", source = {registry = "https://download.pytorch.org/whl/cpu"}, marker = "extra == 'extra-3-app-cpu'"},
  {name = "torch", version = "2.5.1", source = {registry = "https://index.example"}, marker = "extra != 'extra-3-app-cpu'"},
]
[[package]]
name = "torch"
version = "2.5.1+cpu"
source = {registry = "https://download.pytorch.org/whl/cpu"}
[[package]]
name = "torch"
version = "2.5.1"
source = {registry = "https://index.example"}
dependencies = [{name = "nvidia-cudnn-cu12", marker = "platform_machine == 'x86_64'"}, {name = "timm"}]
[[package]]
name = "nvidia-cudnn-cu12"
version = "9.5.1.17"
[[package]]
name = "jax"
version = "0.5.3"
[package.optional-dependencies]
cuda12 = []
[[package]]
name = "librosa"
version = "1"
dependencies = [{name = "numba"}]
[[package]]
name = "numba"
version = "0.60.0"
`

func TestUVLock(t *testing.T) {
	const torch = "torch 2.5.1+cu124 at uv.lock:25"
	for from, want := range map[string]string{
		"":          torch + "; cudnn 9.5.1.17 direct=false",
		"+cpu":      "",
		"+gpu":      "jax 0.5.3+cuda12 at uv.lock:33; " + torch + "...",
		"+cpu +gpu": "status 2: uv.lock:3: cpu and gpu cannot be installed together...",
		"@docs":     "status 2: gpuenv.toml: the group \"docs\" is not in uv.lock\n\nhint: set groups under [python] to some of: lab\n",
	} {
		check(t, uvLockfile, "uv.lock "+from, want)
	}
	if got := outcomeOf(tree(uvLockfile), python("uv.lock"), artifact.SBSA); got != torch {
		t.Errorf("on Arm: %s", got)
	}
}

func TestUVWorkspace(t *testing.T) {
	const lock = `-- uv.lock --
version = 1
manifest.members = ["root", "train"]
[[package]]
name = "train"
source.editable = "train"
dependencies = [{name = "torch"}]
[[package]]
name = "torch"
version = "2.5.1"
[[package]]
name = "click"
[[package]]
name = "root"
source.virtual = "."
`
	check(t, lock, "uv.lock", "torch 2.5.1+cu124 at uv.lock:8")
	check(t, lock+"dependencies = [{name = 'click'}]", "uv.lock", "uv.lock:6: the workspace member train needs torch, and the root project does not...")
}

const pylock = `-- pylock.toml --
lock-version = "1.0"
extras = ["gpu"]
[[packages]]
name = "torch"
version = "2.5.1+cpu"
marker = "'gpu' not in extras"
[[packages]]
name = "torch"
version = "2.5.1"
marker = "'gpu' in extras and sys_platform == 'linux'"
index = "https://download.pytorch.org/whl/cu118"
`

func TestPylock(t *testing.T) {
	check(t, pylock, "pylock.toml", "")
	check(t, pylock, "pylock.toml +gpu", "torch 2.5.1+cu118 at pylock.toml:8")
}

func TestAFaultyLineIsShownSafely(t *testing.T) {
	got := outcomeOf(tree("--indexes https://me:secret@h/simple \x1b[2J"), python("requirements.txt"), artifact.X86_64)
	if strings.Contains(got, "secret") || !strings.Contains(got, "https://***@h/simple <U+001B>[2J") {
		t.Error(got)
	}
}

func TestConda(t *testing.T) {
	for entries, want := range map[string]string{
		"- pytorch::pytorch=2.4\n- pytorch::pytorch-cuda=11.8":                                  "torch 2.4.1+cu118 at e.yml:2",
		"- cudatoolkit=11.3.1=h2_2\n- pytorch=1.12.1=py3.9_cuda11.6_cudnn8.3.2_0":               "torch 1.12.1+cu116 at e.yml:3",
		"- openssl=1.1.1k\n- pytorch-gpu 2.3.1 cuda118*\n- cuda-version=11.8\n- cudnn=8.9.7.29": "torch 2.3.1+cu118 at e.yml:3; cudnn >=8.9,<9 direct=false",
		"- pytorch >=2.1, <2.3":                                     "torch 2.2.2+cu121 at e.yml:2",
		"- pytorch[version='>=2.1,<2.3', build=*cuda118*]":          "torch 2.2.2+cu118 at e.yml:2",
		"- pytorch==2.1.0\n- cpuonly":                               "",
		"- pytorch=*=cpu*":                                          "",
		"- pytorch  # [osx]\n- sel(win): pytorch\n- opencv\n- pip:": "",
		"- jax=0.4.30\n- jaxlib=*=*cuda*":                           "jax 0.4.30+cuda12 at e.yml:2",
		"- python=3.10\n- pip:\n  - --extra-index-url " + torchIndex + "cu118\n  - torch==2.5.1; python_version < '3.11'": "torch 2.5.1+cu118 at e.yml:5",
		"- pip:\n  - -r file:r.txt\n-- r.txt --\ntorch==2.5.1":                                                            "torch 2.5.1+cu124 at r.txt:1",
	} {
		check(t, "-- e.yml --\ndependencies:\n"+entries, "e.yml", want)
	}
}

func TestDiscover(t *testing.T) {
	const extras = "-- pyproject.toml --\n[project.optional-dependencies]\n"
	for _, c := range [][3]string{
		{"-- README.md --\n", "", ""},
		{"-- Pipfile --\n", "", "gpuenv cannot read Pipfile"},
		{"requests", "requirements.txt", ""},
		{uvLockfile + uvProject, "uv.lock +gpu", `chose the extra "gpu"`},
		{uvProject, "pyproject.toml +cu118", `over the extra "cpu"`},
		{"torch\n-- pyproject.toml --\n[tool.ruff]", "requirements.txt", ""},
		{"a\n-- requirements_linux.txt --\n-r requirements.txt\ntorch\n-- requirements_windows.txt --\ntorch\ntensorflow", "requirements_linux.txt", ""},
		{"torch\n-- requirements-dev.txt --\n-r requirements.txt\ntensorflow==2.15.0", "requirements.txt", "over requirements-dev.txt (tensorflow 2.15.0, torch)"},
		{"torch\n-- requirements-gpu.txt --\nonnxruntime-gpu", "requirements-gpu.txt requirements.txt", ""},
		{"torch==2.5.1+cpu\n-- requirements-docs.txt --\ntorch", "requirements.txt", "over requirements-docs.txt"},
		{"-- requirements/cpu.txt --\ntorch\n-- requirements/cuda.txt --\ntorch\n-- requirements/cuda.in --\ntorch\n-- requirements/test.txt --\n!", "requirements/cuda.txt", "passed over requirements/test.txt"},
		{"-- environment.yml --\ndependencies: [pytorch]\n-- .env.yml --\n", "environment.yml", ""},
		{extras + "cu118 = ['torch']\ncu126 = ['torch==2.7.1']\ncu130 = ['torch']", "pyproject.toml +cu126", `over the extra "cu130", the extra "cu118"`},
		{extras + "dev = ['torch']\nrocm = ['torch']\ntrain = ['torch']", "pyproject.toml +train", `chose the extra "train"`},
		{"-- pyproject.toml --\n[dependency-groups]\ncuda = ['jax[cuda12]']", "pyproject.toml @cuda", `chose the group "cuda"`},
	} {
		got, notes, err := Discover(tree(c[0]))
		if text := strings.Join(notes, "\n"); err != nil || fmt.Sprint(got) != fmt.Sprint(python(c[1])) || !strings.Contains(text, c[2]) || c[2] == "" && text != "" {
			t.Errorf("%.200q\ngave %v, %q, %v", c[0], got, notes, err)
		}
	}
	if _, _, err := Discover(tree("torch=2")); err == nil {
		t.Error("a broken requirements.txt was passed over")
	}
}

func fuzzFile(f *testing.F, name string, seeds ...string) {
	for _, seed := range seeds {
		f.Add(tree(seed)[name].Data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		fsys := fstest.MapFS{name: {Data: data}}
		p, _, err := Discover(fsys)
		if err != nil && problem.StatusOf(err) != problem.StatusBadInput {
			t.Fatalf("not a problem of input: %v", err)
		}
		if _, again := Read(fsys, p, artifact.X86_64); again != nil {
			t.Fatalf("cannot read what was discovered: %v", again)
		}
	})
}

func FuzzRequirements(f *testing.F) {
	fuzzFile(f, "requirements.txt", "-i 'u' --pre\ntorch[a]==2.1+cu118 ; os_name=='posix' \\\n --hash=x\n  # via y\n-e .[b]\nhttps://h/jaxlib-1+cuda12-a-b-any.whl#egg=c")
}

func FuzzPyproject(f *testing.F) { fuzzFile(f, "pyproject.toml", uvProject, poetryProject) }

func FuzzUVLock(f *testing.F) { fuzzFile(f, "uv.lock", uvLockfile) }

func FuzzPoetryLock(f *testing.F) { fuzzFile(f, "poetry.lock", poetryLockfile) }

func FuzzPylock(f *testing.F) { fuzzFile(f, "pylock.toml", pylock) }

func FuzzConda(f *testing.F) {
	fuzzFile(f, "environment.yml", "-- environment.yml --\ndependencies:\n- c::pytorch=2.1=*cuda11.8*\n- cudnn[version='8']\n- cuda>=12\n- pip:\n  - jax[cuda]")
}
