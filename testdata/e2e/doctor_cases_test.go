package e2e

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gpuenv/testdata/standin"
)

// publicCase is a case.json: a public report's host, and the kinds that are right for its log.
type publicCase struct {
	Kind, Cause, Fix string
	Also             []string
	Host             struct{ Driver, GPU, Capability string }
}

// TestDoctorOnPublicLogs scores the doctor on folders of reports, each with a log.txt and a case.json.
// It gets the log and the reporter's driver and GPU, and none of the packages. Run it with -v to see each fix.
func TestDoctorOnPublicLogs(t *testing.T) {
	const toleratedMisses = 2 // some logs cannot be told apart without the packages
	dir := cmp.Or(os.Getenv("GPUENV_TEST_REPORTS"), "../../../shared/cases/reports")
	files, _ := filepath.Glob(filepath.Join(dir, "*", "case.json"))
	if len(files) == 0 {
		t.Skip("there are no reports in", dir)
	}
	right := 0
	for _, file := range files {
		c := newClinic(t)
		folder, err := filepath.Abs(filepath.Dir(file))
		c.check(err)
		var want publicCase
		c.check(json.Unmarshal([]byte(c.read(filepath.Join(folder, "case.json"))), &want))
		if host := want.Host; host.Driver != "" && host.Driver[0] <= '9' {
			c.machine(standin.Host{Driver: host.Driver, GPUs: []standin.GPU{{Name: host.GPU, Capability: host.Capability}}})
		}
		c.setenv("GPUENV_INDEX", "")
		c.setenv("GPUENV_OFFLINE", "1")
		d := c.diagnose("--log", filepath.Join(folder, "log.txt"))
		got, verdict := finding{Kind: "unexplained"}, "MISS"
		if d.Explained != nil && *d.Explained {
			got = d.Findings[0]
		}
		if got.Kind == want.Kind || slices.Contains(want.Also, got.Kind) {
			right, verdict = right+1, "ok"
		}
		t.Logf("%s %s: %s, want %s\n  says: %s\n  fix:  %s\n  want: %s",
			verdict, filepath.Base(folder), got.Kind, want.Kind, got.Summary, got.Fix, want.Fix)
	}
	if t.Logf("%d of %d", right, len(files)); right < len(files)-toleratedMisses {
		t.Fail()
	}
}
