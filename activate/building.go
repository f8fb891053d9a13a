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

// buildChanges make nvcc, CMake and pkg-config link with a DT_RPATH to the project's link.
// A DT_RUNPATH would not do, as cuDNN 8's parts inherit only a DT_RPATH.
// Plain compilers get no flags, as pip would cache what they build, with this project's path in it.
func (p plan) buildChanges(f folders) []environ.Change {
	var changes []environ.Change
	if f.pkgConfig != "" {
		changes = append(changes, prepend("PKG_CONFIG_PATH", f.pkgConfig))
	}
	if !p.compiles() {
		return changes
	}
	var options []string
	// Each flag gets an -Xlinker of its own, as nvcc does not split at commas inside quotes.
	for flag := range strings.SplitSeq(p.linkerFlags(f.runPath), ",") {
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

// runPathLayer holds a response file with the run path, where nvcc or -Wl would mangle that path on a command line.
// It is empty for any other path. It goes in the temporary folder if the home's own path would be mangled too.
func (p plan) runPathLayer() (state.Home, state.Layer) {
	const mangled = ",'\"`\\"
	if !strings.ContainsAny(p.runPathFlag(), mangled) {
		return p.home, state.Layer{}
	}
	// The file holds one word, so that it means the same to the compiler after -Xlinker and to the linker after -Wl.
	layer := state.Layer{Kind: "rpath", Texts: map[string]string{responseFile: quoted(p.runPathFlag()) + "\n"}}
	if strings.ContainsAny(string(p.home), mangled) {
		return state.Temporary, layer
	}
	return p.home, layer
}

// linkerFlags gives the linker's flags for the run path, joined by commas.
// folder is that of runPathLayer, or "" if there is no response file.
func (p plan) linkerFlags(folder string) string {
	if folder == "" {
		return "--disable-new-dtags," + p.runPathFlag()
	}
	return "--disable-new-dtags,@" + filepath.Join(folder, responseFile)
}

func (p plan) pkgConfigLayer(linkerFlags string) state.Layer {
	files := p.layout.PkgConfig(backslashed(p.projectLink()), backslashed("-Wl,"+linkerFlags))
	return state.Layer{Kind: "pkgconfig", Texts: files}
}

func (p plan) cmakeLayer(linkerFlags string) state.Layer {
	if !p.compiles() {
		return state.Layer{}
	}
	inExpression := strings.NewReplacer(",", "$<COMMA>", ">", "$<ANGLE-R>").Replace(linkerFlags)
	fill := strings.NewReplacer("@FLAGS@", inExpression, "@OWN@", p.caller.cmakeToolchain, "@LINK@", p.projectLink())
	return state.Layer{Kind: "cmake", Texts: map[string]string{toolchainFile: fill.Replace(cmakeToolchain)}}
}

// backslashed makes text one word for pkg-config.
func backslashed(text string) string {
	return strings.NewReplacer(`\`, `\\`, " ", `\ `, "\t", "\\\t", `'`, `\'`, `"`, `\"`, "#", `\#`).Replace(text)
}
