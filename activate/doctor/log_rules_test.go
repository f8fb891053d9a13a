package doctor

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"testing"

	"gpuenv/resolver/table"
)

func examplesIn(row table.Row) []string {
	return strings.Split(strings.NewReplacer(`\n`, "\n", `\t`, "\t").Replace(row.Text("example")), " ¶ ")
}

func TestRulesAreWellFormed(t *testing.T) {
	kinds := []Kind{
		missingSoname, notOnPath, envNotInherited, unversionedMissing, shadowed, mixedSublibraries, versionConflict,
		wheelsOverwrite, twoMajors, stubDriver, driverTooOld, driverMismatch, archUnsupported, ptxTooNew, jitToolchain,
		buildToolchain, builtForOther, cpuOnlyBuild, containerCapability, notTheStack, knownFault, unreadable,
		missingSystemLib, hostTooOld, hostState,
	}
	forbidden := regexp.MustCompile(`sudo|ln -s|gpuenv (lock|add|shell)`)
	placeholder, notText := regexp.MustCompile(`\{(\w+)\}`), regexp.MustCompile(`\\.|\?P<`)
	for _, r := range rules() {
		if text := notText.ReplaceAllString(r.pattern().String(), "") + strings.Join(r.cues, ""); text != lowerASCII(text) {
			t.Errorf("%s: a capital letter never matches", r.cues)
		}
		if r.byNumber != nil {
			continue
		}
		if !slices.Contains([]lineRole{cause, symptom, noise}, r.role) {
			t.Errorf("%s: unknown role %q", r.cues, r.role)
		}
		for _, kind := range append(slices.Clone(r.kinds), string(r.alone)) {
			if !slices.Contains(kinds, Kind(kind)) || r.severity.rank() < 0 {
				t.Errorf("%s: unknown kind %q or severity %q", r.cues, kind, r.severity)
			}
		}
		groups := append(r.pattern().SubexpNames(), "cuda")
		for _, used := range placeholder.FindAllStringSubmatch(r.summary+r.fix+strings.Join(r.lock, " "), -1) {
			if !slices.Contains(groups, used[1]) {
				t.Errorf("%s: the pattern has no group %s", r.cues, used[1])
			}
		}
		hasCommandBesideLock := len(r.lock) > 0 && strings.Contains(r.fix, "\n")
		if r.fix == "" || forbidden.MatchString(r.fix) || hasCommandBesideLock {
			t.Errorf("%s: bad fix %q", r.cues, r.fix)
		}
	}
}

func TestEveryExampleReachesItsRow(t *testing.T) {
	var rows []table.Row
	for _, text := range ruleTables() {
		rows = append(rows, table.Read(text, func(row table.Row) table.Row { return row })...)
	}
	for _, row := range rows {
		pattern := logPattern(row.Text("pattern"))().String()
		check := func(how, log string) {
			clues := factsOf(t, log).clues
			if len(clues) != 1 || clues[0].pattern().String() != pattern {
				t.Errorf("%s: %q\ngives %q\nwant %q", how, log, summariesOf(logFacts{clues: clues}, noise, cause, symptom),
					row.Text("summary"))
			} else if c := clues[0]; strings.Contains(c.fill(c.summary+c.fix+strings.Join(c.lock, " ")), "{") {
				t.Errorf("%s: %q leaves a gap in %q", how, log, c.fill(c.summary))
			}
		}
		for _, example := range examplesIn(row) {
			check("capitals", strings.ToUpper(example))
			for name, wrap := range logWrappers {
				check(name, wrap(example))
			}
		}
	}
}

// sampleOf writes a text that a pattern would match, but for its anchors.
func sampleOf(re *syntax.Regexp, random *rand.Rand) (text string) {
	switch re.Op {
	case syntax.OpLiteral:
		return string(re.Rune)
	case syntax.OpCharClass:
		if slices.Contains(re.Rune, ' ') {
			return " "
		}
		return string(re.Rune[2*random.IntN(len(re.Rune)/2)])
	case syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		return "~"
	case syntax.OpAlternate:
		return sampleOf(re.Sub[random.IntN(len(re.Sub))], random)
	case syntax.OpStar, syntax.OpQuest:
		return strings.Repeat(sampleOf(re.Sub[0], random), random.IntN(2))
	case syntax.OpRepeat:
		return strings.Repeat(sampleOf(re.Sub[0], random), max(re.Min, random.IntN(2)))
	}
	for _, sub := range re.Sub {
		text += sampleOf(sub, random)
	}
	return text
}

// A branch of a pattern that has no cue would never be tried.
func TestEveryMatchHasACue(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for i, r := range rules() {
		tree, err := syntax.Parse(r.pattern().String(), syntax.Perl)
		if err != nil {
			t.Fatal(err)
		}
		for range 200 {
			sample := sampleOf(tree, random)
			if cued, _ := logCues().find(sample, 0, nil); !slices.Contains(cued, i) {
				t.Errorf("%q has none of the cues %q", sample, r.cues)
				break
			}
		}
	}
}

func TestEveryStatusIsKnownByNameMessageAndNumber(t *testing.T) {
	meanings, used := statusMeanings(), map[string]bool{}
	for _, s := range libraryStatuses() {
		meaning := meanings[slices.IndexFunc(meanings, func(m statusMeaning) bool { return m.covers(s) })]
		for _, name := range meaning.names {
			used[name] = used[name] || statusMeaning{names: []string{name}}.covers(s)
		}
		want := strings.ReplaceAll(meaning.summary, "{status}", s.name)
		if got := summariesOf(factsOf(t, "got "+s.name+"."), meaning.role); !slices.Equal(got, []string{want}) {
			t.Errorf("%s gives %q, want %q", s.name, got, want)
		}
		owner := strings.NewReplacer("runtime", "CUDA", "driver", "CUDA driver").Replace(s.api)
		for _, said := range []string{s.message, fmt.Sprint(s.number)} {
			isMatchable := said != "" && len(said) != len("10000")
			if log := owner + " error: " + said; isMatchable && len(factsOf(t, log).clues) != 1 {
				t.Errorf("%q is not known", log)
			}
		}
	}
	for _, m := range meanings {
		for _, name := range m.names {
			if !used[name] {
				t.Errorf("no status gets its meaning from %s", name)
			}
		}
	}
}

func TestStatusesMeanWhatTheirLibrarySays(t *testing.T) {
	for log, want := range map[string]string{
		"CUDA error 802":                 "Fabric Manager",
		"cuInit: 803":                    "does not fit the kernel module",
		"cudaGetDeviceCount returned 35": "no driver that is new enough",
		"nvml error (999)":               "NVML_ERROR_UNKNOWN",
		"nvml error (2)":                 "NVML_ERROR_INVALID_ARGUMENT",
		"CUDA error (2)":                 "ran out of memory",
		"cudnn status 1002":              "two cuDNN releases",
		"pynvml.NVMLError_NotSupported: Not Supported":      "only watches",
		"CUBLAS_STATUS_ARCH_MISMATCH":                       "a feature that the GPU lacks",
		"cuInit: 803\nGPUs were not found":                  "does not fit the kernel module",
		"CUDA error 803 GPU 0":                              "does not fit the kernel module",
		"init_nvml failed: Driver Not Loaded":               "module is not loaded",
		"cuInit ok; cudaMalloc failed: out of memory":       "ran out of memory",
		"cudnn status 4":                                    "CUDNN_STATUS_INTERNAL_ERROR",
		"pynvml.NVMLError_LibraryNotFound":                  "libnvidia-ml",
		"CUDA error: the resource allocation failed":        "CUBLAS_STATUS_ALLOC_FAILED",
		"CUDA error: invalid device symbol":                 "cudaErrorInvalidSymbol",
		"ncclUnhandledCudaError: Cuda failure 802":          "Fabric Manager",
		"NCCL error in: a.cpp:1, unhandled system error, x": "ncclSystemError",
	} {
		if got := summariesOf(factsOf(t, log), cause, symptom); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%q gives %q, want %s", log, got, want)
		}
	}
	table.Read(logTable("status-owners.tsv"), func(row table.Row) bool {
		for _, example := range examplesIn(row) {
			if clues := factsOf(t, example).clues; len(clues) != 1 || clues[0].groups["number"] == "" {
				t.Errorf("%q gives no status by its number", example)
			}
		}
		return true
	})
}

func TestEveryExampleHasItsShape(t *testing.T) {
	i := 0
	table.Read(logTable("failure-shapes.tsv"), func(row table.Row) bool {
		for _, example := range examplesIn(row) {
			if rank, _ := shapeOf(newLogLine(example, logLine{}), -1); rank != failureShapes()[i].rank || rank < 0 {
				t.Errorf("%q has rank %d, want %s", example, rank, row.Text("rank"))
			}
		}
		i++
		return true
	})
}

const healthyLines = `epoch 1: loss 0.999, error 802, step 999
| NVIDIA-SMI 550.54.15    Driver Version: 550.54.15    CUDA Version: 12.4     |
Is CUDA available: True
Is debug build: False
ld: warning: librt.so.1, needed by /usr/local/cuda/lib64/libcufile.so, not found (try using -rpath or -rpath-link)
Applied providers: ['CPUExecutionProvider'], with options: {}
"OOMKilled": false,
oom_kill 0
CUDA used to build PyTorch: 12.4
Built with CUDA 12.4 for sm_80, sm_90
PyTorch built with: CUDA Runtime 12.4, cuDNN 90.1 (built against CUDA 12.4)
ggml_cuda_init: found 1 CUDA devices: NVIDIA A100, compute capability 8.0, VMM: yes
Created device /device:GPU:0 with 38367 MB memory: name: A100, compute capability: 8.0
Loaded cuDNN version 90300
n:1:1 [0] NCCL INFO cudaDriverVersion 12040
n:1:1 [0] NCCL INFO NCCL_TIMEOUT set by environment to 600
n:1:1 [0] NCCL INFO Bootstrap timings total 0.1, timeout: 30
NVRM: loading NVIDIA UNIX x86_64 Kernel Module  550.54.15
nv-fabricmanager[1]: Successfully configured all the available GPUs and NVSwitches to route NVLink traffic.
cuInit: 0
cudaGetDeviceCount returned 0
cudaGetDeviceCount: 2
cudaGetDeviceCount returned 2 devices
cudaGetDeviceCount returned 1 device
cudaGetDeviceCount returned 2 GPU(s)
config {'use_nvml': True, 'timeout': 1800}
tests/test_a.py::test_to_cuda FAILED [ 34%]
Namespace(use_nvml=True, timeout=1800, cusparse=True, not supported=0)
CUDA driver version: 12.4
CUDA status: 2 devices ready
status == CUDNN_STATUS_SUCCESS
Requirement already satisfied: nvidia-cudnn-cu12==9.1.0.70 in /v (from torch) (9.1.0.70)
Collecting nvidia-nccl-cu12==2.21.5 (from torch)
-- Found CUDAToolkit: /usr/local/cuda/include (found version "12.4.131")
-- The CUDA compiler identification is NVIDIA 12.4.131
nvcc -gencode arch=compute_80,code=sm_80 --threads 4 -c k.cu
ptxas info    : Compiling entry function 'k' for 'sm_80'
libcudart.so.12 => /usr/local/cuda/lib64/libcudart.so.12 (0x00007f00)
Successfully opened dynamic library libcudart.so.11.0
cp: cannot create regular file '/usr/local/cuda/lib64/x': Operation not permitted
OSError: [Errno 22] Invalid argument
fatal: out of memory
curl: (22) The requested URL returned error: 404
sd 0:0:0:0: device not ready
The server requires a password for the user pascal
ModuleNotFoundError: No module named 'yaml'
AttributeError: 'NoneType' object has no attribute 'cuda'
The ODBC driver version 17 is too old
This binary was not compiled with SSL support
ValueError: the model requires 2 inputs, got sm_batch`

func TestHealthyAndUnrelatedLinesAreNoClues(t *testing.T) {
	for _, log := range append(strings.Split(healthyLines, "\n"), healthyLines) {
		if got := summariesOf(factsOf(t, log), noise, cause, symptom); len(got) > 0 {
			t.Errorf("%q gives %q", log, got)
		}
	}
}
