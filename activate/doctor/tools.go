package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/sh"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// onPath lists every program of that name on PATH.
func (e *exam) onPath(name string) []string {
	var all []string
	for _, dir := range filepath.SplitList(e.env["PATH"]) {
		if path := filepath.Join(dir, name); filepath.IsAbs(dir) && isProgram(path) {
			all = append(all, path)
		}
	}
	return all
}

func isProgram(path string) bool {
	stat, err := os.Stat(path)
	return err == nil && stat.Mode().IsRegular() && stat.Mode()&0o111 != 0
}

// inRoots lists the files at a relative path below each root.
func inRoots(relative string, roots ...string) []string {
	var all []string
	for _, root := range roots {
		if path := filepath.Join(root, relative); root != "" && paths.Exists(path) {
			all = appendOnce(all, path)
		}
	}
	return all
}

func (e *exam) checkJIT(s *subject) {
	switch kind, strict := strings.CutSuffix(s.habit.jit, "!"); kind {
	case "xla":
		e.checkXLA(s, strict)
	case "triton":
		e.checkTriton(s, strict)
	}
}

// checkXLA looks for ptxas and libdevice where XLA does, which is not where the loader looks.
func (e *exam) checkXLA(s *subject, strict bool) {
	if s.build.Package == "" || e.isCPUMachine() {
		return // XLA compiles for the CPU alone
	}
	var told, wheels []string
	for _, flag := range strings.Fields(e.env["XLA_FLAGS"]) {
		if dir, ok := strings.CutPrefix(flag, "--xla_gpu_cuda_data_dir="); ok {
			told = []string{strings.Trim(dir, `"'`)}
		}
	}
	if s.framework() == "jax" {
		told = slices.Insert(told, 0, e.env["CUDA_ROOT"])
	}
	for _, site := range e.sites() {
		wheels = slices.Concat(wheels, glob(site, "nvidia/cuda_nvcc"), glob(site, "nvidia/cu[0-9][0-9]"))
	}
	later := slices.Concat([]string{host.Path("/usr/local/cuda"), host.Path("/opt/cuda")}, wheels, []string{e.python.Prefix})
	if len(inRoots("nvvm/libdevice/libdevice.10.bc", slices.Concat(told, later)...)) == 0 && !paths.Exists(filepath.Join(e.dir, "libdevice.10.bc")) {
		e.reportNoLibdevice(s, slices.Concat(told, later))
	}
	e.checkPtxas(s, appendOnce(inRoots("bin/ptxas", told...), slices.Concat(e.onPath("ptxas"), inRoots("bin/ptxas", later...))...), inRoots("bin/ptxas", wheels...), strict)
}

func (e *exam) reportNoLibdevice(s *subject, roots []string) {
	f := Finding{Kind: jitToolchain, Severity: failure, File: s.place(), library: "nvcc", Summary: s.title + " compiles with XLA, which will not find libdevice"}
	f.say("no nvvm/libdevice/libdevice.10.bc in %s", strings.Join(slices.DeleteFunc(roots, func(root string) bool { return root == "" }), ", "))
	f.Fix = e.lockFix("lock ptxas and libdevice; activation points XLA at them and keeps your other XLA_FLAGS", e.source(s)...)
	if stray := inRoots("libdevice.10.bc", append(searchFolders(e.env), filepath.Join(e.python.Prefix, "lib"))...); len(stray) > 0 {
		f.File = stray[0]
		f.say("%s is not in a toolkit's layout, and XLA does not use the loader's path", stray[0])
	} else if other := inRoots("nvvm/libdevice", e.env["CUDA_HOME"], e.env["CUDA_PATH"], host.Path("/usr/lib/cuda")); len(other) > 0 {
		f.Fix = advice("point XLA at the toolkit", `export XLA_FLAGS="$XLA_FLAGS "`+sh.Word("--xla_gpu_cuda_data_dir="+filepath.Dir(filepath.Dir(other[0]))))
	}
	e.add(f)
}

func (e *exam) checkPtxas(s *subject, candidates, own []string, strict bool) {
	f := Finding{Kind: jitToolchain, Severity: warning, library: "nvcc", Fix: e.lockFix("lock ptxas; activation makes XLA take it", e.source(s)...)}
	if len(candidates) == 0 {
		f.File, f.Summary = s.place(), s.title+" compiles with XLA, which finds no ptxas and must leave that to the driver"
		f.say("no ptxas on PATH, in a toolkit or in a wheel")
		e.add(f)
		return
	}
	// XLA passes over a ptxas before CUDA 11.8 if it can.
	chosen := candidates[max(0, slices.IndexFunc(candidates, func(path string) bool { return !olderMinor(elffile.ToolVersion(path), version.New(11, 8)) }))]
	if len(own) == 0 || !olderMinor(elffile.ToolVersion(chosen), elffile.ToolVersion(own[0])) || e.project != nil && e.project.holds(chosen) {
		return
	}
	f.Severity, f.File = failureIf(strict), chosen
	f.Summary = fmt.Sprintf("%s may run ptxas %s in place of its own %s", s.title, elffile.ToolVersion(chosen), elffile.ToolVersion(own[0]))
	for _, path := range candidates {
		verb := "loses"
		if path == chosen {
			verb = "runs"
		}
		f.say("%s: %s (%s)", verb, path, elffile.ToolVersion(path))
	}
	f.Fix = advice("put its own first", "export PATH="+sh.Word(filepath.Dir(own[0]))+`:"$PATH"`)
	e.add(f)
}

// checkTriton wants the name that the linker needs for -lcuda, since Triton links a launcher on first use.
func (e *exam) checkTriton(s *subject, strict bool) {
	driver, ok := host.DriverLibrary("libcuda.so.1", e.env["LD_LIBRARY_PATH"])
	dirs := slices.Concat([]string{e.env["TRITON_LIBCUDA_PATH"], filepath.Dir(driver)}, filepath.SplitList(e.env["LIBRARY_PATH"]), searchFolders(e.env), host.DefaultDirs())
	if !ok || len(inRoots("libcuda.so", dirs...)) > 0 {
		return
	}
	e.add(Finding{
		Kind: unversionedMissing, Severity: failureIf(strict), File: driver, topic: "libcuda.so -lcuda ", library: "driver",
		Summary:  s.title + " links with -lcuda on first use, and the linker will find no libcuda.so",
		Evidence: []string{"on disk: " + e.label(driver), "no libcuda.so beside it, on LIBRARY_PATH or in TRITON_LIBCUDA_PATH"},
		Fix:      e.lockFix("activation links libcuda.so to the host's driver, with no root rights"),
	})
}

// checkCompiler judges the nvcc that a source build would take. Until something is built, its faults are only warnings.
func (e *exam) checkCompiler() {
	found := slices.Concat(inRoots("bin/nvcc", e.env["CUDA_HOME"], e.env["CUDA_PATH"]), e.onPath("nvcc"), inRoots("bin/nvcc", host.Path("/usr/local/cuda")))
	if len(found) == 0 {
		return
	}
	nvcc, release := found[0], elffile.ToolVersion(found[0])
	e.checked = append(e.checked, strings.TrimSpace("nvcc "+release.String())+" at "+nvcc)
	e.checkHostCompiler(nvcc, release)
	if release.IsZero() {
		return
	}
	if torch := e.torch(); torch != nil && !torch.cuda.IsZero() && torch.cuda.Major() != release.Major() {
		f := Finding{Kind: buildToolchain, Severity: warning, File: nvcc, topic: "torch", Fix: e.lockFix("lock the matching compiler and headers; this sets CUDA_HOME", "nvcc")}
		f.Summary = fmt.Sprintf("extensions for %s cannot be built with nvcc %s", torch.title, release.Prefix(2))
		f.say("the compiler, %s, is CUDA %s", nvcc, release.Prefix(2))
		f.say("PyTorch was built with CUDA %s", torch.cuda)
		if !e.driver.IsZero() {
			f.say("the driver supports CUDA %s, which plays no part in this", nvidia.ToolkitOfDriver(e.driver))
		}
		f.say("an isolated build may fetch yet another PyTorch: pass --no-build-isolation")
		e.add(f)
	}
	for _, gpu := range e.machine.GPUs {
		if first, last := gpu.SM.Toolkits(); release.Less(first) || !last.IsZero() && last.Less(release.Prefix(2)) {
			e.add(Finding{
				Kind: buildToolchain, Severity: warning, File: nvcc, topic: "gpu", Evidence: []string{nvcc},
				Summary: fmt.Sprintf("nvcc %s cannot compile for the %s (%s)", release.Prefix(2), gpu.Name, gpu.SM),
				Fix:     e.lockFix("lock a compiler that can", "nvcc"),
			})
		}
	}
}
