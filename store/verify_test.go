package store

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"gpuenv/resolver/artifact"
)

func overwrite(path, text string) {
	os.Chmod(path, 0o644)
	os.WriteFile(path, []byte(text), 0o644)
}

func TestVerifyFindsAndRepairMends(t *testing.T) {
	lines := []string{"lib/a.so.1=code", "lib/a.so->a.so.1", "bin/tool*=run"}
	only := func(s *Store, folder string) string { return must(filepath.Glob(s.own.folder(folder + "/*")))[0] }
	for name, c := range map[string]struct {
		harm          func(s *Store, view string)
		lost, pending int
	}{
		"bytes changed":  {harm: func(_ *Store, view string) { overwrite(view+"/lib/a.so.1", "c0de") }, lost: 1},
		"cut short":      {harm: func(_ *Store, view string) { overwrite(view+"/lib/a.so.1", "") }, lost: 1},
		"object deleted": {harm: func(s *Store, _ string) { os.Remove(s.own.object(artifact.Sum([]byte("code")))) }, lost: 1},
		"name deleted":   {harm: func(_ *Store, view string) { os.Remove(view + "/lib/a.so.1") }},
		"file replaced":  {harm: func(_ *Store, view string) { os.Remove(view + "/lib/a.so.1"); overwrite(view+"/lib/a.so.1", "c0de") }},
		"link turned":    {harm: func(_ *Store, view string) { os.Remove(view + "/lib/a.so"); os.Symlink("x", view+"/lib/a.so") }},
		"stray file":     {harm: func(_ *Store, view string) { overwrite(view+"/lib/stray.so", "x") }},
		"mode changed":   {harm: func(_ *Store, view string) { os.Chmod(view+"/bin/tool", 0o444) }},
		"root":           {harm: func(s *Store, _ string) { overwrite(only(s, "roots"), "{") }},
		"recipe":         {harm: func(s *Store, _ string) { os.Remove(only(s, "recipes")) }, pending: 1},
		"listing": {harm: func(s *Store, _ string) {
			overwrite(only(s, "listings"), string(bytes.Replace([]byte(read(only(s, "listings"))), []byte("tool"), []byte("t00l"), 1)))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t)
			view := viewFrom(t, s, lines...)
			newProject(t, s, t.TempDir(), view)
			c.harm(s, view)
			verdict := must(s.Verify(t.Context()))
			if len(verdict.Damage) == 0 || len(verdict.Lost) != c.lost {
				t.Fatalf("%+v", verdict)
			}
			if err := s.Purge(t.Context(), verdict); err != nil {
				t.Fatal(err)
			}
			wantSound(t, s)
			for range verdict.Lost {
				must(take(t, s, false, lines...))
			}
			if pending := must(s.Rebuild(t.Context(), verdict)); pending != c.pending || pending == 0 && read(view+"/lib/a.so") != "code" {
				t.Errorf("%d views pending; the library is %s", pending, read(view+"/lib/a.so"))
			}
			wantSound(t, s)
		})
	}
}

func TestDamageInASharedStoreGetsAnOwnCopy(t *testing.T) {
	site := newStore(t)
	digest := must(take(t, site, false, "lib=code"))
	s := newStore(t, site.home)
	view := must(s.BuildView(t.Context(), entriesOf(s, digest, false)))
	overwrite(site.own.object(artifact.Sum([]byte("code"))), "c0de")
	verdict := must(s.Verify(t.Context()))
	s.Purge(t.Context(), verdict)
	if len(verdict.Lost) != 1 || must(s.Rebuild(t.Context(), verdict)) != 1 {
		t.Fatalf("%+v", verdict)
	}
	must(take(t, s, false, "lib=code"))
	if must(s.Rebuild(t.Context(), verdict)); read(view+"/lib") != "code" {
		t.Error(read(view + "/lib"))
	}
}

func TestInfoOutlivesItsDatabase(t *testing.T) {
	s := newStore(t)
	newProject(t, s, t.TempDir(), viewFrom(t, s, "common=12345", "lib=1"))
	newProject(t, s, t.TempDir(), viewFrom(t, s, "common=12345", "lib=22"))
	for i := range 30 { // enough for the bucket to have pages of its own
		must(take(t, s, false, "common=12345", string(rune('A'+i))+"x=1"))
	}
	want := must(s.Info())
	if want.Size != 8 || want.Saved != 5 || want.Files != 3 || len(want.Archives) != 32 || len(want.Users) != 2 {
		t.Fatalf("%+v", want)
	}
	path := s.own.folder("index.db")
	sound, random := must(os.ReadFile(path)), rand.New(rand.NewPCG(5, 6))
	for round := range 200 {
		damaged := bytes.Clone(sound)
		page := damaged[random.IntN(len(damaged)/4096)*4096:][:4096]
		switch round % 5 {
		case 0:
			damaged = damaged[:random.IntN(len(damaged))]
		case 1:
			clear(page)
		case 2:
			rand.NewChaCha8([32]byte{byte(round)}).Read(page)
		case 3:
			page[random.IntN(4096)] ^= 0xff
		case 4:
			page[random.IntN(48)] ^= 1 << random.IntN(8)
		}
		if os.Remove(path); round > 0 {
			os.WriteFile(path, damaged, 0o666)
		}
		if got := must(s.Info()); !reflect.DeepEqual(got, want) || !exists(path) {
			t.Fatalf("round %d: %+v", round, got)
		}
	}
}
