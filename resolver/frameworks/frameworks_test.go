package frameworks

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

const torchIndex = "https://download.pytorch.org/whl/"

// project reads "requirement [key=value...]" entries, parted by "; ". An entry "name = spec" is of [frameworks].
func project(t testing.TB, text string) (packages []Package, entries []manifest.Framework) {
	for i, line := range strings.Split(text, "; ") {
		at := problem.Position{File: "f", Line: i + 1}
		if name, spec, ok := strings.Cut(line, " = "); ok {
			entries = append(entries, manifest.Framework{Package: name, Spec: spec, Disabled: spec == "false", At: at})
			continue
		}
		words := strings.Fields(line)
		r, err := pypi.ParseRequirement(words[0])
		if err != nil {
			t.Fatal(err)
		}
		p := Package{Name: r.Name, Extras: r.Extras, Specifier: r.Specifier, At: at, Direct: true}
		for _, word := range words[1:] {
			switch key, value, _ := strings.Cut(word, "="); key {
			case "index":
				p.Index = value
			case "offer":
				p.Offers = append(p.Offers, value)
			case "via":
				p.Via, p.Direct, p.Locked = []string{value}, false, true
			case "locked":
				p.Locked = true
			case "constraint":
				p.Constraint = true
			}
		}
		packages = append(packages, p)
	}
	return packages, entries
}

func find(t testing.TB, text string) Found {
	t.Helper()
	packages, entries := project(t, text)
	found, err := Find(packages, entries, artifact.X86_64)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return found
}

func describe(found Found) string {
	var uses []string
	for _, use := range found.Uses {
		b := use.Builds[0]
		uses = append(uses, strings.TrimSpace(b.Package+" "+b.Version+" "+b.Variant)+map[bool]string{true: " open"}[use.Open])
	}
	return strings.Join(uses, ", ")
}

func needsOf(b Build, component string) string {
	var all []string
	for _, n := range b.Needs {
		if n.Component == component {
			text := n.Range.String()
			if n.Unverified {
				text = "?" + text
			}
			if !n.Pin.IsZero() {
				text += "=" + n.Pin.String()
			}
			all = append(all, text)
		}
	}
	return strings.Join(all, " ")
}

func TestFindTellsTheVariant(t *testing.T) {
	for text, want := range map[string]string{
		"torch==2.5.1":                                                   "torch 2.5.1 cu124",
		"torch==2.5.1+cu118":                                             "torch 2.5.1 cu118",
		"torch==2.6":                                                     "torch 2.6.0 cu124",
		"torch==2.5.1+cpu":                                               "",
		"torch==2.5.1+rocm6.2":                                           "",
		"torch index=" + torchIndex + "cpu":                              "",
		"torch==2.5.1 index=" + torchIndex + "xpu":                       "",
		"torch==2.5.1 index=" + torchIndex + "cu121/":                    "torch 2.5.1 cu121",
		"torch==2.5.1 index=https://mirror.example/cu121/simple":         "torch 2.5.1 cu124",
		"torch==2.5.1 index=https://mirror.example/pytorch-cu121/simple": "torch 2.5.1 cu121",
		"torch==2.5.1 offer=" + torchIndex + "cpu offer=" + torchIndex + "cu118": "torch 2.5.1 cu118",
		"torch==2.7.1 offer=" + torchIndex + "cu121":                             "torch 2.7.1 cu126",
		"torch==2.5.1 offer=https://data.pyg.org/whl/torch-2.5.0+cu118.html":     "torch 2.5.1 cu124",
		"torch>=2 offer=" + torchIndex + "cu121":                                 "torch 2.5.1 cu121 open",
		"torch>=2.4,<2.6":                                                        "torch 2.5.1 cu124 open",
		"torch>=2; torch==2.2.2 constraint":                                      "torch 2.2.2 cu121",
		"torch==2.2.2 constraint":                                                "",
		"torch==2.2.2 constraint; ultralytics":                                   "torch 2.2.2 cu121",
		"torch==2.5.1+cpu; torch==2.5.1+cu118":                                   "torch 2.5.1 cu118",
		"torchvision==0.17.1+cu118":                                              "torch 2.2.1 cu118",
		"torch; torchaudio==2.3.1":                                               "torch 2.3.1 cu121",
		"torchvision<0.20":                                                       "torch 2.4.1 cu121 open",
		"torchvision==0.17.1+cpu":                                                "",
		"torch==2.3.1.post100":                                                   "",
		"tensorflow==2.15.0.post1":                                               "tensorflow 2.15.0.post1 cu122",
		"tensorflow-gpu==2.9.1":                                                  "tensorflow 2.9.1 cu112",
		"tensorflow-cpu; onnxruntime; opencv-python; paddlepaddle":               "",
		"jax==0.4.20":                                                            "",
		"jax[tpu]":                                                               "",
		"jax[cuda11_pip]==0.4.20":                                                "jax 0.4.20 cuda11",
		"jax[cuda]==0.8.0":                                                       "jax 0.8.0 cuda12",
		"jax[cuda13]":                                                            "jax 0.12.1 cuda13 open",
		"jax==0.4.25; jaxlib==0.4.23+cuda11.cudnn86":                             "jax 0.4.23 cuda11",
		"jax==0.4.37; jaxlib==0.4.36; jax-cuda12-plugin==0.4.36":                 "jax 0.4.37 cuda12",
		"paddlepaddle-gpu==2.4.1.post117":                                        "paddlepaddle-gpu 2.4.1.post117 post117",
		"paddlepaddle-gpu==2.4.1":                                                "paddlepaddle-gpu 2.4.1 cu102",
		"paddlepaddle-gpu offer=" + torchIndex + "cu126":                         "paddlepaddle-gpu 2.6.2 cu118 open",
		"paddlepaddle-gpu==3.0.0 index=https://www.paddlepaddle.org.cn/packages/stable/cu118/": "paddlepaddle-gpu 3.0.0 cu118",
		"paddlepaddle-gpu==2.6.1 index=https://www.paddlepaddle.org.cn/packages/stable/cu118/": "paddlepaddle-gpu 2.6.1 cu118",
		"onnxruntime-gpu==1.18.0": "onnxruntime-gpu 1.18.0 cuda11",
		"onnxruntime-gpu==1.18.0 offer=https://feed.example/onnxruntime-cuda-12/pypi/simple/": "onnxruntime-gpu 1.18.0 cuda12",
		"faster-whisper==0.10.1":                       "ctranslate2 3.24.0 cuda11 open",
		"faster-whisper==1.1.1; ctranslate2==4.4.0":    "ctranslate2 4.4.0 cuda12",
		"tensorrt==10.3.0; tensorrt-cu11-libs==10.3.0": "tensorrt-cu11 10.3.0 cu11",
		"llama-cpp-python==0.3.4":                      "",
		"llama-cpp-python==0.3.4 offer=https://abetlen.github.io/llama-cpp-python/whl/cu122": "llama-cpp-python 0.3.4 cu122",
		"vllm==0.7.3":                                 "torch 2.5.1 cu124 open, vllm 0.7.3 cuda12",
		"bitsandbytes==0.45.0; torch==2.5.1+cpu":      "",
		"triton==3.1.0; torch":                        "torch 2.5.1 cu124 open, triton 3.1.0",
		"numba==0.60.0":                               "numba 0.60.0",
		"numba==0.60.0 via=librosa":                   "",
		"numba==0.60.0; librosa":                      "",
		"numba==0.60.0; numba = false":                "",
		"numba==0.60.0 via=librosa; numba = 0.60.0":   "numba 0.60.0",
		"xgboost==3.4.1 via=autogluon":                "",
		"torch==2.5.1+cu118; torch = 2.2.1":           "torch 2.2.1 cu121",
		"torchvision==0.20.1; torch = false":          "",
		"torch = 2.2":                                 "torch 2.2.2 cu121 open",
		"torch = >=2.2,<2.5+cu118":                    "torch 2.4.1 cu118 open",
		"vllm = +cu118":                               "torch 2.16.0 cu132 open, vllm 0.5.1 cu118 open",
		"torch = cu118":                               "torch 2.7.1 cu118 open",
		"torch = ==2.2.1+cu11.8":                      "torch 2.2.1 cu118",
		"pytorch = 2.2.1":                             "torch 2.2.1 cu121",
		"jax = 0.4.30":                                "jax 0.4.30 cuda12",
		"jax = 0.8.0":                                 "jax 0.8.0 cuda12 open",
		"opencv = 4.9.0":                              "opencv 4.9.0 source",
		"cupy-cuda13x==14.0.1; cupy-cuda12x = 14.0.1": "cupy-cuda12x 14.0.1 cuda12x",
	} {
		if got := describe(find(t, text)); got != want {
			t.Errorf("%s\n got %q\nwant %q", text, got, want)
		}
	}
}

func TestNeeds(t *testing.T) {
	for _, c := range []struct{ text, component, want string }{
		{"torch==2.2.1+cu118", "cudnn", ">=8.7,<9=8.7.0.84"},
		{"torch==1.10.2", "cudnn", ""},
		{"torch==2.14.1", "cudnn", ">=9.24,<10=9.24.0.43"},
		{"torch==2.14.1+cu132", "cudnn", "?>=9.24,<10=9.24.0.43"},
		{"torch==2.3.1.post300+cu118", "cudnn", "?8"},
		{"tensorflow==2.18.0", "cudnn", ">=9.3,<10"},
		{"tensorflow[and-cuda]==2.18.0", "cudnn", ">=9.3,<10=9.3.0.75"},
		{"tensorflow[and-cuda]==2.18.0; tensorflow = 2.16.1", "cudnn", ">=8.9,<9=8.9.7.29"},
		{"tensorflow==2.16.1", "nvcc", "!=12.3.103"},
		{"tensorflow==2.4.1", "cusolver", "10"},
		{"jax[cuda12]==0.5.3", "nvcc", "!=12.3.103 >=12.6.85"},
		{"jax[cuda12-local]==0.5.3", "nvcc", "!=12.3.103"},
		{"jax[cuda12]==0.5.3", "nccl", ""},
		{"jax[cuda12]==0.5.3; nvidia-nccl-cu12==2.26.2", "nccl", ">=2.18.1"},
		{"jax[cuda12]==0.11.0", "cudnn", ">=9.8,<10 !=9.10.0 ?>=9.10.1"},
		{"paddlepaddle-gpu==2.4.1.post117", "cudnn", "8 ?>=8.4,<9"},
		{"ctranslate2==4.4.0", "cudnn", "8 ?>=8.9,<9"},
		{"ctranslate2==4.6.3", "cudnn", ""},
		{"onnxruntime-gpu==1.19.2", "cudnn", "9"},
		{"cupy-cuda11x==13.3.0", "nvrtc", ">=11.2"},
		{"torch==2.2.1+cu118 locked; nvidia-nccl-cu11==2.19.3 via=torch", "nccl", "*=2.19.3"},
	} {
		if got := needsOf(find(t, c.text).Uses[0].Builds[0], c.component); got != c.want {
			t.Errorf("%s needs %s %q, want %q", c.text, c.component, got, c.want)
		}
	}
}

func TestNeedsThatNoMetadataDeclares(t *testing.T) {
	for _, c := range []struct {
		text, component string
		has             func(Need) bool
	}{
		{"torch==2.0.0+cu118", "cudnn", func(n Need) bool { return n.Bundled }},
		{"torch==2.0.0+cu118", "cusparse", func(n Need) bool { return n.Compile }},
		{"torch==2.5.1", "cusparse", func(n Need) bool { return !n.Compile }},
		{"torch==2.1.0", "cudnn", func(n Need) bool { return !n.Bundled }},
		{"tensorflow==2.11.0", "nvcc", func(n Need) bool { return n.JITOnly && n.CUDA == 11 }},
		{"paddlepaddle-gpu==2.6.2", "cublas", func(n Need) bool { return n.Unversioned && !n.Optional }},
		{"nvidia-dali-cuda120==1.40.0", "nvjpeg", func(n Need) bool { return n.CUDA == 12 }},
		{"numba==0.60.0", "nvcc", func(n Need) bool { return n.JITOnly && n.CUDA == 0 }},
	} {
		needs := find(t, c.text).Uses[0].Builds[0].Needs
		if i := indexOfNeed(needs, c.component); i < 0 || !c.has(needs[i]) {
			t.Errorf("%s: %s in %+v", c.text, c.component, needs)
		}
	}
}

func pinsOfSet(set, suffix, words string) string {
	var all []string
	for _, w := range readWheels([]string{set}) {
		name := strings.TrimSuffix(nvidia.Named(w.component).Wheel(12), "-cu12") + suffix
		all = append(all, fmt.Sprintf("%s==%s %s", name, w.pin, words))
	}
	return strings.Join(all, "; ")
}

func TestOwnPinsTellTheVariant(t *testing.T) {
	if got := describe(find(t, "torch==2.5.1; "+pinsOfSet("11.8.0", "-cu11", ""))); got != "torch 2.5.1 cu118" {
		t.Errorf("a frozen list gave %s", got)
	}
	if got := describe(find(t, "torch==2.5.1; nvidia-cuda-runtime-cu11==11.8.89; nvidia-cublas-cu11==11.11.3.6")); got != "torch 2.5.1 cu124" {
		t.Errorf("two pins for something else gave %s", got)
	}
}

func TestUnknownRelease(t *testing.T) {
	found := find(t, "torch==2.19.0 locked; cuda-toolkit==13.6.1 via=torch; nvidia-cuda-runtime==13.6.50 via=cuda-toolkit; nvidia-cufft==12.5.0.1 via=cuda-toolkit; nvidia-cudnn-cu13==9.33.0.1 via=torch")
	b := found.Uses[0].Builds[0]
	if b.String() != "torch 2.19.0+cu136" || b.Unverified || !b.UnverifiedGPU || len(b.Warnings) != 0 ||
		needsOf(b, "cudnn") != ">=9.33,<10=9.33.0.1" || needsOf(b, "cufft") != "*=12.5.0.1" || needsOf(b, "nccl") != "" {
		t.Errorf("from its pins: %+v", b)
	}
	for text, neighbour := range map[string]string{
		"torch==2.19.0":                   "torch 2.16.0",
		"torch==2.3.7+cu118":              "torch 2.3.1+cu118",
		"torch==2.9.0+cu129":              "torch 2.9.0+cu128",
		"torch==2.7.0.dev20250310+cu124":  "torch 2.7.0+cu126",
		"torch>=9":                        "torch 2.16.0",
		"onnxruntime-gpu==0.5.0":          "onnxruntime-gpu 1.1.2",
		"paddlepaddle-gpu==2.2.2.post112": "paddlepaddle-gpu 2.3.2.post112",
		"tensorflow[and-cuda]==2.25.0":    "tensorflow 2.22.0",
	} {
		b := find(t, text).Uses[0].Builds[0]
		if len(b.Warnings) != 1 || !strings.Contains(b.Warnings[0], "neighbour, "+neighbour+";") || !b.UnverifiedGPU ||
			slices.ContainsFunc(b.Needs, func(n Need) bool { return !n.Unverified }) {
			t.Errorf("%s: %+v", text, b)
		}
	}
}

func TestPins(t *testing.T) {
	const lock = "torch==2.5.1 locked; nvidia-cudnn-cu12==9.1.0.70 via=torch"
	for text, want := range map[string]string{
		"nvidia-cudnn-cu12==9.*; nvidia-cudnn-frontend==1.2; nvidia-ml-py": "cudnn 12  9 true",
		"nvidia-cublas-cu12>12.4,<=12.6":                                   "cublas 12  >12.4.0.0,<=12.6.0.0 true",
		"nvidia-cufft==12.0.0.61":                                          "cufft 13 12.0.0.61 * true",
		"nvidia-cublas-cu11==2022.4.8; nvidia-cublas-cu13==0.0.1":          "",
		"cuda-toolkit[cublas]==12.8.1":                                     "cublas 12 12.8.4.1 * true",
		"nvidia-nccl-cu12==2.20.5 constraint":                              "nccl 12 2.20.5 * false",
		lock:                                                               "cudnn 12 9.1.0.70 * false",
		lock + "; torch = 2.5.1+cu124":                                     "cudnn 12 9.1.0.70 * false",
		lock + "; torch = 2.7.1":                                           "",
		"torch==2.5.1; nvidia-cudnn-cu12==9.1.0.70; torch = false":         "",
	} {
		var got []string
		for _, p := range find(t, text).Pins {
			got = append(got, fmt.Sprint(p.Component, " ", p.CUDA, " ", p.Version, " ", p.Range, " ", p.Direct))
		}
		if strings.Join(got, ", ") != want {
			t.Errorf("%s: %q, want %q", text, got, want)
		}
	}
}

func TestArmKeepsNoPinsAndWarns(t *testing.T) {
	packages, _ := project(t, "torch==2.9.1+cu130")
	found, _ := Find(packages, nil, artifact.SBSA)
	b := found.Uses[0].Builds[0]
	if len(found.Warnings) != 1 || needsOf(b, "cudnn") != "?>=9.13,<10" || needsOf(b, "nccl") != "" || len(b.SM) != 0 || b.Unverified {
		t.Errorf("%+v", found)
	}
}

func TestRemarks(t *testing.T) {
	for text, want := range map[string]string{
		"torch==2.5.1; torch==2.4.1":               "f:1 asks for torch ==2.5.1 and f:2 for ==2.4.1",
		"torch==2.5.1; torchvision==0.17.1":        "torchvision ==0.17.1 does not go with torch 2.5.1",
		"torch==2.5.1; bitsandbytes==0.43.0":       "bitsandbytes 0.43.0 has no binary for CUDA 12.4",
		"sentence-transformers; ultralytics":       "f:1: sentence-transformers brings torch",
		"onnxruntime; onnxruntime-gpu":             "install the same files",
		"jax==0.4.20":                              "gpuenv add 'jax==0.4.20'",
		"torch==2.1.0+git1234":                     "torch is built from source",
		"jax[cpu]; torch==2.5.1; torchaudio; timm": "",
	} {
		found := find(t, text)
		remarks := slices.Concat(found.Notes, found.Warnings)
		if want == "" && len(remarks) != 0 || want != "" && (len(remarks) != 1 || !strings.Contains(remarks[0], want)) {
			t.Errorf("%s: %q", text, remarks)
		}
	}
}

func TestBadEntries(t *testing.T) {
	for text, want := range map[string]string{
		"tourch = 2.5.1":        "did you mean torch?",
		"onxruntime = 1.18":     "did you mean onnxruntime-gpu?",
		"dali = *":              "nvidia-dali-cuda120",
		"opencv-python = 4.9.0": "name opencv,",
		"numbaa = false":        "did you mean numba?",
		"torch = latest":        "is not a Python version",
		"torch = 2.5.1+gpu":     "+gpu is not a variant",
		"torch = >=3,<2":        "no version is in that range",
	} {
		_, entries := project(t, text)
		_, err := Find(nil, entries, artifact.X86_64)
		if err == nil || problem.StatusOf(err) != problem.StatusBadInput || !strings.Contains(problem.Explain(err), want) || !strings.HasPrefix(err.Error(), "f:1") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func only(t *testing.T, name, spec string) Build {
	t.Helper()
	uses := find(t, name+" = "+spec).Uses
	return uses[slices.IndexFunc(uses, func(u Use) bool { return u.Package == name })].Builds[0]
}

func TestCompatible(t *testing.T) {
	for _, c := range []struct {
		name, spec, torch string
		want              bool
	}{
		{"vllm", "0.7.3", "2.5.1+cu121", true},
		{"vllm", "0.7.3", "2.5.1+cu118", false},
		{"vllm", "0.7.3", "2.6.0", false},
		{"vllm", "0.26.0", "2.11.0+cu128", false},
		{"vllm", "0.26.0+cu129", "2.11.0+cu128", true},
		{"bitsandbytes", "0.45.0", "2.7.0+cu128", false},
		{"bitsandbytes", "0.50.0", "2.8.0+cu129", true},
		{"tensorflow", "2.12.1", "2.11.0", true},
	} {
		a, b := only(t, c.name, c.spec), only(t, "torch", c.torch)
		if Compatible(a, b) != c.want || Compatible(b, a) != c.want {
			t.Errorf("%s with %s: want %v", a, b, c.want)
		}
	}
}

func TestInstall(t *testing.T) {
	for text, want := range map[string]string{
		"torch==2.5.1":                    "torch==2.5.1",
		"torch==2.5.1+cu118; torchvision": "torch==2.5.1 torchvision==0.20.1 --index-url " + torchIndex + "cu118",
		"tensorflow[and-cuda]==2.18.0":    "'tensorflow[and-cuda]==2.18.0'",
		"jax[cuda13]==0.8.0":              "'jax[cuda13]==0.8.0'",
		"paddlepaddle-gpu==2.6.2.post120": "paddlepaddle-gpu==2.6.2.post120 --index-url https://www.paddlepaddle.org.cn/packages/stable/cu120/",
		"faster-whisper==1.1.1":           "ctranslate2==4.8.1",
	} {
		if got := find(t, text).Uses[0].Builds[0].Install(); !slices.Equal(got, []string{"pip install " + want, "uv pip install " + want}) {
			t.Errorf("%s: %q", text, got)
		}
	}
	if got := only(t, "opencv", "4.9.0").Install(); got != nil {
		t.Errorf("a source build: %q", got)
	}
}

func TestAlternativesComeNearestFirst(t *testing.T) {
	for text, want := range map[string]string{
		"torch==2.4.1+cu124":      "[torch 2.4.1+cu121 torch 2.4.1+cu118 torch 2.5.0+cu124",
		"paddlepaddle-gpu==2.4.1": "[paddlepaddle-gpu 2.4.1.post117 ",
		"cupy-cuda13x==14.0.1":    "[cupy-cuda12x 14.0.1 ",
		"xgboost==3.4.1":          "[xgboost-cu12 3.4.1 ",
	} {
		if got := fmt.Sprint(Alternatives(find(t, text).Uses[0].Builds[0])); !strings.HasPrefix(got, want) {
			t.Errorf("%s: %.200s", text, got)
		}
	}
}

func TestFaults(t *testing.T) {
	release := func(component, v, toolkit string) Release {
		r := Release{Component: component, Version: version.MustParse(v)}
		r.Toolkit, _ = version.Parse(toolkit)
		return r
	}
	jax := Around{Builds: []Build{only(t, "jax", "0.11.0")}, Stack: []Release{release("cublas", "12.9.1.4", "")}, GPUs: []nvidia.SM{100}}
	for _, c := range []struct {
		release Release
		around  Around
		want    string
	}{
		{release("nvjpeg", "11.3.0.105", ""), Around{}, "true nvJPEG of CUDA 11.0 and 11.1"},
		{release("nvjpeg", "11.4.0.1", "11.1.1"), Around{}, "true nvJPEG of CUDA 11.0 and 11.1"},
		{release("nvjpeg", "11.3.1.68", "11.2.0"), Around{}, ""},
		{release("cudnn", "9.20.0.48", ""), Around{}, "false cuDNN 9.20 lacks"},
		{release("cudnn", "9.8.0.87", ""), Around{}, ""},
		{release("cudnn", "9.8.0.87", ""), jax, "false JAX will not start on more than one GPU"},
		{release("cublas", "12.9.1.4", ""), Around{GPUs: []nvidia.SM{100}}, "false this cuBLAS can give wrong results"},
		{release("cublas", "12.8.4.1", ""), Around{GPUs: []nvidia.SM{103}}, "false this cuBLAS can give wrong results"},
		{release("cublas", "12.9.2.10", ""), jax, ""},
		{release("cublas", "12.9.1.4", ""), Around{Builds: jax.Builds, GPUs: []nvidia.SM{120}}, ""},
	} {
		got := ""
		for _, fault := range Faults(c.release, c.around) {
			got += fmt.Sprint(fault.Refuses, " ", fault.Summary)
		}
		if !strings.HasPrefix(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%v: %q", c.release, got)
		}
	}
	for name, specs := range map[string][2]string{"opencv": {"4.4.0", "4.5.0"}, "nvidia-dali-cuda110": {"0.28.0", "0.29.0"}} {
		if faulty, sound := only(t, name, specs[0]), only(t, name, specs[1]); len(faulty.Faults) != 1 || !slices.Equal(faulty.Faults, faulty.Warnings) || len(sound.Warnings) != 0 {
			t.Errorf("%s: %q, %q", name, faulty.Warnings, sound.Warnings)
		}
	}
}

func TestIdentify(t *testing.T) {
	const linux = `; platform_system == "Linux" and platform_machine == "x86_64"`
	found := Identify([]Installed{
		{Name: "torch", Version: "2.1.0", CUDA: version.MustParse("12.1"), Requires: []string{"nvidia-cudnn-cu12 (==8.9.2.26)" + linux, "triton==2.1.0" + linux, "???"}},
		{Name: "nvidia_cudnn_cu12", Version: "8.9.7.29"},
		{Name: "triton", Version: "2.1.0"},
		{Name: "tensorflow", Version: "2.16.1", Requires: []string{"nvidia-cudnn-cu12==8.9.7.29; extra == 'and-cuda'"}},
		{Name: "onnxruntime-gpu", Version: "1.18.0", CUDA: version.MustParse("12")},
		{Name: "jax", Version: "0.4.30"},
		{Name: "outlines", Version: "1", Requires: []string{"numba"}},
		{Name: "numba", Version: "0.60.0"},
	}, artifact.X86_64)
	var specs []string
	for _, use := range found.Uses {
		name, spec := use.Builds[0].Spec()
		specs = append(specs, name+"="+spec)
	}
	if got := strings.Join(specs, " "); got != "onnxruntime-gpu=1.18.0+cuda12 tensorflow=2.16.1[and-cuda] torch=2.1.0" || !slices.Equal(found.CPUOnly, []string{"jax"}) {
		t.Errorf("%s; CPU-only %q", got, found.CPUOnly)
	}
	b := Identify([]Installed{{Name: "torch", Version: "2.19.0", Requires: []string{"cuda-toolkit[cublas,cudart]==13.0.2", "nvidia-cudnn-cu13==9.33.0.1"}}}, artifact.X86_64).Uses[0].Builds[0]
	if b.Variant != "cu130" || needsOf(b, "cudnn") != ">=9.33,<10=9.33.0.1" || needsOf(b, "cublas") != "*=13.1.0.3" {
		t.Errorf("an unknown release: %+v", b)
	}
	b = Identify([]Installed{
		{Name: "torch", Version: "2.14.0+cu132", Requires: []string{"cuda-toolkit[cudart]==13.2.1"}},
		{Name: "cuda-toolkit", Version: "13.2.1", Requires: []string{"nvidia-cuda-runtime==13.2.75.*; extra == 'cudart'"}},
		{Name: "nvidia-cuda-runtime", Version: "13.2.75"},
	}, artifact.X86_64).Uses[0].Builds[0]
	if got := needsOf(b, "cudart"); got != "*=13.2.75" {
		t.Errorf("a pin that the table lacks: %s", got)
	}
}

func FuzzFind(f *testing.F) {
	for _, name := range Names() {
		f.Add(name, "2.5.1+cu124", ">=2", "cu118")
	}
	f.Add("torch", "1!2.3rc1.post300[x]", "==0.0.dev0", "post99")
	f.Fuzz(func(t *testing.T, name, spec, specifier, variant string) {
		s, _ := pypi.ParseSpecifier(specifier)
		packages := []Package{{Name: name, Specifier: s, Variant: variant, Direct: true}, {Name: "nvidia-cuda-runtime", Specifier: s}, {Name: "torchvision", Specifier: s}}
		for _, entries := range [][]manifest.Framework{nil, {{Package: name, Spec: spec}}} {
			found, _ := Find(packages, entries, artifact.X86_64)
			for _, use := range found.Uses {
				if len(use.Builds) == 0 || len(use.Builds) > 1 && !use.Open {
					t.Fatalf("%+v", use)
				}
				use.Builds[0].Install()
				use.Builds[0].Spec()
			}
		}
	})
}
