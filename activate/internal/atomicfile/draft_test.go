package atomicfile

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/process"
)

func TestAWriteRemovesTheDraftsOfEndedProcesses(t *testing.T) {
	child := exec.Command("true")
	if err := child.Run(); err != nil {
		t.Fatal(err)
	}
	ended := process.Self()
	ended.PID = child.Process.Pid
	for name, write := range map[string]func(*os.Root) error{
		"Write":   func(root *os.Root) error { return Write(filepath.Join(root.Name(), "file"), nil) },
		"WriteIn": func(root *os.Root) error { return WriteIn(root, "file", nil) },
		"Symlink": func(root *os.Root) error { return Symlink("target", filepath.Join(root.Name(), "file")) },
	} {
		root, err := os.OpenRoot(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		defer root.Close()
		dead, live := draftPrefix+ended.String()+"-X", draftOf("other")
		for _, err := range []error{root.WriteFile(dead, nil, 0o644), root.WriteFile(live, nil, 0o644), write(root)} {
			if err != nil {
				t.Fatal(err)
			}
		}
		if left := paths.NamesIn(root.Name()); len(left) != 2 || left[0] != live {
			t.Errorf("%s left %q", name, left)
		}
	}
}
