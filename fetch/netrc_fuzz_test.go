package fetch

import (
	"strings"
	"testing"
)

func FuzzNetrc(f *testing.F) {
	f.Add("machine a.example login me password \"p \\\"q\"\n# note\nmacdef x\ny\n\ndefault login all password any\n", "pass word")
	f.Fuzz(func(t *testing.T, text, password string) {
		for host := range parseNetrc(text) {
			if host == "" {
				t.Error("a login belongs to no host")
			}
		}
		if strings.Contains(password, "\r\n") { // read as a line's end
			return
		}
		// The first entry for a host counts, whatever follows it.
		quoted := `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(password) + `"`
		login := parseNetrc("machine first.example login me password " + quoted + "\ndefault\n" + text)["first.example"]
		if got, _ := login.Password(); got != password {
			t.Errorf("the password %q is read as %q", password, got)
		}
	})
}
