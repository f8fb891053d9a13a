package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"gpuenv/testdata/standin"
)

func init() {
	addCommand("publish DIR NAME VERSION [python=TAG] [REQUIREMENT...]", 3, func(ts *testscript.TestScript, args []string) {
		module := strings.ReplaceAll(args[1], "-", "_") + "/__init__.py"
		d, tag := standin.Distribution{Name: args[1], Version: args[2], Files: standin.Tree{module: standin.Text("")}}, "py3"
		for _, arg := range args[3:] {
			if python, ok := strings.CutPrefix(arg, "python="); ok {
				tag = python
			} else {
				d.Requires = append(d.Requires, arg)
			}
		}
		wheel := d.WriteWheel(ts, filepath.Join(ts.MkAbs(args[0]), d.Name))
		ts.Check(os.Rename(wheel, strings.Replace(wheel, "-py3-none-", "-"+tag+"-none-", 1)))
	})
	addCommand("publishtorch DIR VERSION SPEC...", 2, func(ts *testscript.TestScript, args []string) {
		for _, d := range append(standin.Wheels(ts, args[2:]...), standin.Torch(ts, args[1], args[2:]...)) {
			d.WriteWheel(ts, filepath.Join(ts.MkAbs(args[0]), d.Name))
		}
	})
	addCommand("only PROGRAM...", 0, func(ts *testscript.TestScript, args []string) {
		bin := ts.MkAbs(".only")
		ts.Check(os.RemoveAll(bin))
		ts.Check(os.Mkdir(bin, 0o755))
		for _, name := range append(args, "sh", "cat", "cp", "mkdir", "sleep", "dirname", "cc", "gcc", "g++", "as", "ld") {
			if program, err := realProgram(name); err == nil {
				ts.Check(os.Symlink(program, filepath.Join(bin, name)))
			}
		}
		ts.Setenv("PATH", strings.Join([]string{binDir, ts.Getenv("WORK") + "/fake", bin}, ":"))
	})
}

// realProgram goes round pyenv's shims, which need a whole PATH.
func realProgram(name string) (string, error) {
	if name != "python3" {
		return exec.LookPath(name)
	}
	path, err := exec.Command(name, "-c", "import sys; print(sys._base_executable, end='')").Output()
	return string(path), err
}
