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
		"debian/g++": {Link: "g++-14"}, "debian/g++-9": program, "debian/g++-12": program, "debian/gcc-13": program, "debian/g++-13": {}, "debian/g++-14": program,
		"fedora/bin/gcc": program, "fedora/libexec/gcc/x86_64-redhat-linux/15/cc1": program,
		"fedora/libexec/gcc/x86_64-redhat-linux/9/cc1": program, "fedora/lib/gcc/x86_64-redhat-linux/16/crtbegin.o": {},
		"fedora/bin/ccache": program, "ccache/gcc": {Link: "../fedora/bin/ccache"},
		"fedora/bin/clang-19": program, "llvm/gcc": {Link: "../fedora/bin/clang-19"},
		"nix/gcc": {Data: []byte("#!/bin/sh\necho step 2\nexec /nix/store/abc-gcc-11.2.0/bin/gcc \"$@\"\n"), Executable: true},
	}.Write(t, root)
	for variables, want := range map[string]string{
		"PATH=~/debian":                            "{/debian/gcc 14 13 false false /debian/gcc-13 /debian/g++-12}",
		"PATH=~/fedora/bin":                        "{/fedora/bin/gcc 15 13 false true  }",
		"PATH=~/ccache:~/nix":                      "{/nix/gcc 11 13 false true  }",
		"PATH=~/llvm":                              "{/llvm/gcc 0 13 false true  }",
		"PATH=debian":                              "{ 0 13 false true  }",
		"PATH=~/debian CUDAHOSTCXX=g++-9":          "{/debian/g++-9 9 13 true false  }",
		"NVCC_CCBIN=~/fedora/bin/gcc":              "{/fedora/bin/gcc 15 13 true false  }",
		"PATH=~/debian NVCC_PREPEND_FLAGS=-ccbin=": "{ 0 0 false false  }",
		"PATH=~/debian NVCC_APPEND_FLAGS=-allow-unsupported-compiler": "{ 0 0 false false  }",
	} {
		t.Chdir(root)
		env := map[string]string{}
		for pair := range strings.FieldsSeq(variables) {
			name, value, _ := strings.Cut(pair, "=")
			env[name] = strings.ReplaceAll(value, "~", root)
		}
		r := recorder.New(func(name string) string { return env[name] })
		h := Find(r, r.SearchPath("PATH"), 13)
		if got := strings.ReplaceAll(fmt.Sprintf("{%s %d %d %t %t %s %s}", h.Program, h.Major, h.Limit, h.Named, h.Absent, h.Older, h.OlderCXX), root, ""); got != want {
			t.Errorf("%s: got %s, want %s", variables, got, want)
		}
	}
}

func TestOnlyTheSystemsCompilerIncludesTheSystemsGlibc(t *testing.T) {
	root := t.TempDir()
	t.Setenv("GPUENV_SYSROOT", root)
	program := standin.File{Data: []byte("not a program"), Executable: true}
	standin.Tree{
		"usr/include/features.h": standin.Text("#define\t__GLIBC__\t2\n#define\t__GLIBC_MINOR__\t41\n"), "usr/bin/gcc": program,
		"conda/bin/gcc": program, "conda/x86_64-conda-linux-gnu/sysroot/usr/include/math.h": {},
	}.Write(t, root)
	for folder, want := range map[string]string{"usr/bin": "2.41", "conda/bin": "", "nowhere": "2.41"} {
		h := Find(recorder.New(func(string) string { return "" }), []string{filepath.Join(root, folder)}, 13)
		if h.Glibc.String() != want {
			t.Errorf("%s: glibc %q, want %q", folder, h.Glibc, want)
		}
	}
}
