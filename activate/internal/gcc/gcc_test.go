package gcc

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"gpuenv/activate/internal/recorder"
	"gpuenv/testdata/standin"
)

func TestFind(t *testing.T) {
	root, _ := filepath.EvalSymlinks(t.TempDir())
	program := standin.File{Data: []byte("not a program"), Executable: true}
	standin.Tree{
		"debian/gcc": {Link: "x86_64-linux-gnu-gcc-14"}, "debian/x86_64-linux-gnu-gcc-14": program,
		"debian/g++-9": program, "debian/g++-12": program, "debian/gcc-13": program, "debian/g++-13": {}, "debian/g++-14": program,
		"fedora/bin/gcc": program, "fedora/libexec/gcc/x86_64-redhat-linux/15/cc1": program,
		"fedora/libexec/gcc/x86_64-redhat-linux/9/cc1": program, "fedora/lib/gcc/x86_64-redhat-linux/16/crtbegin.o": {},
		"fedora/bin/ccache": program, "ccache/gcc": {Link: "../fedora/bin/ccache"},
		"fedora/bin/clang-19": program, "llvm/gcc": {Link: "../fedora/bin/clang-19"},
		"nix/gcc": {Data: []byte("#!/bin/sh\necho step 2\nexec /nix/store/abc-gcc-11.2.0/bin/gcc \"$@\"\n"), Executable: true},
	}.Write(t, root)
	for variables, want := range map[string]string{
		"PATH=~/debian":                            "{/debian/gcc 14 13 false /debian/gcc-13 /debian/g++-12}",
		"PATH=~/fedora/bin":                        "{/fedora/bin/gcc 15 13 false  }",
		"PATH=~/ccache:~/nix":                      "{/nix/gcc 11 13 false  }",
		"PATH=~/llvm":                              "{/llvm/gcc 0 13 false  }",
		"PATH=debian":                              "{ 0 13 false  }",
		"PATH=~/debian CUDAHOSTCXX=g++-9":          "{/debian/g++-9 9 13 true  }",
		"NVCC_CCBIN=~/fedora/bin/gcc":              "{/fedora/bin/gcc 15 13 true  }",
		"PATH=~/debian NVCC_PREPEND_FLAGS=-ccbin=": "{ 0 0 false  }",
	} {
		t.Chdir(root)
		env := map[string]string{}
		for pair := range strings.FieldsSeq(variables) {
			name, value, _ := strings.Cut(pair, "=")
			env[name] = strings.ReplaceAll(value, "~", root)
		}
		host := Find(recorder.New(func(name string) string { return env[name] }), 13)
		if got := strings.ReplaceAll(fmt.Sprint(host), root, ""); got != want {
			t.Errorf("%s: got %s, want %s", variables, got, want)
		}
	}
}
