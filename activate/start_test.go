package activate

import (
	"os"
	"testing"

	"gpuenv/resolver/problem"
)

func TestProgramIsFoundAsAShellFindsIt(t *testing.T) {
	top := t.TempDir()
	for _, name := range []string{"folder/tool/file", "data/tool", "bin/tool"} {
		writeFile(t, top+"/"+name, "")
	}
	must(t, os.Chmod(top+"/bin/tool", 0o755))
	if got, err := findProgram("tool", top+"/folder:"+top+"/data:"+top+"/bin"); got != top+"/bin/tool" {
		t.Errorf("found %q, %v", got, err)
	}
	for folder, want := range map[string]problem.Status{"/folder": statusNotFound, "/data": statusCannotRun} {
		_, err := findProgram("tool", top+folder)
		if err == nil || problem.StatusOf(cannotStart("tool", err)) != want {
			t.Errorf("with only %s: got %v, want the status %d", folder, err, want)
		}
	}
}
