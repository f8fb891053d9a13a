package state

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestTemporaryFolderMustBePrivate(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	blocked := filepath.Join(t.TempDir(), "file")
	write(t, blocked, "")
	home, layer := Home(blocked), Layer{Kind: "host", Links: map[string]string{"libcuda.so": "/driver"}}
	folder, err := home.Make(layer)
	if err != nil || !strings.HasPrefix(folder, temporaryFolder()) {
		t.Fatalf("made %q, %v", folder, err)
	}
	_ = os.Chmod(temporaryFolder(), 0o777)
	if folder, err := home.Make(layer); err == nil {
		t.Errorf("%s is believed, though anyone can write it", folder)
	}
}
