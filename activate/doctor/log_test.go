package doctor

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func factsOf(t testing.TB, log string) logFacts {
	t.Helper()
	facts, err := readLog(iotest.HalfReader(strings.NewReader(log)))
	if err != nil {
		t.Fatal(err)
	}
	return facts
}

// summariesOf lists what the clues of some roles say.
func summariesOf(facts logFacts, roles ...lineRole) (all []string) {
	for _, c := range facts.clues {
		for _, role := range roles {
			if c.role == role {
				all = append(all, c.fill(c.summary))
			}
		}
	}
	return all
}

func eachLine(log string, wrap func(number int, line string) string) string {
	var wrapped strings.Builder
	for i, line := range strings.Split(log, "\n") {
		wrapped.WriteString(wrap(98+i, line) + "\n")
	}
	return wrapped.String()
}

func asJSON(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func prefixed(format string) func(string) string {
	return func(log string) string {
		return eachLine(log, func(number int, line string) string { return fmt.Sprintf(format, number) + line })
	}
}

// logWrappers show a log as other programs pass it on.
var logWrappers = map[string]func(log string) string{
	"plain":    func(log string) string { return log },
	"torchrun": prefixed("[rank%d]: "),
	"Ray":      prefixed("\x1b[36m(Worker pid=%d, ip=10.0.0.1)\x1b[0m "),
	"vLLM":     prefixed("(EngineCore pid=1) ERROR 01-02 03:04:%d [core.py:1] "),
	"journald": prefixed("Jan 02 03:04:%d node python[7]: "),
	"BuildKit": prefixed("#12 3.%d "),
	"syslog":   func(log string) string { return "app: " + strings.ReplaceAll(log, "\n", "#012") },
	"JSON":     func(log string) string { return `{"level":"error","msg":` + asJSON(log) + `,"n":1}` },
	"JSON twice": func(log string) string {
		return `{"body":` + asJSON(`{"msg":`+asJSON("output:\n"+log+"\n")+`}`) + `}`
	},
	"Docker's file": func(log string) string {
		return eachLine(log, func(_ int, line string) string {
			return `{"log":` + asJSON(line+"\n") + `,"stream":"stderr","time":"2025-01-02T03:04:05Z"}`
		})
	},
	"a web page": func(log string) string { return strings.ReplaceAll(log, " ", "\u00a0") },
	"colour":     func(log string) string { return strings.ReplaceAll(log, ": ", "\x1b[0m: \x1b[1;31m") },
}

func TestLogsInAnyShape(t *testing.T) {
	const line = "OSError: libcudnn.so.9: cannot open shared object file"
	logs := map[string]string{
		"a progress bar":    "10%\r20%\r" + line + "\r\n",
		"UTF-16":            "\xff\xfe" + strings.Join(strings.Split(line+"\r\n", ""), "\x00"),
		"after a long line": strings.Repeat("x", 5*maxLine/2) + "\n" + line,
		"from every rank":   strings.Repeat("[rank] "+line+"\n", 1000),
		"wrapped in three":  prefixed("[rank%d]: ")("OSError: libcudnn.so.9:\ncannot open\nshared object file"),
	}
	for shift := range len(line) {
		logs[fmt.Sprint("at a long line's cut ", shift)] = strings.Repeat("x", maxLine-shift-1) + " " + line
		logs[fmt.Sprint("at its overlap ", shift)] = strings.Repeat("x", maxLine-lineOverlap-shift-1) + " " + line +
			strings.Repeat(" x", maxLine)
		logs[fmt.Sprint("cut by a terminal ", shift)] = strings.Repeat("x", 79-shift) + " " + line[:shift] +
			"\n" + line[shift:]
	}
	for name, log := range logs {
		clues := factsOf(t, log).clues
		if len(clues) != 1 || clues[0].groups["lib"] != "libcudnn.so.9" || len(clues[0].line) > 300 {
			t.Errorf("%s: %+v", name, clues)
		}
	}
}

func TestLogGroups(t *testing.T) {
	for log, want := range map[string]map[string]string{
		"OSError: /opt/A/libGL.so.1: cannot open shared object file": {"lib": "/opt/A/libGL.so.1"},
		"/l/libc.so.6: version `GLIBC_2.32' not found (required by /v/K.so)": {
			"file": "/l/libc.so.6", "wanted": "GLIBC_2.32", "user": "/v/K.so",
		},
		"ImportError: /v/k.so: undefined symbol: _ZN3c105ErrorE":        {"file": "/v/k.so", "symbol": "_ZN3c105ErrorE"},
		"Found GPU0 Tesla P40 which is of compute capability (CC) 6.1.": {"sm": "61"},
		"driver on your system is too old (found version 12090)":        {"level": "12090", "cuda": "12.9"},
		"Driver does not support the required nvenc API version. Required: 13.0\n" +
			"The minimum required Nvidia driver for nvenc is 570.0 or newer": {"driver": "570"},
		"CUDA error 209\nRTX 5090 with CUDA capability sm_120 is not compatible": {"sm": "120"},
	} {
		clues := factsOf(t, log).clues
		if len(clues) != 1 {
			t.Errorf("%q has %d clues", log, len(clues))
			continue
		}
		for name, value := range want {
			if got := clues[0].groups[name]; got != value {
				t.Errorf("%q: %s is %q, want %q", log, name, got, value)
			}
		}
	}
}

func TestWarningsProveNoFailure(t *testing.T) {
	const missing = "libcudart.so.12: cannot open shared object file"
	for log, want := range map[string]Severity{
		"WARNING " + missing:                                      warning,
		"a.py:3: UserWarning: " + missing:                         warning,
		"{'level': 'WARNING', 'msg': '" + missing:                 warning,
		"10:00:00,1-warning-app: " + missing:                      warning,
		`{"msg": "` + missing + `", "level": "warning"}`:          warning,
		"[2025/01/02][warning] " + missing:                        warning,
		`{"file":"/a/b.go:3","level":"warning","msg":"` + missing: warning,
		"[WARN] " + missing:                                       warning,
		"W0102 10:00:00.1 x.cc:3] " + missing:                     warning,

		"n:1:1 [0] NCCL WARN " + missing:                                                 failure,
		"rank 0 | a.c:3: warning: x\nrank 0 | ./a: " + missing:                           failure,
		"ImportError: " + missing + " (log_level=warning)":                               failure,
		"OSError: /home/warning-detector/" + missing:                                     failure,
		"WARNING " + missing + "\nstarting\nImportError: " + missing:                     failure,
		"ImportError: " + missing + "\nstarting\nWARNING " + missing:                     failure,
		fmt.Sprintf("%100s\n12:00 WARNING it ends", missing):                             failure,
		"UserWarning: The NVIDIA driver on your system is too old (found version 11040)": failure,
	} {
		for wrapper, wrap := range logWrappers {
			if clues := factsOf(t, wrap(log)).clues; len(clues) != 1 || clues[0].gravity() != want {
				t.Errorf("%q in %s: %+v, want one %s", log, wrapper, clues, want)
			}
		}
	}
}

func TestLogFloodHidesNoCause(t *testing.T) {
	var log strings.Builder
	log.WriteString("libfirst.so.1: cannot open shared object file\n")
	for i := range 2000 {
		fmt.Fprintf(&log, "NCCL INFO Plugin %d not found\nNVRM: Xid (PCI:0): %d, pid=1\n", i, 1000+i)
		fmt.Fprintf(&log, "libplugin%d.so: cannot open shared object file\n", i)
	}
	log.WriteString("liblast.so.1: cannot open shared object file\nCUDA error 802\n")
	facts := factsOf(t, log.String())
	causes := summariesOf(facts, cause)
	if len(facts.clues) > 3*maxCluesPerRule || len(causes) != maxCluesPerRule+1 {
		t.Fatalf("%d clues, of which %d are causes", len(facts.clues), len(causes))
	}
	for i, want := range map[int]string{0: "libfirst", maxCluesPerRule - 1: "liblast", maxCluesPerRule: "Fabric Manager"} {
		if !strings.Contains(causes[i], want) {
			t.Errorf("cause %d is %q, want %s", i, causes[i], want)
		}
	}
}

func TestLogWithoutLineBreaksKeepsItsCause(t *testing.T) {
	log := "Unable to register cuDNN factory " + strings.Repeat("step ", 100) + `File "a.py", line 1, in f ` +
		"RuntimeError: CUDA error: no kernel image is available for execution on the device"
	if causes := summariesOf(factsOf(t, log), cause); len(causes) != 1 {
		t.Errorf("causes: %q", causes)
	}
}

func TestQuotedSourceIsNoCause(t *testing.T) {
	const frame = "Traceback (most recent call last):\n  File \"a.py\", line 3, in f\n"
	for name, code := range map[string]string{
		"raise":     frame + `    raise RuntimeError("Torch not compiled with CUDA enabled")` + "\n",
		"any code":  frame + "    check(status != CUDA_ERROR_NO_DEVICE)\n    ^^^^^^^^^^^^^\n",
		"two lines": frame + "    fail(\n        'CUDA out of memory'\n    )\n",
		"no indent": "File \"a.py\", line 3, in f\n" + `assert ok, "CUDA out of memory"` + "\n",
		"IPython": "File ~/a.py:3, in f()\n      2 if status == CUDA_ERROR_NO_DEVICE:\n" +
			"----> 3     stop('CUDA out of memory')\n",
		"GCC":      "a.h:40:10: warning: it may fall through\n   40 |     case CUBLAS_STATUS_ARCH_MISMATCH:\n      |     ^~~~\n",
		"one line": `File "a.py", line 3, in f raise RuntimeError("CUDA out of memory") `,
	} {
		for wrapper, wrap := range logWrappers {
			facts := factsOf(t, wrap(code+"ImportError: libnuma.so.1: cannot open shared object file"))
			if len(facts.clues) != 1 || facts.clues[0].groups["lib"] != "libnuma.so.1" {
				t.Errorf("%s in %s: %q", name, wrapper, summariesOf(facts, cause, symptom))
			}
		}
	}
}

func TestLikeliestLine(t *testing.T) {
	const frame = "Traceback (most recent call last):\n  File \"a.py\", line 3, in f\n    go()\n"
	const chain = "\nDuring handling of the above exception, another exception occurred:\n\n"
	for _, c := range []struct{ name, log, want string }{
		{"the root of a chain", frame + "KeyError: 'lr'\n" + chain + frame + "ValueError: bad config", "KeyError: 'lr'"},
		{"an exception of any name", "Error: retrying\n" + frame + "app.Refused: no", "app.Refused: no"},
		{"not the launcher's", frame + "ChildFailedError: rank 1\n" + frame + "TypeError: x", "TypeError: x"},
		{"not a warning's", "WARNING ignoring OSError: busy\nSegmentation fault (core dumped)", "Segmentation fault"},
		{"the first compiler error", "k.cu(1): error: one\nk.cu(2): error: two\nRuntimeError: no", "error: one"},
		{"a cause before its symptom", "thread: [1,0,0] Assertion `i < n` failed.\n" +
			"RuntimeError: CUBLAS_STATUS_NOT_INITIALIZED", "Assertion"},
		{"never noise", "ERROR: Unable to register cuDNN factory\ncould not reach the server", "could not reach"},
		{"never quoted source", frame + `    raise ValueError("failed")` + "\nKilled\nValueError: late", "ValueError: late"},
	} {
		for wrapper, wrap := range logWrappers {
			if got := factsOf(t, wrap(c.log)).likeliest; !strings.Contains(got, c.want) {
				t.Errorf("%s in %s: %q, want %q", c.name, wrapper, got, c.want)
			}
		}
	}
	if got := factsOf(t, "epoch 1: loss 0.9, error=0.1, failed=0\nUnable to register cuFFT factory").likeliest; got != "" {
		t.Errorf("a healthy log's likeliest line is %q", got)
	}
}

func FuzzLog(f *testing.F) {
	f.Add([]byte("The detected CUDA version (12.2) mismatches the version that was used to compile\nPyTorch (11.7)"))
	f.Add([]byte("/x/libcudnn_cnn_infer.so.8: undefined symbol: f, version libcudnn_ops_infer.so.8\n"))
	f.Add([]byte(`{"m":"  File \"a\", line 1\n    raise E(\"x\") OSError: \u001b[1mCUDA error 2\\"}`))
	f.Fuzz(func(t *testing.T, log []byte) {
		facts, err := readLog(bytes.NewReader(log))
		if err != nil {
			t.Fatal(err)
		}
		for _, c := range facts.clues {
			if c.line == "" || c.summary == "" || facts.likeliest == "" && c.role != noise {
				t.Fatalf("clue %+v, likeliest %q", c, facts.likeliest)
			}
		}
	})
}

// BenchmarkLog reads 100 MB. In the log of a training run one line in a hundred is known; in the other, every line is.
func BenchmarkLog(b *testing.B) {
	const step = "[rank3]: 2025-01-02 03:04:05 INFO epoch 1 step %d loss=0.9 lr=1e-4 on cuda:3, GPU memory 21.3 GiB\n"
	const alarm = "[rank3]: ERROR step %d RuntimeError: CUDA error: an illegal memory access was encountered\n"
	for name, period := range map[string]int{"training": 100, "all errors": 1} {
		var megabyte []byte
		for i := 0; len(megabyte) < 1e6; i++ {
			format := step
			if i%period == 0 {
				format = alarm
			}
			megabyte = fmt.Appendf(megabyte, format, i)
		}
		b.Run(name, func(b *testing.B) {
			b.SetBytes(100 * int64(len(megabyte)))
			for b.Loop() {
				var parts []io.Reader
				for range 100 {
					parts = append(parts, bytes.NewReader(megabyte))
				}
				if facts, err := readLog(io.MultiReader(parts...)); err != nil || len(facts.clues) != 1 {
					b.Fatal(facts, err)
				}
			}
		})
	}
}

// BenchmarkLogTables is what the first line of any log costs.
func BenchmarkLogTables(b *testing.B) {
	var cues [][]string
	for _, r := range rules() {
		cues = append(cues, r.cues)
	}
	for b.Loop() {
		statusRules()
		newCueIndex(cues)
	}
}
