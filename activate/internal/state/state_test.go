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

func TestStampSeesAnEditOfTheSameSizeAndTime(t *testing.T) {
	home, file := Home(t.TempDir()), filepath.Join(t.TempDir(), "gpuenv.toml")
	key := Key{"project", []string{"node 1"}}
	write(t, file, "12.4")
	before, _ := os.Stat(file)
	if err := Remember(home, key, Contents(file, file+".absent"), 7); err != nil {
		t.Fatal(err)
	}
	if got, ok := Recall[int](home, key); !ok || got != 7 {
		t.Fatalf("recalled %d, %v", got, ok)
	}
	if _, ok := Recall[int](home, Key{"project", []string{"node 2"}}); ok {
		t.Error("another node's stamp was taken")
	}
	write(t, file, "12.6")
	_ = os.Chtimes(file, before.ModTime(), before.ModTime())
	if _, ok := Recall[int](home, key); ok {
		t.Error("the edit was missed")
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
