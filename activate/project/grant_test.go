package project

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gpuenv/activate/internal/paths"
	"gpuenv/resolver/lockfile"
)

func TestFirstReleasesGrantKeepsItsMeaning(t *testing.T) {
	root, venv := paths.Real(t.TempDir()), paths.Real(t.TempDir())
	os.WriteFile(root+"/gpuenv.toml", []byte("[source]\nindex = 'http://files.example/a b?key=1'\n"), 0o666)
	s := Settings{Dir: root, Env: "default", Home: t.TempDir()}
	p, err := Open(s)
	if err != nil {
		t.Fatal(err)
	}
	file := GrantFile(s, root)
	released := fmt.Sprintf("project %q\nsource \"http://files.example/a%%20b\"\n\nmay-edit %q\n", root, venv)
	os.MkdirAll(filepath.Dir(file), 0o777)
	os.WriteFile(file, []byte(released), 0o666)
	held := func() Permissions {
		return Permissions{Hook: p.Allowed(""), Edit: p.Allowed(venv), Sources: p.Addresses(&lockfile.Lock{}).Index.IsTrusted()}
	}
	if got := held(); got != (Permissions{true, true, true}) || p.Allowed(root) {
		t.Errorf("it allows %+v", got)
	}
	for _, taken := range []Permissions{{Hook: true}, {Edit: true}, {Sources: true}, {Hook: true, Sources: true}, {true, true, true}} {
		if err := Revoke(s, root, taken); err != nil || held() != (Permissions{!taken.Hook, !taken.Edit, !taken.Sources}) {
			t.Errorf("without %+v it allows %+v (%v)", taken, held(), err)
		}
		err := p.Permit(taken, venv)
		if text, _ := os.ReadFile(file); err != nil || string(text) != released {
			t.Errorf("with %+v again it is %q (%v)", taken, text, err)
		}
	}
}
