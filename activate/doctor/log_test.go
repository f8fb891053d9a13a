package doctor

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestRulesAreWellFormed(t *testing.T) {
	kinds := []Kind{
		missingSoname, notOnPath, envNotInherited, unversionedMissing, shadowed, mixedSublibraries, versionConflict, wheelsOverwrite, twoMajors, stubDriver,
		driverTooOld, driverMismatch, archUnsupported, ptxTooNew, jitToolchain, buildToolchain, builtForOther, cpuOnlyBuild, containerCapability, notTheStack, knownFault, unreadable,
	}
	for _, r := range rules() {
		groups := append(r.pattern().SubexpNames(), "cuda")
		for _, kind := range append(slices.Clone(r.kinds), string(r.alone)) {
			if !slices.Contains(kinds, Kind(kind)) || r.severity.rank() < 0 {
				t.Errorf("%s: unknown kind %q or severity %q", r.cues, kind, r.severity)
			}
		}
		if !slices.Contains([]lineRole{cause, symptom, noise}, r.role) {
			t.Errorf("%s: unknown role %q", r.cues, r.role)
		}
		for _, used := range regexp.MustCompile(`\{(\w+)\}`).FindAllStringSubmatch(r.summary+r.fix, -1) {
			if !slices.Contains(groups, used[1]) {
				t.Errorf("%s: the pattern has no group %s", r.cues, used[1])
			}
		}
		if r.fix == "" && !slices.Contains(groups, "lib") && !slices.Contains(groups, "input") || strings.Contains(r.fix, "sudo") || strings.Contains(r.fix, "ln -s") {
			t.Errorf("%s: bad fix %q", r.cues, r.fix)
		}
	}
}

func TestLogsInAnyShape(t *testing.T) {
	const line = "OSError: libcudnn.so.9: cannot open shared object file"
	for name, log := range map[string]string{
		"no last newline":      line,
		"a progress bar":       "10%\r20%\r" + line + "\r\n",
		"colour":               "\x1b[31m" + line + "\x1b[0m\n",
		"UTF-16":               "\xff\xfe" + strings.Join(strings.Split(line+"\r\n", ""), "\x00"),
		"after a long line":    strings.Repeat("x", 5*maxLine/2) + "\n" + line,
		"at a long line's cut": strings.Repeat("x ", maxLine/2-10) + line,
		"from every rank":      strings.Repeat("[rank] "+line+"\n", 1000),
	} {
		facts, err := readLog(iotest.HalfReader(strings.NewReader(log)))
		clues := facts.clues
		if err != nil || len(clues) != 1 || clues[0].groups["lib"] != "libcudnn.so.9" || len(clues[0].line) > 300 {
			t.Errorf("%s: %+v, %v", name, clues, err)
		}
	}
}

func FuzzLog(f *testing.F) {
	f.Add([]byte("The detected CUDA version (12.2) mismatches the version that was used to compile\nPyTorch (11.7)"))
	f.Add([]byte("/x/libcudnn_cnn_infer.so.8: undefined symbol: f, version libcudnn_ops_infer.so.8\n"))
	f.Fuzz(func(t *testing.T, log []byte) {
		if facts, err := readLog(bytes.NewReader(log)); err != nil || len(facts.clues) > maxClues {
			t.Fatal(len(facts.clues), err)
		}
	})
}
