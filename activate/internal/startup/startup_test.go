package startup

import (
	"reflect"
	"testing"
)

func TestPathsMoveWithTheEnvironment(t *testing.T) {
	for name, c := range map[string]struct{ written, moved Attachment }{
		"in the project, with its own gpuenv": {
			Attachment{Prefix: "/a/.venv", Project: "/a", Env: "old", Program: "/a/.venv/bin/gpuenv", Home: "/a/home"},
			Attachment{Prefix: "/b/.venv", Project: "/b", Env: "old", Program: "/b/.venv/bin/gpuenv", Home: "/a/home"},
		},
		"outside": {
			Attachment{Prefix: "/venv", Project: "/a=\xff '", Env: "default", Program: "/bin/gpuenv", Home: "/h", Shared: []string{"/s", "/t"}},
			Attachment{Prefix: "/x/y", Project: "/a=\xff '", Env: "default", Program: "/bin/gpuenv", Home: "/h", Shared: []string{"/s", "/t"}},
		},
	} {
		text, _ := c.written.encode()
		got, err := decode(c.moved.Prefix, text)
		if len(got.Shared) == 0 {
			got.Shared = nil
		}
		if err != nil || !reflect.DeepEqual(got, c.moved) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	if text, err := (Attachment{Program: "/a\nproject=/b"}).encode(); err == nil {
		t.Errorf("a line break was written: %q", text)
	}
}

func FuzzAttachment(f *testing.F) {
	f.Add("project=..\nenv=default\nprogram=bin/gpuenv\nhome=/h\nshared=/a:/b\n")
	f.Fuzz(func(t *testing.T, text string) {
		first, err := decode("/p/.venv", text)
		if err != nil {
			return
		}
		again, err := first.encode()
		if err != nil {
			t.Fatal(err)
		}
		if second, err := decode("/p/.venv", again); err != nil || !reflect.DeepEqual(first, second) {
			t.Errorf("%+v became %+v, %v", first, second, err)
		}
	})
}
