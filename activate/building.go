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

const (
	toolchainFile = "toolchain.cmake"
	responseFile  = "flag"
)

// buildChanges make nvcc, CMake and pkg-config link with a DT_RPATH to the project's link. It must not be a
// DT_RUNPATH: cuDNN 8's parts inherit only the former. Plain compilers are left alone, as pip caches what they build.
func (p plan) buildChanges(f folders) []environ.Change {
	var changes []environ.Change
	if f.pkgConfig != "" {
		changes = append(changes, prepend("PKG_CONFIG_PATH", f.pkgConfig))
	}
	if !p.compiles() {
		return changes
	}
	var options []string
	for flag := range strings.SplitSeq(p.linkerFlags(f.runPath), ",") { // nvcc does not split at commas inside quotes
		options = append(options, "-Xlinker "+quoted(flag))
	}
	changes = append(changes,
		option("NVCC_APPEND_FLAGS", strings.Join(options, " ")),
		set("CMAKE_TOOLCHAIN_FILE", filepath.Join(f.cmake, toolchainFile)))
	return append(changes, p.architectureChanges()...)
}

func (p plan) compiles() bool {
	_, ok := p.stack.Compiler()
	return ok
}

func option(name, value string) environ.Change {
	return environ.Change{Name: name, Op: environ.Option, Value: value}
}

func (p plan) runPathFlag() string { return "-rpath=" + filepath.Join(p.projectLink(), "lib") }

// runPathLayer holds a response file for a run path that nvcc or -Wl would mangle, and is empty for any other.
func (p plan) runPathLayer() (state.Home, state.Layer) {
	const mangled = ",'\"`\\"
	if !strings.ContainsAny(p.runPathFlag(), mangled) {
		return p.home, state.Layer{}
	}
	// It holds one word, as the compiler expands it after -Xlinker and the linker after -Wl.
	layer := state.Layer{Kind: "rpath", Texts: map[string]string{responseFile: quoted(p.runPathFlag()) + "\n"}}
	if strings.ContainsAny(string(p.home), mangled) {
		return state.Temporary, layer
	}
	return p.home, layer
}

// linkerFlags gives the linker's flags for the run path, joined by commas. The folder is that of runPathLayer, or "".
func (p plan) linkerFlags(folder string) string {
	if folder == "" {
		return "--disable-new-dtags," + p.runPathFlag()
	}
	return "--disable-new-dtags,@" + filepath.Join(folder, responseFile)
}

func (p plan) pkgConfigLayer(linkerFlags string) state.Layer {
	return state.Layer{Kind: "pkgconfig", Texts: p.layout.PkgConfig(backslashed(p.projectLink()), backslashed("-Wl,"+linkerFlags))}
}

func (p plan) cmakeLayer(linkerFlags string) state.Layer {
	if !p.compiles() {
		return state.Layer{}
	}
	inExpression := strings.NewReplacer(",", "$<COMMA>", ">", "$<ANGLE-R>").Replace(linkerFlags)
	toolchain := strings.NewReplacer("@FLAGS@", inExpression, "@OWN@", p.caller.cmakeToolchain, "@LINK@", p.projectLink()).Replace(cmakeToolchain)
	return state.Layer{Kind: "cmake", Texts: map[string]string{toolchainFile: toolchain}}
}

// backslashed makes text one word for pkg-config.
func backslashed(text string) string {
	return strings.NewReplacer(`\`, `\\`, " ", `\ `, "\t", "\\\t", `'`, `\'`, `"`, `\"`, "#", `\#`).Replace(text)
}
