package standin

import (
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

//go:embed c
var sources embed.FS

func source(name string) string {
	text, err := sources.ReadFile("c/" + name)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// Object is a shared library, or a program if it has no soname.
type Object struct {
	Soname        string
	Version       string   // what the probe reports for a library
	Source        string   // C; a program without one is the probe
	Needs         []string // DT_NEEDED by soname; these need not exist
	Links         []string // paths of libraries whose symbols Source uses
	RPath         string   // DT_RPATH
	RunPath       string   // DT_RUNPATH; set at most one of the two
	SymbolVersion string   // given to every exported symbol
	Flags         []string // more for the compiler
}

// Probe returns the path of the probe program. See c/probe.c for its arguments.
func Probe(t T) string {
	name, err := Object{}.build()
	check(t, err)
	return name
}

// File compiles the object.
func (o Object) File(t T) File {
	file, err := o.file()
	check(t, err)
	return file
}

// Write compiles the object to a path.
func (o Object) Write(t T, name string) { check(t, o.File(t).write(name)) }

func (o Object) file() (File, error) {
	name, err := o.build()
	if err != nil {
		return File{}, err
	}
	data, err := os.ReadFile(name)
	return File{Data: data, Executable: true}, err
}

// build returns the object's path in the cache, which is named by everything that goes into it.
func (o Object) build() (string, error) {
	inputs := slices.Clone(o.Links)
	for _, soname := range o.Needs {
		empty, err := Object{Soname: soname}.build()
		if err != nil {
			return "", err
		}
		inputs = append(inputs, empty)
	}
	key := sha256.New()
	fmt.Fprintf(key, "%q", []any{runtime.GOARCH, compiler(), o.text(), o.flags(), o.SymbolVersion})
	for _, input := range inputs {
		data, err := os.ReadFile(input)
		if err != nil {
			return "", err
		}
		key.Write(data)
	}
	cached := filepath.Join(cacheDir, fmt.Sprintf("%x", key.Sum(nil)[:12]))
	if _, err := os.Stat(cached); err == nil {
		return cached, nil
	}
	return cached, o.compile(inputs, cached)
}

func (o Object) text() string {
	if o.Soname == "" {
		return cmp.Or(o.Source, source("probe.c"))
	}
	return fmt.Sprintf("const char standin_id[] = %q;\n%s", o.Soname+" "+cmp.Or(o.Version, "-"), o.Source)
}

func (o Object) flags() []string {
	flags := []string{"-pipe", "-s", "-Wl,--no-as-needed,--allow-shlib-undefined"}
	if o.Soname != "" {
		flags = append(flags, "-shared", "-fPIC", "-Wl,-Bsymbolic,-z,now,-soname,"+o.Soname)
	}
	if o.RPath != "" {
		flags = append(flags, "-Wl,--disable-new-dtags", "-Xlinker", "-rpath="+o.RPath)
	}
	if o.RunPath != "" {
		flags = append(flags, "-Wl,--enable-new-dtags", "-Xlinker", "-rpath="+o.RunPath)
	}
	return append(flags, o.Flags...)
}

func (o Object) compile(inputs []string, cached string) error {
	if err := os.MkdirAll(cacheDir, 0o755); err != nil {
		return err
	}
	work, err := os.MkdirTemp(cacheDir, "work")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	output := filepath.Join(work, "output")
	args := slices.Concat([]string{"-x", "c", "-", "-x", "none", "-o", output}, o.flags(), inputs, []string{"-ldl"})
	if o.SymbolVersion != "" {
		versions := filepath.Join(work, "versions")
		if err := Text(o.SymbolVersion + " { global: *; };\n").write(versions); err != nil {
			return err
		}
		args = append(args, "-Xlinker", "--version-script="+versions)
	}
	cc := exec.Command(compiler(), args...)
	cc.Stdin = strings.NewReader(o.text())
	cc.Env = []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + work} // LD_RUN_PATH and the like must not reach a cached file
	if said, err := cc.CombinedOutput(); err != nil {
		return fmt.Errorf("compiling %s: %w\n%s", cmp.Or(o.Soname, "a program"), err, said)
	}
	return os.Rename(output, cached)
}

func compiler() string { return cmp.Or(os.Getenv("STANDIN_CC"), "cc") }

// cacheDir is fixed at start-up, as tests change HOME.
var cacheDir = func() string {
	dir := os.Getenv("STANDIN_CACHE")
	if user, err := os.UserCacheDir(); dir == "" && err == nil && os.MkdirAll(user, 0o755) == nil {
		dir = filepath.Join(user, "gpuenv-standins")
	}
	return cmp.Or(dir, filepath.Join(os.TempDir(), fmt.Sprint("gpuenv-standins-", os.Getuid())))
}()
