package activate

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/environ"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/gcc"
	"gpuenv/activate/internal/recorder"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/perhost"
	"gpuenv/resolver/version"
	"gpuenv/store"
)

// lockedGCC is the lock's compiler on this host.
type lockedGCC struct {
	perHostView
	runtime   []string // the sonames of its own libraries that stand in for the host's
	callerSet []string // those of CC, CXX and NVCC_CCBIN that the caller has set
}

// compilerFault says why nvcc cannot use the host's default compiler, or returns "".
// isGlibc means that the system's headers are at fault, so no other compiler of the host would do either.
func (o observation) compilerFault() (fault string, isGlibc bool) {
	nvcc, _ := o.stack.Compiler()
	h, limits := o.compiler, perhost.LimitsOf(nvcc.Version)
	switch {
	case limits.ClashesWith(h.Glibc):
		const format = "the headers of this machine's glibc %v clash with those of nvcc %v over %s"
		return fmt.Sprintf(format, h.Glibc, nvcc.Version.Prefix(2), limits.Functions), true
	case h.IsTooNew():
		const format = "%s is GCC %d, and nvcc %v supports none after GCC %d"
		return fmt.Sprintf(format, h.Program, h.Major, nvcc.Version.Prefix(2), h.Limit), false
	case h.Absent:
		return "nvcc needs gcc and g++, and PATH does not have both", false
	}
	return "", false
}

// needsLockedGCC reports whether this host builds with the locked GCC. It always does if the manifest names gcc.
// Otherwise it does if none of its own compilers suits nvcc, unless the user has named one in a variable.
func (o observation) needsLockedGCC() bool {
	if o.stack.GCC == nil {
		return false
	}
	fault, isGlibc := o.compilerFault()
	hostHasNone := fault != "" && (isGlibc || o.compiler.OlderCXX == "")
	return o.stack.GCC.Forced || hostHasNone && !o.compiler.Named
}

// observeLockedGCC lays the compiler out, if this host needs it and the store has it.
func observeLockedGCC(r *recorder.Recorder, s *store.Store, o observation) (lockedGCC, error) {
	g, locked := lockedGCC{perHostView: perHostView{name: manifest.GCC}}, o.stack.GCC
	if locked == nil {
		return g, nil
	}
	g.release, g.required = locked.String(), locked.Forced
	if !o.needsLockedGCC() || !g.lookUp(s, locked.Components()) {
		return g, nil
	}
	view, err := gcc.Lay(locked, g.listings)
	if err != nil {
		return g, err
	}
	g.runtime = slices.DeleteFunc(view.Runtime, func(soname string) bool {
		return hostHasRuntime(r, soname, view.Libstdcxx)
	})
	isUnset := func(name string) bool { return r.Getenv(name) == "" }
	g.callerSet = slices.DeleteFunc([]string{"CC", "CXX", "NVCC_CCBIN"}, isUnset)
	return g, g.place(s, view.Entries)
}

// hostHasRuntime reports whether the host's own copy of a GCC run-time library can serve what the locked GCC builds.
// Only libstdc++ can be too old. One whose file name tells no full version is taken to be new enough.
func hostHasRuntime(r *recorder.Recorder, soname string, libstdcxx version.Version) bool {
	own, ok := host.DriverLibrary(soname, "") // not LD_LIBRARY_PATH's, as programs must run without it
	if !ok || soname != gcc.Libstdcxx {
		return ok
	}
	real, _ := r.EvalSymlinks(own)
	release := nvidia.Soname(filepath.Base(real)).Version()
	return release.Len() < libstdcxx.Len() || !release.Less(libstdcxx)
}

// chooseCompiler gives nvcc a GCC that it accepts, the host's own if there is one, and warns where there is none.
func (p plan) chooseCompiler() ([]environ.Change, messages) {
	fault, isGlibc := p.compilerFault()
	switch older := p.compiler.OlderCXX; {
	case p.lockedGCC.folder != "" && p.stack.GCC.Forced:
		return p.lockedGCCChanges(), messages{}
	case p.lockedGCC.folder != "":
		note := fault + ", so this project builds with the locked " + p.lockedGCC.release
		return p.lockedGCCChanges(), messages{notes: []string{note}}
	case fault == "" || p.lockedGCC.required:
		return nil, messages{}
	case older != "" && !p.compiler.Named && !isGlibc:
		changes := []environ.Change{set("CUDAHOSTCXX", older), option("NVCC_PREPEND_FLAGS", "-ccbin "+quoted(older))}
		return changes, messages{notes: []string{fault + ", so it is given " + older}}
	case isGlibc || p.compiler.IsTooNew():
		return nil, messages{recurring: []string{fault + "; " + p.compilerAdvice(isGlibc)}}
	case p.options.Purpose == ToSync: // a machine with no compiler may be meant only to run programs
		return nil, messages{notes: []string{fault + "; to compile here, " + p.compilerAdvice(isGlibc)}}
	}
	return nil, messages{}
}

// compilerAdvice says how to get a compiler that suits nvcc, on a host that has none.
func (p plan) compilerAdvice(isGlibc bool) string {
	own := fmt.Sprintf("install g++-%d, which gpuenv then gives to nvcc", p.compiler.Limit)
	if isGlibc {
		own = "lock a newer nvcc"
	} else if !p.compiler.IsTooNew() {
		own = "install g++"
	}
	nvcc, _ := p.stack.Compiler()
	known := perhost.Compilers(p.stack.Platform)
	switch {
	case p.stack.GCC == nil && known[0].Version.Major() > perhost.LimitsOf(nvcc.Version).GCC:
		return own
	case p.stack.GCC == nil:
		return own + ", or run `gpuenv lock`, which locks a GCC that suits it"
	case p.compiler.Named:
		return "unset CUDAHOSTCXX and NVCC_CCBIN, and gpuenv gives nvcc a compiler that suits it"
	case !p.hasChannel:
		return own + ", or name a conda channel in GPUENV_CONDA, from which gpuenv fetches the locked " +
			p.lockedGCC.release
	}
	return own + ", or run `gpuenv sync` to fetch the locked " + p.lockedGCC.release
}

// lockedGCCChanges make builds use the locked GCC. The caller's own CC and CXX stay, unless the manifest names gcc.
func (p plan) lockedGCCChanges() []environ.Change {
	g := p.lockedGCC
	changes := gcc.Changes(g.folder)
	if !p.stack.GCC.Forced {
		isCallers := func(c environ.Change) bool { return slices.Contains(g.callerSet, c.Name) }
		changes = slices.DeleteFunc(changes, isCallers)
	} else if slices.Contains(g.callerSet, "NVCC_CCBIN") {
		changes = append(changes, environ.Change{Name: "NVCC_CCBIN", Op: environ.Unset})
	}
	if len(g.runtime) == 0 {
		return changes
	}
	// The run path leads through the project's link, so that programs outlive this release's view.
	runPath := strings.Join(g.runtimeFolders(p.linkNamed(p.perHostLinkName(g.perHostView))), ":")
	return append(changes, prepend("LD_LIBRARY_PATH", g.runtimeFolders(g.folder)...), set(gcc.RuntimeVariable, runPath))
}

func (g lockedGCC) runtimeFolders(view string) []string {
	var folders []string
	for _, soname := range g.runtime {
		folders = append(folders, gcc.RuntimeFolder(view, soname))
	}
	return folders
}

// GCCLimit is the newest GCC major that the toolkit in a folder accepts, read from the header that enforces it.
// It is 0 if there is none.
func GCCLimit(toolkit string) int {
	header, _ := os.ReadFile(filepath.Join(toolkit, gcc.Header))
	return gcc.Limit(header)
}
