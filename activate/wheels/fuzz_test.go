package wheels

import (
	"path/filepath"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// A cloned repository may bring a virtualenv, and a journal in it.
func FuzzJournal(f *testing.F) {
	f.Add(`{"format":1,"env":"default","redirects":[{"component":"cudnn","version":"9.1.0.70","cuda":12,"info":"lib/a.dist-info",
		"folder":"lib/nvidia/cudnn/lib","moved":["libcudnn.so.9"],"links":["libcudnn.so"],"needs":["libcublas.so.12"],"done":true}]}`)
	prefix := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		standin.Tree{journalPath: standin.Text(text)}.Write(t, prefix)
		j, err := readJournal(prefix)
		if err != nil {
			if !strings.Contains(err.Error(), journalPath) {
				t.Errorf("the error does not name the file: %v", err)
			}
			return
		}
		for _, r := range j.Redirects {
			for _, name := range r.Moved {
				if path := filepath.Join(r.Folder, name); !filepath.IsLocal(path) {
					t.Errorf("%q leaves the environment", path)
				}
			}
		}
	})
}
