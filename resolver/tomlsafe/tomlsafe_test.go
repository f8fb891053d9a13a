package tomlsafe

import (
	"errors"
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pelletier/go-toml/v2"
)

func TestGuardAccepts(t *testing.T) {
	brackets := strings.Repeat("[.", 100)
	for input, want := range map[string]string{
		"":                                       "",
		"\ufeffa = 1\n":                          "a = 1\n",
		"\xff\xfea\x00=\x001\x00":                "a=1",
		"\xfe\xff\x00a\x00=\x001":                "a=1",
		"a\x00=\x001\x00":                        "a=1",
		"a = '" + brackets + "'":                 "",
		`a = "\"` + brackets + `"`:               "",
		"# " + brackets:                          "",
		"a = '''\n=======\n" + brackets + "''''": "",
		"a = [" + strings.Repeat("1.5, ", 100) + "]":  "",
		"a = [\n'" + strings.Repeat("x", 5000) + "']": "",
	} {
		if want == "" {
			want = input
		}
		if got, err := Guard("f", []byte(input)); err != nil || string(got) != want {
			t.Errorf("Guard(%q) = %q, %v", input, got, err)
		}
	}
}

func TestGuardRefuses(t *testing.T) {
	for _, c := range []struct{ input, want string }{
		{"\na = " + strings.Repeat("[", 33), "f:2: values nest more than 32 deep"},
		{"a = " + strings.Repeat("{b=", 5000), "f:1: values nest"},
		{`a = ["""x"""", ` + strings.Repeat("[", 40), "f:1: values nest"},
		{strings.Repeat("a.", 32) + "a = 1", "f:1: a key has more than 32 parts"},
		{"a = 1\n[" + strings.Repeat("a", 1025) + "]", "f:2: a key is longer"},
		{"'" + strings.Repeat("a", 1025) + "' = 1", "f:1: a key is longer"},
		{"a = [" + strings.Repeat("1,", maxMarks), "f:1: the file has more than"},
		{"a = 1\r\n<<<<<<< HEAD\r\n", "f:2: a merge conflict"},
		{"\xff\xfea", "f is UTF-16"},
		{"\x7fELF\x02\x01\x01\x00", "f:1: a NUL byte"},
	} {
		if _, err := Guard("f", []byte(c.input)); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("Guard(%.40q) = %v, want %s", c.input, err, c.want)
		}
	}
}

func TestReadFile(t *testing.T) {
	fsys := fstest.MapFS{"dir/small": {Data: []byte("x")}, "large": {Data: make([]byte, maxSize+1)}}
	if data, err := ReadFile(fsys, "dir/small"); err != nil || string(data) != "x" {
		t.Errorf("small: %q, %v", data, err)
	}
	if _, err := ReadFile(fsys, "absent"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("absent: %v", err)
	}
	for name, want := range map[string]string{"dir": "not a regular file", "large": "limit of 64 MiB"} {
		if _, err := ReadFile(fsys, name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func depthOf(value any) int {
	deepest := 0
	switch value := value.(type) {
	case map[string]any:
		for _, item := range value {
			deepest = max(deepest, 1+depthOf(item))
		}
	case []any:
		for _, item := range value {
			deepest = max(deepest, 1+depthOf(item))
		}
	}
	return deepest
}

// No way of quoting may hide nesting from the guard.
func FuzzGuard(f *testing.F) {
	f.Add(`"""a"""""`)
	f.Add(`'\'`)
	f.Fuzz(func(t *testing.T, value string) {
		data, err := Guard("f", []byte("a = ["+value+",\n"+strings.Repeat("[", 40)+strings.Repeat("]", 41)))
		var document map[string]any
		if err == nil && toml.Unmarshal(data, &document) == nil && depthOf(document) >= 40 {
			t.Errorf("%q hid deep nesting", value)
		}
	})
}
