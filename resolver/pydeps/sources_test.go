package pydeps

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// spell writes packages as "name[extra]==1:LINE", with the file where that is not the first of from.
func spell(packages []frameworks.Package, file string) string {
	var all []string
	for _, p := range packages {
		extras := ""
		if len(p.Extras) > 0 {
			extras = fmt.Sprint(p.Extras)
		}
		all = append(all, p.Name+extras+p.Specifier.String()+strings.TrimPrefix("@"+p.At.String(), "@"+file))
	}
	return strings.Join(all, " ")
}

// checkPackages wants all that the first file of from gives. The text before any other file is that file's.
func checkPackages(t *testing.T, files, from, want string) {
	t.Helper()
	p := python(from)
	project, err := Read(tree("-- "+p.From[0]+" --\n"+files), p, artifact.X86_64)
	if got := spell(project.Packages, p.From[0]); err != nil || got != want {
		t.Errorf("%s of %.400q\n got %s, %v\nwant %s", from, files, got, err, want)
	}
}

const indexedSetup = `import re
_deps = [
    "torch==2.5.1",  # a comment
    "jax[cuda12]>=0.5",
    "tqdm",
]
deps = {b: a for a, b in (re.findall(r"^(([^!=<>~ \[]+).*)$", x)[0] for x in _deps)}
def deps_list(*names):
    return [deps[name] for name in names]
extras = {}
extras["torch"] = deps_list("torch")
extras["all"] = extras["torch"] + deps_list("jax")
extras.update({"self": ["my_app[torch]"], ':sys_platform == "win32"': ["pywin32"]})
setuptools.setup(name="My.App", extras_require=extras, install_requires=[deps["tqdm"]])
`

func TestSetupPy(t *testing.T) {
	const file = "\n-- requirements/base.txt --\n# x\ntorch\n"
	const included = "torch@requirements/base.txt:2"
	for source, want := range map[string]string{
		"setup(install_requires=['a>=1',\n \"b; os_name == 'nt'\", 'c' '==2'])":                                                    "a>=1:1 c==2:2",
		"A = ['a']\nB: list[str] = (*A, 'b')\nB += ['c']\nB.append('d')\nsetup(install_requires=B + unknown())":                    "a:1 b:2 c:3 d:4",
		"V = '2.1'\nsetup(install_requires=[f'a=={V}', 'b==%s' % V, 'c=={}'.format(V), 'd==' + V])":                                "a==2.1:2 b==2.1:2 c==2.1:2 d==2.1:2",
		"setup(install_requires=[f'a=={get()}', f'b-{get()}', lambda x, y: 1, 'c'])":                                               "a:1 c:1",
		"options = dict(install_requires='''\na\nb''')\nif __name__ == '__main__':\n    setup(**options)":                          "a:1 b:1",
		"print 'python 2'\ndef main():\n\tsetup(install_requires=['a'])":                                                           "a:3",
		"r = ['a']\nif sys.platform == 'darwin': r = ['b']\nelif os.getenv('X', '0') == '1': r = ['c']\nsetup(install_requires=r)": "a:1",
		"if is_hip():\n  r = ['a']\nelif is_cuda():\n  r = ['b']\nelse:\n  r = ['c']\nsetup(install_requires=r)":                   "b:4",
		"\"\"\"setup(install_requires=['a'])\"\"\"\n# setup(install_requires=['b'])":                                               "",
		"import os, torch\ntry:\n  import jax\nexcept: pass\nsetup(setup_requires=['ninja'])":                                      "torch:1",

		"setup(install_requires=['a=={v}'.format(v='1'), 'b=={1}.{0}'.format('1', '2'), 'c=={v!s}'.format(v=f())])": "a==1:1 b==2.1:1 c:1",
		"setup(install_requires=['a'] if sys.platform.startswith(('win', 'linux')) else ['b'])":                     "a:1",
		"setup(install_requires=['a'] if platform.machine() == 'x86_64' else ['b'])":                                "a:1",
		"setup(install_requires=['a'] if platform.machine() == 'aarch64' else ['b'])":                               "b:1",

		"setup(install_requires=open('requirements/base.txt').read().splitlines())" + file:                                                included,
		"setup(install_requires=(Path(__file__).parent / 'requirements' / 'base.txt').read_text().split())" + file:                        included,
		"from helpers import read\nsetup(install_requires=read(path='base.txt'))" + file:                                                  included,
		"with open(f'{here}/requirements/base.txt') as f:\n  r = [l.strip() for l in f if l[0] != '#']\nsetup(install_requires=r)" + file: included,
		"def read(name='base'):\n  r = []\n  for l in open(os.path.join(here, 'requirements', name + '.txt')):\n" +
			"    if l.startswith('#'):\n      continue\n    r.append(l)\n  return r\nsetup(install_requires=read())" + file: included,
		"setup(install_requires=read('/etc/passwd.txt') + read('../x.txt') + ['a'])": "a:1",
	} {
		checkPackages(t, source, "setup.py", want)
	}
	checkPackages(t, indexedSetup, "setup.py", "tqdm:5")
	checkPackages(t, indexedSetup, "setup.py +all", "tqdm:5 torch==2.5.1:3 jax[cuda12]>=0.5:4")
	checkPackages(t, indexedSetup, "setup.py +self", "tqdm:5 torch==2.5.1:3")
	checkPackages(t, "-e .[torch]\n-- setup.py --\n"+indexedSetup, "requirements.txt", "tqdm@setup.py:5 torch==2.5.1@setup.py:3")
	checkPackages(t, "-e .\na\n-- setup.py --\nsetup(install_requires=open('requirements.txt'))", "requirements.txt", "a:2")
	check(t, "-- setup.py --\nsetup(install_requires=compute())", "setup.py", "setup.py computes some of its requirements...")
}

func TestSetupCfg(t *testing.T) {
	const cfg = "[options]\ninstall_requires =\n  a>=1  # why\n  # b\n  c; os_name == 'nt'\n[options.extras_require]\n" +
		"gpu = jax[cuda12]; d\nall =\n  %(gpu)s\nfiles = file: r.txt\n-- r.txt --\ne\n"
	checkPackages(t, cfg, "setup.cfg", "a>=1:3")
	checkPackages(t, cfg, "setup.cfg +all +files", "a>=1:3 e@r.txt:1 jax[cuda12]:7 d:7")
	checkPackages(t, "[project]\ndynamic = ['dependencies']\n-- setup.cfg --\n"+cfg, "pyproject.toml", "a>=1@setup.cfg:3")
}

func TestBuildSystem(t *testing.T) {
	files := tree("-- pyproject.toml --\nproject.dependencies = ['a']\nbuild-system.requires = ['ninja', 'torch==2.5.1']")
	project, err := Read(files, python("pyproject.toml"), artifact.X86_64)
	got := spell(project.Packages, "pyproject.toml") + "; " + spell(project.BuildRequires, "pyproject.toml")
	if err != nil || got != "a:1 torch==2.5.1:2; ninja:2 torch==2.5.1:2" {
		t.Error(got, err)
	}
	read, named, err := ReadAsFirstRelease(files, python("pyproject.toml"), artifact.X86_64)
	if err != nil || len(read) != 1 || len(named) != 1 {
		t.Error(read, named, err)
	}
}

const pixiManifest = `-- pixi.toml --
[dependencies]
numba = "*"
[target.win-64.dependencies]
tensorflow = "*"
[feature.gpu]
system-requirements.cuda = "12"
dependencies = {pytorch-gpu = {version = ">=2.4,<2.6"}, cuda-version = "11.8.*"}
[feature.wheels.target.linux-64.pypi-dependencies]
torch = {version = "==2.4.1", index = "https://download.pytorch.org/whl/cu124"}
[environments]
gpu = ["gpu"]
wheels = {features = ["wheels"], no-default-feature = true}
`

const pixiLockfile = `-- pixi.lock --
version: 6
environments:
  default:
    packages:
      linux-64:
      - conda: https://h/linux-64/numba-0.60.0-py312_0.conda
  gpu:
    packages:
      linux-64:
      - conda: https://h/linux-64/numba-0.60.0-py312_0.conda
      - conda: https://h/linux-64/pytorch-2.4.1-py3.10_cuda11.8_cudnn9.1.0_0.tar.bz2
      - conda: https://h/linux-64/pytorch-gpu-2.4.1-cuda118_0.conda
      - conda: https://h/linux-64/xgboost-2.1.0-cuda118_0.conda
      - pypi: https://h/ctranslate2-4.4.0-cp312-cp312-manylinux2014_x86_64.whl#sha256=0
      - pypi: https://h/some-sdist-1.0.tar.gz
      - pypi: .
      osx-arm64:
      - conda: https://h/osx-arm64/tensorflow-2.18.0-cpu_0.conda
packages:
- not: [parsed
`

func TestPixi(t *testing.T) {
	check(t, pixiManifest, "pixi.toml @wheels", "torch 2.4.1+cu124 at pixi.toml:9")
	checkPackages(t, strings.TrimPrefix(pixiManifest, "-- pixi.toml --\n"), "pixi.toml @gpu", "numba:2 pytorch-gpu>=2.4,<2.6:7 cuda-version==11.8.*:7")
	for _, kind := range []string{"dependencies", "pypi-dependencies"} {
		checkPackages(t, kind+" = {a = '==1', b = '==1'}\ntarget.linux-64."+kind+".a = '==2'", "pixi.toml", "b==1:1 a==2:2")
	}
	check(t, pixiManifest, "pixi.toml @gpu @wheels", "status 2: gpuenv.toml: groups names gpu and wheels...")
	check(t, pixiManifest+pixiLockfile, "pixi.toml", "numba 0.60.0 at pixi.lock:6")
	check(t, pixiManifest+pixiLockfile, "pixi.toml @gpu", "ctranslate2 4.4.0 at pixi.lock:14; numba 0.60.0 at pixi.lock:10; torch 2.4.1+cu118 at pixi.lock:11")
	check(t, "-- pixi.lock --\nversion: 1", "pixi.lock", "status 2: pixi.lock lists no environments...")
	const pyproject = "-- pyproject.toml --\n[project]\nname = 'p'\ndependencies = ['torch']\n[tool.pixi]\n" +
		"pypi-dependencies.p.path = '.'\ndependencies = {pytorch = '2.4.*', pytorch-cuda = '11.8'}\n"
	check(t, pyproject, "pyproject.toml", "torch 2.4.1+cu118 at pyproject.toml:6")
	check(t, pyproject+pixiLockfile, "pyproject.toml @gpu", "ctranslate2 4.4.0 at pixi.lock:14; torch 2.4.1+cu118 at pixi.lock:11")
}

const dockerfile = `ARG CUDA=11.8
FROM nvidia/cuda:${CUDA}.0-runtime AS base
ARG CUDA
ENV TORCH 2.5.1
RUN --mount=type=cache,target=/c apt-get install -y git \
    # pip install commented
 && python3 -m pip --no-cache-dir install -U -t /x "torch==$TORCH" \
      tqdm --index-url ` + torchIndex + `cu${CUDA//./} > /dev/null 2>&1
RUN <<EOF
echo pip install nothing
uv pip install -r /app/requirements.txt
EOF
RUN ["pip", "install", "a==1"]
FROM rocm/pytorch AS amd
RUN pip install torch==2.4.1
-- requirements.txt --
torch
`

func TestDockerfile(t *testing.T) {
	checkPackages(t, dockerfile, "docker/Dockerfile", "torch==2.5.1:7 torch@requirements.txt:1 tqdm:8 a==1:13")
	for text, want := range map[string]string{
		dockerfile: "torch 2.5.1+cu118 at Dockerfile:7",
		"ARG V=2.1.0\nfrom --platform=linux/amd64 pytorch/pytorch:$V-cuda11.8-cudnn8-devel":                 "torch 2.1.0+cu118 at Dockerfile:2",
		"FROM pytorch/pytorch:2.1.0-cuda11.8-cudnn8-devel\nRUN pip install torch==2.5.1":                    "torch 2.5.1+cu124 at Dockerfile:2",
		`RUN /bin/bash -lc "source activate e && pip install torch==2.5.1"`:                                 "torch 2.5.1+cu124 at Dockerfile:1",
		`RUN ["sh", "-c", "pip install torch==2.5.1"]`:                                                      "torch 2.5.1+cu124 at Dockerfile:1",
		"FROM tensorflow/tensorflow:2.15.0":                                                                 "",
		"ENV A=b PIP_EXTRA_INDEX_URL=" + torchIndex + "cu118\nRUN pip install torch==2.5.1":                 "torch 2.5.1+cu118 at Dockerfile:2",
		"RUN pip install torch --index-url " + torchIndex + "cpu\nRUN pip install torch==2.5.1 ultralytics": "",
	} {
		check(t, "-- Dockerfile --\n"+text, "Dockerfile", want)
	}
}

func TestInstallScripts(t *testing.T) {
	const install = "pip install torch==2.5.1 -i " + torchIndex
	for text, want := range map[string]string{
		": ${CU:=cu118}\nPIP=\"python -m pip\"\n$PIP install torch==2.5.1 -i " + torchIndex + "$CU":                 "cu118 at install.sh:3",
		"if a; then\n" + install + "cpu\nelif b; then\n" + install + "cu121\nelse " + install + "cu118; fi":         "cu121 at install.sh:4",
		"case $1 in\n  a) V=cpu;;\n  b) V=cu118;;\nesac\n" + install + "$V":                                         "cu118 at install.sh:5",
		"V=cu118\nif a; then V=$2; fi\n" + install + "$V":                                                           "cu118 at install.sh:3",
		"if [ $(uname) = Darwin ]; then pip install torch==2.2.2; else\n" + install + "cu118\nfi":                   "cu118 at install.sh:2",
		install + "cu118\nif a; then " + install + "rocm6.2; fi\ncat <<-E\n pip install torch==2.0.1\n\tE\n":        "cu118 at install.sh:1",
		"conda create -y -n torch python=3.10\nconda install pytorch==2.5.1 pytorch-cuda=11.8 -c pytorch -c nvidia": "cu118 at install.sh:2",
		install + "cu118 || " + install + "cpu":                                                                     "cu118 at install.sh:1",
		"gpu() { " + install + "cu118; }\ncpu() { " + install + "cpu; }":                                            "cu118 at install.sh:1",
		"if a; then " + install + "cu118; exit; fi\n" + install + "cpu":                                             "cu118 at install.sh:1",
		"if [ $D = cpu ] || [ $D = cuda ]; then " + install + "cu118; fi":                                           "cu118 at install.sh:1",
		"if [ $X ] && [ $OS = Darwin ]; then pip install torch==2.2.2; else\n" + install + "cu118; fi":              "cu118 at install.sh:2",
		"if [ $OS != Linux ]\nthen " + install + "cu121; else\n" + install + "cu118; fi":                            "cu118 at install.sh:3",
		"uv pip install --torch-backend=cu118 torch==2.5.1+$(detect)":                                               "cu118 at install.sh:1",
	} {
		check(t, "-- install.sh --\n"+text, "install.sh", "torch 2.5.1+"+want)
	}
	checkPackages(t, "case $T in\n1) pip install x==1;;\n2) pip install x==2;;\n3) pip install x==3;;\nesac\npip install y>=2 z==$Z $W", "i.sh", "x:2 y:6 z:6")
	const launcher = "def prepare():\n  url = os.environ.get('INDEX', '" + torchIndex + "cu118')\n" +
		"  if needed():\n    run(f'{python} -m pip install torch==2.5.1 --extra-index-url {url}')\n" +
		"  subprocess.run([sys.executable, '-m', 'pip', 'install', 'ctranslate2==4.4.0'])\n" +
		"  print('pip install tensorflow==2.15.0')\n  raise ImportError('pip install cupy-cuda12x')"
	check(t, "-- launch.py --\n"+launcher, "launch.py", "ctranslate2 4.4.0 at launch.py:5; torch 2.5.1+cu118 at launch.py:4")
}

// These would take for ever, or all memory, if they were followed to the end.
func TestProgramsAreBounded(t *testing.T) {
	const end = "\nsetup(install_requires=a)"
	for name, texts := range map[string][]string{
		"setup.py": {
			"a = ['x']\n" + strings.Repeat("a = a + a\n", 100) + end,
			"a = 'x'\n" + strings.Repeat("a = f'{a}{a}'\n", 100) + end,
			"a = []\n" + strings.Repeat("a = [a, a]\n", 90) + end,
			"a = []\na.append(a)" + end,
			"def f(): return f() + f()\na = f()" + end,
			"b = list('" + strings.Repeat("x ", 1000) + "'.split())\na = [x for x in b for y in b for z in b for w in b]" + end,
			"a = " + strings.Repeat("[", 500_000),
			"a = " + strings.Repeat("[x for ", 100_000),
			"a = b" + strings.Repeat(".c", 400_000) + end,
		},
		"install.sh": {"a=xx\n" + strings.Repeat("a=\"$a $a\"\npip install $a\n", 1000), strings.Repeat("${a:-", 100_000), strings.Repeat("if a\n", 100_000),
			`a='` + strings.Repeat(`sh -c "$a";`, 1000) + `'; sh -c "$a"`},
		"Dockerfile": {strings.Repeat("RUN <<a\n", 100_000), "RUN pip install " + strings.Repeat("-r a/b/c.txt ", 50_000)},
	} {
		for _, text := range texts {
			_, err := Read(fstest.MapFS{name: {Data: []byte(text)}}, python(name), artifact.X86_64)
			if err != nil && problem.StatusOf(err) != problem.StatusBadInput {
				t.Errorf("%.60q: %v", text, err)
			}
		}
	}
	check(t, "-- i.sh --\n"+strings.Repeat("# x\n", 3e5), "i.sh", "status 2: i.sh is larger than the limit...")
}

func TestLinksOutAreNotFollowed(t *testing.T) {
	dir := t.TempDir()
	outside := tree("-- requirements.txt --\ntorch\n-- a.py --\nimport torch\n-- setup.py --\nsetup(install_requires=['torch'])\n-- i.sh --\npip install torch")
	inside := tree("-- pyproject.toml --\n[project]\n-- Dockerfile --\nRUN pip install -r app/requirements.txt\n-- own/r.txt --\njax")
	root := filepath.Join(dir, "project")
	errs := []error{os.CopyFS(filepath.Join(dir, "outside"), outside), os.CopyFS(root, inside)}
	for link, target := range map[string]string{
		"app": "../outside", "a.py": "app/a.py", "setup.py": filepath.Join(dir, "outside/setup.py"), "install.sh": "../outside/i.sh", "in.txt": "own/../own/r.txt",
	} {
		errs = append(errs, os.Symlink(target, filepath.Join(root, link)))
	}
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
	if found, err := Search(os.DirFS(root), manifest.Target{}); err != nil || describe(found) != "pyproject.toml" {
		t.Errorf("%+v, %v", found, err)
	}
	if project, err := Read(os.DirFS(root), python("pyproject.toml Dockerfile"), artifact.X86_64); err != nil || len(project.Packages) > 0 {
		t.Errorf("%+v, %v", project, err)
	}
	if _, err := Read(os.DirFS(root), python("install.sh"), artifact.X86_64); !strings.Contains(fmt.Sprint(err), "a link that leaves the project") {
		t.Error(err)
	}
	if !isRegular(os.DirFS(root), "in.txt") {
		t.Error("a link within the project was not followed")
	}
}

func fuzzSearch(f *testing.F, name string, seeds ...string) {
	for _, seed := range seeds {
		f.Add([]byte(strings.TrimPrefix(seed, "-- "+name+" --\n")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var fsys fs.FS = fstest.MapFS{name: {Data: data}}
		if _, err := Read(fsys, python(name), artifact.X86_64); err != nil && problem.StatusOf(err) != problem.StatusBadInput {
			t.Fatalf("not a problem of input: %v", err)
		}
		found, err := Search(fsys, manifest.Target{})
		if _, again := Read(fsys, found.Python, artifact.X86_64); err == nil && again != nil {
			t.Fatalf("cannot read what was found: %v", again)
		}
	})
}

func FuzzSetupPy(f *testing.F) {
	fuzzSearch(f, "setup.py", indexedSetup, "def f(a, *b, c=1):\n for x, y in {1: a}.items():\n  if not x in b or y: return f'{a}' % x\nwith open('r.txt') as r: setup(**f(r)[-1])")
}

func FuzzSetupCfg(f *testing.F) {
	fuzzSearch(f, "setup.cfg", "[options]\ninstall_requires =\n  torch\n[options.extras_require]\na = file: r.txt\nb = %(a)s")
}

func FuzzPixi(f *testing.F) { fuzzSearch(f, "pixi.toml", pixiManifest) }

func FuzzPixiLock(f *testing.F) { fuzzSearch(f, "pixi.lock", pixiLockfile) }

func FuzzDockerfile(f *testing.F) { fuzzSearch(f, "Dockerfile", dockerfile) }

func FuzzShellScript(f *testing.F) {
	fuzzSearch(f, "install.sh", "V=${V:-'1'}\ncase $(a) in\nb) conda install -c x \"pytorch=${V%.*}\";;\nesac\nif `c`; then pip install -Ur r <<E\nE\nfi")
}

func FuzzLauncher(f *testing.F) {
	fuzzSearch(f, "launch.py", "from torch import nn\ndef f(v='1'):\n  run(['pip', 'install', 'torch==' + v])")
}

func TestManyLocalProjects(t *testing.T) {
	var list, projects string
	for i := range maxFiles - 2 {
		list += fmt.Sprintf("-e ./p%d\n", i)
		projects += fmt.Sprintf("-- p%d/pyproject.toml --\n[project]\n", i)
	}
	check(t, list+"torch==2.5.1\n"+projects, "requirements.txt", "torch 2.5.1+cu124...")
}
