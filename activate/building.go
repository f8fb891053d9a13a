package activate

import (
	_ "embed"
	"path/filepath"
	"strings"

	"gpuenv/activate/environ"
	"gpuenv/activate/internal/state"
)

//go:embed data/toolchain.cmake
var cmakeToolchain string

// buildChanges make nvcc, CMake and pkg-config link with a DT_RPATH to the project's link. It must not be a
// DT_RUNPATH: cuDNN 8's parts inherit only the former. Plain compilers are left alone, as pip caches what they build.
func (j *job) buildChanges() ([]environ.Change, error) {
	flags, err := j.linkerFlags(filepath.Join(j.projectLink(), "lib"))
	if err != nil {
		return nil, err
	}
	var changes []environ.Change
	files := j.Layout.PkgConfig(backslashed(j.projectLink()), backslashed("-Wl,"+flags))
	if folder, err := j.layer(j.home, state.Layer{Kind: "pkgconfig", Texts: files}); err != nil {
		return nil, err
	} else if folder != "" {
		changes = append(changes, prepend("PKG_CONFIG_PATH", folder))
	}
	if _, ok := j.Stack.Compiler(); !ok {
		return changes, nil
	}
	if strings.ContainsAny(j.View, "\"`\\") {
		j.Warnings = append(j.Warnings, "nvcc cannot run from a path with a \", ` or \\ in it; set GPUENV_HOME to another folder")
	}
	inExpression := strings.NewReplacer(",", "$<COMMA>", ">", "$<ANGLE-R>").Replace(flags)
	toolchain := strings.NewReplacer("@FLAGS@", inExpression, "@OWN@", j.base["CMAKE_TOOLCHAIN_FILE"]).Replace(cmakeToolchain)
	folder, err := j.layer(j.home, state.Layer{Kind: "cmake", Texts: map[string]string{"toolchain.cmake": toolchain}})
	if err != nil {
		return nil, err
	}
	var options []string
	for flag := range strings.SplitSeq(flags, ",") { // nvcc does not split at commas inside quotes
		options = append(options, "-Xlinker "+quoted(flag))
	}
	changes = append(changes, option("NVCC_APPEND_FLAGS", strings.Join(options, " ")), set("CMAKE_TOOLCHAIN_FILE", filepath.Join(folder, "toolchain.cmake")))
	return append(changes, j.hostCompilerChanges()...), nil
}

func option(name, value string) environ.Change {
	return environ.Change{Name: name, Op: environ.Option, Value: value}
}

// linkerFlags gives the linker's flags for the run path, joined by commas. A path that nvcc or -Wl would mangle goes in a response file.
func (j *job) linkerFlags(lib string) (string, error) {
	const mangled = ",'\"`\\"
	if !strings.ContainsAny(lib, mangled) {
		return "--disable-new-dtags,-rpath=" + lib, nil
	}
	home := j.home
	if strings.ContainsAny(string(home), mangled) {
		home = state.Temporary
	}
	// It holds one word, as the compiler expands it after -Xlinker and the linker after -Wl.
	folder, err := j.layer(home, state.Layer{Kind: "rpath", Texts: map[string]string{"flag": quoted("-rpath="+lib) + "\n"}})
	return "--disable-new-dtags,@" + filepath.Join(folder, "flag"), err
}

// backslashed makes text one word for pkg-config.
func backslashed(text string) string {
	return strings.NewReplacer(`\`, `\\`, " ", `\ `, "\t", "\\\t", `'`, `\'`, `"`, `\"`, "#", `\#`).Replace(text)
}
