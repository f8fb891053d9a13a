package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// lockCase is a project, and what `gpuenv lock` must do with it from the built-in tables alone.
type lockCase struct {
	name         string
	requirements string // lines, with "; " between them
	driver, gpu  string
	manifest     string   // more of gpuenv.toml, from within [target] on
	outcome      string   // ok, warn, refuse or bad input
	says         []string // patterns for the output followed by the lock, as world.match takes them
}

const (
	cu118Index  = "--extra-index-url https://download.pytorch.org/whl/cu118; "
	cu128Index  = "--extra-index-url https://download.pytorch.org/whl/cu128; "
	cu130Index  = "--extra-index-url https://download.pytorch.org/whl/cu130; "
	paddleIndex = "--index-url https://www.paddlepaddle.org.cn/packages/stable/"
	jetsonIndex = "--index-url https://pypi.jetson-ai-lab.io/jp6/cu126; "
	onJetson    = `platforms = ["linux-aarch64"]`
	withNVCC    = "[libraries]\nnvcc = \"*\""
)

func lateCompilerCases() []lockCase {
	return []lockCase{
		{"the Triton of a torch that no file names", cu130Index + "torch==2.9.1", "580", "B300", "", "warn",
			[]string{`requirements.txt:2: triton 3.5.1 carries the ptxas of CUDA 12.8.* B300 \(sm_103\).* TRITON_PTXAS_PATH .* 12.9`}},
		{"a Triton with a second ptxas", cu130Index + "torch==2.10.0", "580", "GB10", "", "ok", nil},
		{"a second ptxas that is too old as well", "torch==2.12.0", "615", "sm_107", "", "warn",
			[]string{`triton 3.7.0 .* CUDA 13.1.* TRITON_PTXAS_BLACKWELL_PATH .* 13.4`}},
		{"Triton turned off", cu130Index + "torch==2.9.1", "580", "GB10", "[frameworks]\ntriton = false", "ok", nil},
		{"compiles on first use", "torch==2.6.0; deepspeed", "550", "A100", "", "warn",
			[]string{"requirements.txt:2: deepspeed compiles kernels on first use.*`gpuenv add nvcc`"}},
		{"compiles on first use, with nvcc", "torch==2.6.0; deepspeed", "550", "A100", withNVCC, "ok", nil},
		{"kernels that are compiled already", "torch==2.6.0; flashinfer-python; flashinfer-jit-cache", "550", "A100", "", "ok", nil},
		{"compiles when installed", "torch==2.6.0; pytorch3d", "550", "A100", "", "warn", []string{"pytorch3d is compiled when"}},
		{"an index of its wheels", "-f https://data.pyg.org/whl/torch-2.6.0+cu124.html; torch==2.6.0; torch-scatter", "550", "A100", "", "ok", nil},
		{"no nvcc to lock", "torch==1.6.0; mmcv-full", "470", "V100", "", "warn", []string{"none to lock before CUDA 11", "!add nvcc"}},
	}
}

func ptxCases() []lockCase {
	return []lockCase{
		{"only PTX, for a newer driver", "ctranslate2==4.8.1", "550", "H100", "", "warn",
			[]string{`ctranslate2 4.8.1 reaches H100 \(sm_90\) only through PTX of CUDA 12.8, which driver 550 cannot`}},
		{"only PTX, which the driver takes", "ctranslate2==4.8.1", "570", "H100", "", "ok", nil},
		{"some kernels only as PTX", "vllm==0.16.0", "570", "RTX 5090", "", "warn",
			[]string{`vllm 0.16.0 has some kernels for RTX 5090 .* PTX of CUDA 12.9, which needs driver 575`}},
		{"those kernels on a new driver", "vllm==0.16.0", "575", "RTX 5090", "", "ok", nil},
		{"NVVM newer than the driver", "numba==0.61.0", "535", "A10", "[libraries]\ncuda = \"12.6\"", "warn",
			[]string{"NVVM of CUDA 12.6, whose PTX driver 535 rejects.* or run `gpuenv add cuda@12.2`"}},
		{"NVVM that a framework holds", "torch==2.8.0; numba==0.61.0", "550", "A10", "", "warn",
			[]string{`NVVM of CUDA 12.8.* update to driver 570`, "!gpuenv add cuda"}},
		{"NVVM left open", "numba==0.61.0", "535", "A10", "", "ok", []string{`nvcc 12.2`}},
		{"PTX that is known to fail", "tensorflow==2.18.1", "575", "RTX 5080", "", "warn", []string{"INVALID_PTX"}},
		{"that build on an older GPU", "tensorflow==2.18.1", "575", "RTX 4080", "", "ok", nil},
	}
}

func extensionCases() []lockCase {
	const flashForTorch24 = "flash-attn @ https://example.org/flash_attn-2.6.3+cu123torch2.4cxx11abiFALSE-cp311-cp311-linux_x86_64.whl"
	return []lockCase{
		{"a companion of another release", "torch==2.4.1; torchvision==0.18.1", "550", "A100", "", "warn",
			[]string{"install torchvision==0.19.1", "!will not load"}},
		{"a companion for another CUDA major", cu128Index + "torch==2.11.0+cu128; torchaudio==2.11.0+cu130", "580", "A100", "", "warn",
			[]string{`requirements.txt:3: torchaudio 2.11.0\+cu130 is built for CUDA 13, .* install its cu128 build`}},
		{"PyPI's companion beside another variant", "torch==2.5.1+cu118; xformers==0.0.28.post3", "550", "A100", "", "warn",
			[]string{`xformers 0.0.28.post3 is built for CUDA 12, and torch 2.5.1\+cu118 for CUDA 11`}},
		{"companions from one index", cu118Index + "torch==2.5.1; torchvision==0.20.1; xformers==0.0.28.post3", "550", "A100", "", "ok", nil},
		{"xformers for another release", "torch==2.5.1; xformers==0.0.27", "550", "A100", "", "warn",
			[]string{`xformers ==0.0.27 needs torch ==2.3.1`, "!will not load"}},
		{"torchcodec for another release", "torch==2.8.0; torchcodec==0.4.0", "570", "A100", "", "warn",
			[]string{`torchcodec 0.4.0 is built for torch ==2.7.\*.* ask for torchcodec(>=0.6,<0.8|<0.8,>=0.6)`}},
		{"a wheel that names its torch", "torch==2.5.1; " + flashForTorch24, "550", "A100", "", "warn", []string{`needs torch ==2.4`}},
		{"NPP for the index's torchcodec", cu128Index + "torch==2.8.0; torchcodec", "570", "A100", "", "ok",
			[]string{`name = "npp"\nversion = "12\.`, `needed_by = \["torchcodec"\]`}},
		{"NPP for PyPI's CUDA build", "torch==2.11.0; torchcodec==0.11.0", "580", "A100", "", "ok", []string{`name = "npp"\nversion = "13\.`}},
		{"no NPP for a CPU build", "torch==2.8.0; torchcodec==0.7.0", "570", "A100", "", "ok", []string{"!npp"}},
		{"no NPP for a release without it", "torch==2.12.0; torchcodec==0.14.0", "580", "A100", "", "warn", []string{"!npp", "!torchcodec"}},
		{"an older plugin", "jax==0.8.1; jaxlib==0.8.1; jax-cuda13-plugin==0.8.0", "580", "H100", "", "refuse",
			[]string{"jaxlib 0.8.1 and jax-cuda13-plugin 0.8.0", "hint: ask for jax-cuda13-plugin==0.8.1 at requirements.txt:3"}},
		{"a plugin beside jax alone", "jax==0.8.1; jax-cuda13-plugin==0.8.0", "580", "H100", "", "warn", []string{"install jax-cuda13-plugin==0.8.1"}},
		{"a jaxlib that does not check", "jax==0.4.35; jaxlib==0.4.34; jax-cuda12-plugin==0.4.35", "580", "H100", "", "ok", nil},
		{"bitsandbytes without that CUDA", "torch==2.5.1; bitsandbytes==0.42.0", "550", "A100", "", "warn",
			[]string{"no binary for CUDA 12.4.* such as 0.43.1"}},
		{"bitsandbytes without that GPU", "torch==2.8.0; bitsandbytes==0.46.0", "570", "V100", "", "warn", []string{"no kernels for V100"}},
	}
}

func gpuSupportCases() []lockCase {
	return []lockCase{
		{"TensorRT before the GPU", "tensorrt-cu12==10.3.0", "570", "B200", "", "refuse", []string{"hint: tensorrt-cu12 10.8"}},
		{"TensorRT after the GPU", "tensorrt==10.9.0.34", "570", "V100", "", "refuse", []string{"dropped Volta", "hint: tensorrt 10.4"}},
		{"TensorRT left open", "tensorrt<10.9", "570", "V100", "", "ok", []string{`\+ tensorrt 10.4`}},
		{"Paddle before the GPU", paddleIndex + "cu126/; paddlepaddle-gpu==3.3.1", "575", "RTX 5070 Ti", "", "refuse",
			[]string{"built with CUDA 12.6, and code for sm_120 came with CUDA 12.8", `hint: paddlepaddle-gpu 3.3.1\+cu129`}},
		{"Paddle on its own GPUs", paddleIndex + "cu126/; paddlepaddle-gpu==3.3.1", "575", "RTX 4070 Ti", "", "ok", nil},
		{"unknown PTX", "llama-cpp-python==0.3.35+cu124", "575", "RTX 5090", "", "warn", []string{"may not run on RTX 5090"}},
		{"unknown code", "nvidia-dali-cuda120==1.22.0", "575", "B200", "", "warn", []string{"does not know whether .* has code for B200"}},
		{"unknown code is no fix", "llama-cpp-python==0.3.35+cu118", "580", "B200", "", "refuse",
			[]string{`hint: llama-cpp-python 0.3.35\+cu130 fits`}},
		{"kernels compiled at run time", "cupy-cuda12x==13.6.0", "575", "B200", "", "ok", nil},
		{"flash-attn on Volta", "torch==2.6.0; flash-attn", "550", "V100", withNVCC, "warn", []string{"flash-attn has no kernels for V100"}},
		{"flash-attn 1 on Turing", "torch==2.0.1; flash-attn==1.0.9", "550", "T4", withNVCC, "ok", nil},
		{"an ambiguous name", "torch", "550", "RTX 4000", "", "bad input", []string{`Quadro RTX 4000 \(sm_75\) or RTX 4000 Ada \(sm_89\)`}},
		{"Jetson's index", jetsonIndex + "torch<2.10", "540.4.0", "Orin", onJetson, "ok",
			[]string{`torch 2.9.1 \(cu126\)`, `name = "cudss"\nversion = "0\.`, "pip install torch==2.9.1 --index-url https://pypi.jetson-ai-lab.io/jp6/cu126"}},
		{"Jetson's index before cuDSS", jetsonIndex + "torch==2.7.0", "540.4.0", "Orin", onJetson, "ok", []string{"!cudss"}},
		{"an older JetPack", jetsonIndex + "torch==2.7.0", "540.3.0", "Orin", onJetson, "warn", []string{"before driver 540.4.0"}},
	}
}

// offlineWorld is a machine with only the built-in tables.
func offlineWorld(t *testing.T) *world {
	w := newWorld(t)
	w.unsetenv("GPUENV_INDEX")
	w.setenv("GPUENV_OFFLINE", "1")
	return w
}

// judgeLock locks, and gives the outcome with all that was printed and written.
func judgeLock(w *world) (outcome, text string) {
	got := w.finish(w.command(gpuenvPath, "lock"))
	switch {
	case got.status == 1:
		return "refuse", got.stderr
	case got.status == 2:
		return "bad input", got.stderr
	case got.status != 0:
		w.t.Fatalf("exit status %d\n%s", got.status, got.stderr)
	}
	w.exits(0, gpuenvPath, "lock", "--check")
	if text = got.stderr + w.read("gpuenv.lock"); strings.Contains(got.stderr, "warning: ") {
		return "warn", text
	}
	return "ok", text
}

func (c lockCase) write(w *world) {
	const manifest = "[python]\nfrom = [\"requirements.txt\"]\n[target]\ndriver = %q\ngpus = [%q]\n%s\n"
	w.write("gpuenv.toml", fmt.Sprintf(manifest, c.driver, c.gpu, c.manifest))
	w.write("requirements.txt", strings.ReplaceAll(c.requirements, "; ", "\n")+"\n")
}

func TestLockForeseesFaults(t *testing.T) {
	for _, cases := range [][]lockCase{lateCompilerCases(), ptxCases(), extensionCases(), gpuSupportCases()} {
		for _, c := range cases {
			t.Run(c.name, func(t *testing.T) {
				t.Parallel()
				w := offlineWorld(t)
				c.write(w)
				outcome, text := judgeLock(w)
				if outcome != c.outcome {
					t.Errorf("the outcome is %q, want %q:\n%.1500s", outcome, c.outcome, text)
				}
				w.match(text, c.says...)
			})
		}
	}
}

func TestOrdinaryProjectsLockWithoutWarnings(t *testing.T) {
	for _, requirements := range []string{
		"torch", "torch; torchvision; torchaudio; torchcodec; xformers", "vllm", "jax[cuda13]", "tensorflow[and-cuda]",
		"cupy-cuda12x", "onnxruntime-gpu==1.22.0", "faster-whisper", "xgboost", "tensorrt", "numba",
		"torch==2.9.1; torchvision==0.24.1; torchaudio==2.9.1; triton==3.5.1; bitsandbytes",
	} {
		for _, gpu := range []string{"RTX 4090", "H100"} {
			t.Run(requirements+" on "+gpu, func(t *testing.T) {
				t.Parallel()
				w := offlineWorld(t)
				lockCase{requirements: requirements, driver: "620", gpu: gpu}.write(w)
				if outcome, text := judgeLock(w); outcome != "ok" {
					t.Errorf("%.1500s", text)
				}
			})
		}
	}
}

// The sample of public reports lies beside the repository, and is no part of it.
func TestLockOnSampleReports(t *testing.T) {
	files, _ := filepath.Glob("../../../shared/cases/reports/*/case.json")
	if len(files) == 0 {
		t.Skip("the sample of reports is not there")
	}
	for _, file := range files {
		var sample struct {
			Lock *struct{ Outcome, Says string }
		}
		data, err := os.ReadFile(file)
		if err == nil {
			err = json.Unmarshal(data, &sample)
		}
		if err != nil {
			t.Fatal(err)
		}
		if sample.Lock == nil {
			continue
		}
		t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) {
			w := offlineWorld(t)
			for _, name := range []string{"gpuenv.toml", "requirements.txt"} {
				data, err := os.ReadFile(filepath.Join(filepath.Dir(file), name))
				w.check(err)
				w.write(name, string(data))
			}
			if outcome, text := judgeLock(w); outcome != sample.Lock.Outcome || !strings.Contains(text, sample.Lock.Says) {
				t.Errorf("the outcome is %q, want %q with %q:\n%.1500s", outcome, sample.Lock.Outcome, sample.Lock.Says, text)
			}
		})
	}
}
