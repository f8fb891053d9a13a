package e2e

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	"gpuenv/testdata/standin"
)

func init() {
	addCommand("index DIR SPEC...", 2, func(ts *testscript.TestScript, args []string) {
		standin.Index(ts, ts.MkAbs(args[0]), args[1:]...)
	})
	addCommand("standin DIR SPEC...", 2, func(ts *testscript.TestScript, args []string) {
		standin.Files(ts, args[1:]...).Write(ts, ts.MkAbs(args[0]))
	})
	addCommand("pack FILE DIR", 2, func(ts *testscript.TestScript, args []string) {
		data := readTree(ts, ts.MkAbs(args[1])).Pack(ts, args[0])
		standin.Tree{ts.MkAbs(args[0]): standin.File{Data: data}}.Write(ts, "/")
	})
	addCommand("library FILE [KEY=VALUE...]", 1, func(ts *testscript.TestScript, args []string) {
		describeObject(ts, standin.Object{Soname: filepath.Base(args[0])}, args[1:]).Write(ts, ts.MkAbs(args[0]))
	})
	addCommand("program FILE [KEY=VALUE...]", 1, func(ts *testscript.TestScript, args []string) {
		describeObject(ts, standin.Object{}, args[1:]).Write(ts, ts.MkAbs(args[0]))
	})
	addCommand("venv DIR", 1, func(ts *testscript.TestScript, args []string) { standin.Venv(ts, ts.MkAbs(args[0])) })
	addCommand("wheel VENV SPEC...", 2, func(ts *testscript.TestScript, args []string) {
		for _, wheel := range standin.Wheels(ts, args[1:]...) {
			wheel.Install(ts, ts.MkAbs(args[0]))
		}
	})
	addCommand("wheelfile DIR SPEC...", 2, func(ts *testscript.TestScript, args []string) {
		for _, wheel := range standin.Wheels(ts, args[1:]...) {
			wheel.WriteWheel(ts, ts.MkAbs(args[0]))
		}
	})
	addCommand("torch VENV VERSION SPEC...", 2, func(ts *testscript.TestScript, args []string) {
		for _, d := range append(standin.Wheels(ts, args[2:]...), standin.Torch(ts, args[1], args[2:]...)) {
			d.Install(ts, ts.MkAbs(args[0]))
		}
	})
	addCommand("package VENV NAME VERSION [files=DIR] [REQUIREMENT...]", 3, func(ts *testscript.TestScript, args []string) {
		d := standin.Distribution{Name: args[1], Version: args[2]}
		for _, arg := range args[3:] {
			if dir, ok := strings.CutPrefix(arg, "files="); ok {
				d.Files = readTree(ts, ts.MkAbs(dir))
			} else {
				d.Requires = append(d.Requires, arg)
			}
		}
		d.Install(ts, ts.MkAbs(args[0]))
	})
	addCommand("host DIR DRIVER [layout=NAME] [video] [GPU=CAPABILITY...]", 2, writeHost)
}

func describeObject(ts *testscript.TestScript, object standin.Object, settings []string) standin.Object {
	for _, setting := range settings {
		switch key, value, _ := strings.Cut(setting, "="); key {
		case "soname":
			object.Soname = value
		case "version":
			object.Version = value
		case "source":
			object.Source = ts.ReadFile(value)
		case "needs":
			object.Needs = append(object.Needs, strings.Split(value, ",")...)
		case "link":
			object.Links = append(object.Links, ts.MkAbs(value))
		case "rpath":
			object.RPath = value
		case "runpath":
			object.RunPath = value
		case "symbols":
			object.SymbolVersion = value
		case "flag":
			object.Flags = append(object.Flags, value)
		default:
			ts.Fatalf("unknown setting %q", setting)
		}
	}
	return object
}

func writeHost(ts *testscript.TestScript, args []string) {
	root, host := ts.MkAbs(args[0]), standin.Host{Driver: args[1]}
	for _, setting := range args[2:] {
		switch key, value, _ := strings.Cut(setting, "="); key {
		case "layout":
			host.Layout = value
		case "video":
			host.Video = true
		default:
			host.GPUs = append(host.GPUs, standin.GPU{Name: key, Capability: value})
		}
	}
	host.Write(ts, root)
	ts.Setenv("GPUENV_SYSROOT", root)
	ts.Setenv("DRIVER_DIR", filepath.Join(root, host.DriverDir()))
	ts.Setenv("PATH", filepath.Join(root, "usr/bin")+":"+ts.Getenv("PATH"))
}

func readTree(ts *testscript.TestScript, dir string) standin.Tree {
	tree := standin.Tree{}
	ts.Check(filepath.Walk(dir, func(name string, info os.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		var file standin.File
		if file.Link, _ = os.Readlink(name); file.Link == "" {
			file.Executable = info.Mode()&0o100 != 0
			file.Data, err = os.ReadFile(name)
		}
		tree[strings.TrimPrefix(name, dir+"/")] = file
		return err
	}))
	return tree
}
