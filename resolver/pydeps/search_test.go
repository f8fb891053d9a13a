package pydeps

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"gpuenv/resolver/manifest"
)

// describe writes a discovery as python reads it, and then its imports.
func describe(d Discovery) string {
	words := d.Python.From
	for _, extra := range d.Python.Extras {
		words = append(words, "+"+extra)
	}
	for _, group := range d.Python.Groups {
		words = append(words, "@"+group)
	}
	for _, imported := range d.Imports {
		words = append(words, imported.Framework+"@"+imported.At.String())
	}
	return strings.Join(words, " ")
}

func TestSearch(t *testing.T) {
	const (
		project = "-- pyproject.toml --\n[project]\n"
		setup   = "-- setup.py --\nsetup(install_requires=['torch'])\n"
		script  = "-- docker/Dockerfile --\nRUN pip install torch==2.5.1\n"
		deeper  = "-- app/requirements.txt --\ntorch\n"
		code    = "-- train.py --\nimport os\nfrom torch import nn\n"
	)
	for _, c := range []struct{ why, files, want, says string }{
		{"the default install", project + "dependencies = ['torch']\noptional-dependencies.tf-cu12 = ['tensorflow']", "pyproject.toml", `over the extra "tf-cu12"`},
		{"the version of what is brought", project + "dependencies = ['accelerate']\n[project.optional-dependencies]\n" +
			"trt = ['tensorrt-cu12', 'onnxruntime-gpu']\nall = ['torch==2.6.0']\ntorch = ['torch==2.6.0']", "pyproject.toml +torch", ""},
		{"one main framework", project + "[project.optional-dependencies]\nall = ['torch', 'tensorflow']\ntf = ['tensorflow']\npt = ['torch']", "pyproject.toml +pt", ""},
		{"an extra that agrees with torch", project + "dependencies = ['torch>=2.14']\noptional-dependencies = {cu12 = ['a'], cu13 = ['b']}", "pyproject.toml +cu13", ""},
		{"the framework's own extra", project + "[project.optional-dependencies]\nbitsandbytes = ['bitsandbytes']\ntorch = ['torch']", "pyproject.toml +torch", ""},
		{"what tests bring", project + "optional-dependencies.test = ['timm']", "pyproject.toml", ""},
		{"only tools' settings", "-- pyproject.toml --\n[tool.ruff]\n" + setup, "setup.py", ""},
		{"a linter's setup.cfg", "-- setup.cfg --\n[flake8]\n-- envs/maze.yaml --\nsize: 3", "", ""},
		{"the developers' conda", setup + "-- environment.yml --\ndependencies: [pytorch, pytorch-cuda=11.8]", "setup.py", "over environment.yml"},
		{"conda with the pins", setup + "-- env/mine.yml --\ndependencies: [pytorch=1.11]", "env/mine.yml", ""},
		{"pixi's environment", pixiManifest, "pixi.toml @gpu", ""},
		{"a feature's file", "a\nb\nc\n-- requirements/train.txt --\ntimm", "requirements/train.txt requirements.txt", ""},

		{"the root first", setup + script + deeper + code, "setup.py", ""},
		{"deeper", script + deeper + code + "-- docs/requirements.txt --\ntorch==2.5.1", "app/requirements.txt", "a guess: torch, from app/requirements.txt"},
		{"an optional part", "flask\n" + deeper, "requirements.txt", "app/requirements.txt"},
		{"a part that is imported", "flask\n" + deeper + code, "requirements.txt app/requirements.txt", "a guess"},
		{"a script", "tqdm\n" + script + code + "-- Dockerfile.cpu --\nRUN pip install jax[cuda]", "requirements.txt docker/Dockerfile", "a guess: torch 2.5.1+cu124"},
		{"a script over what is brought", "timm\n" + script, "requirements.txt docker/Dockerfile", "a guess"},
		{"the imports", code + "-- b.py --\nimport timm\n-- c.py --\nimport jax", "torch@b.py:1", ""},
		{"the imports over an extra", project + "optional-dependencies.export = ['tensorflow']\n" + code, "pyproject.toml torch@train.py:2", ""},
		{"the imports beside a lesser framework", "cupy-cuda12x\n" + code + "import cupy", "requirements.txt torch@train.py:2", ""},
		{"optional imports", "-- a.py --\ntry:\n  import torch\nexcept: pass\n'''\nimport jax\n'''", "", "the imports of one Python file"},
		{"a module of its own", code + "-- game/paddle.py --\n-- game/a.py --\nimport paddle\n-- game/b.py --\nimport paddle", "torch@train.py:2", ""},
		{"a package's module of that name", "-- p/__init__.py --\n-- p/torch.py --\n-- p/a.py --\nimport torch", "torch@p/a.py:1", ""},
		{"others' imports", "-- tests/a.py --\nimport torch\n-- e/pyvenv.cfg --\n-- e/a.py --\nimport torch", "", ""},
		{"a CPU build on purpose", "torch==2.5.1+cpu\n" + code, "requirements.txt", ""},
		{"another language", "-- Cargo.toml --\n-- tools/convert.py --\nimport torch\n" + deeper, "", ""},
		{"a CPU twin", "onnxruntime", "requirements.txt", "gpuenv add onnxruntime-gpu"},
	} {
		found, err := Search(tree(c.files), manifest.Target{})
		if says := strings.Join(found.Notes, "\n") + found.Looked; err != nil || describe(found) != c.want || !strings.Contains(says, c.says) {
			t.Errorf("%s: %s, %q, %v", c.why, describe(found), says, err)
		}
	}
}

func TestTheNewestCUDAThatSuitsTheTarget(t *testing.T) {
	var files, extras string
	for name, build := range map[string]string{"11": "2.7.1+cu118", "12": "2.9.1+cu126", "12.8": "2.9.1+cu128", "13": "2.9.1+cu130"} {
		files += fmt.Sprintf("-- requirements/nvidia_%s.txt --\ntorch==%s\n", name, build)
		extras += fmt.Sprintf("'cuda%s' = ['torch==%s']\n", name, build)
	}
	for target, want := range map[string]string{
		"":                                 "12.8",
		"driver = '580'":                   "13",
		"driver = '550'":                   "12.8",
		"driver = '470'":                   "11",
		"driver = '580'\ngpus = ['sm_61']": "12",
	} {
		m, err := manifest.Parse([]byte("[target]\n" + target))
		if err != nil {
			t.Fatal(err)
		}
		for text, want := range map[string]string{
			files: "requirements/nvidia_" + want + ".txt",
			"-- pyproject.toml --\n[project.optional-dependencies]\n" + extras: "pyproject.toml +cuda" + strings.ReplaceAll(want, ".", "-"),
		} {
			if found, err := Search(tree(text), m.Envs[0].Target); err != nil || describe(found) != want {
				t.Errorf("%q: %s, %v; want %s", target, describe(found), err, want)
			}
		}
	}
}

func TestSearchIsBoundedOnAVastTree(t *testing.T) {
	fsys := fstest.MapFS{}
	for i := range maxEntries + 1 {
		fsys[fmt.Sprintf("dump/%d.py", i)] = &fstest.MapFile{Data: []byte("import torch")}
	}
	for i := range maxSourceFiles + 50 {
		fsys[fmt.Sprintf("src/%d.py", i)] = &fstest.MapFile{}
	}
	fsys["one.py"] = &fstest.MapFile{Data: []byte("import torch")}
	found, err := Search(fsys, manifest.Target{})
	if want := fmt.Sprintf("the imports of %d Python files", maxSourceFiles); err != nil || found.Looked != want {
		t.Errorf("%+v, %v", found, err)
	}
}
