package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/lockfile"
)

// hasDriver reports whether anything speaks for a driver: a kernel module, nvidia-smi or a real libcuda.
func (e *exam) hasDriver() bool {
	if m := e.machine; !m.Module.IsZero() || len(m.GPUs) > 0 || m.Jetson {
		return true
	}
	_, found := host.DriverLibrary("libcuda.so.1", e.env["LD_LIBRARY_PATH"])
	return found
}

// isCPUMachine reports whether nothing suggests that a GPU is meant to be used: no driver, and no GPU library but private copies.
func (e *exam) isCPUMachine() bool {
	return !e.hasDriver() && !slices.ContainsFunc(e.held, func(l pyenv.Library) bool { return l.Place != pyenv.Private }) &&
		!slices.ContainsFunc(searchFolders(e.env), func(dir string) bool { return len(e.listing(dir)) > 0 })
}

func (e *exam) inContainer() bool {
	return e.machine.Container || e.env["NVIDIA_DRIVER_CAPABILITIES"]+e.env["NVIDIA_VISIBLE_DEVICES"]+e.env["container"] != ""
}

// checkDriver judges the driver's libraries as a program with no run path gets them, under each of their names.
func (e *exam) checkDriver() {
	if err := e.system.CacheErr; err != nil {
		e.reportUnreadable(host.Path("/etc/ld.so.cache"), err, warning).Fix = advice("have an administrator build it again", "ldconfig")
	}
	for _, name := range []string{"libcuda.so.1", "libcuda.so", "libnvidia-ml.so.1"} {
		sc := e.start("", nil)
		l := sc.Open(name, nil, false)
		if name == "libcuda.so.1" {
			e.useDriver(l.Winner)
		}
		if l.Winner != nil && !e.checkStub(l.Winner) {
			e.checkModule(sc, l.Winner)
		} else if l.Winner == nil && l.Decider != nil {
			e.reportUnreadable(l.Decider.Path, l.Decider.Err, failureIf(name == "libcuda.so.1"))
		}
	}
	e.checkSMI()
	e.checkLockedCompat()
}

// checkLockedCompat tells of a host that needs the lock's compatibility driver and cannot use it.
func (e *exam) checkLockedCompat() {
	if e.project == nil || e.project.compatObstacle == "" {
		return
	}
	stack := e.project.stack
	f := Finding{Kind: driverTooOld, Severity: failure, File: filepath.Join(e.project.root, lockfile.Name), topic: lockfile.CompatName}
	f.Summary = fmt.Sprintf("the locked stack needs driver %d or later, this one is %v, and the locked %v cannot help", stack.MinDriver.Major(), e.machine.Module, stack.Compat)
	f.say("%s", e.project.compatObstacle)
	f.Fix = fmt.Sprintf("upgrade the driver, or describe this machine under [target], with driver = \"%d\" and its gpus, and run `gpuenv lock`", e.machine.Module.Major())
	e.add(f)
}

// useDriver makes the later checks go by the libcuda that loads, if any. Another process may get another one than gpuenv does.
func (e *exam) useDriver(libcuda *loader.Object) {
	path := ""
	if libcuda != nil {
		path = libcuda.Name
	}
	e.machine = e.machine.WithLibcuda(path)
	e.driver = e.machine.Driver
}

func (e *exam) checkSMI() {
	said := e.machine.SMIFailure
	if earlier := e.finding(driverMismatch, "module"); earlier != nil && said != "" {
		earlier.say("nvidia-smi: %s", said)
		return
	}
	f := Finding{Kind: driverMismatch, Severity: warning, topic: "module", Evidence: []string{"nvidia-smi: " + said}}
	switch {
	case strings.Contains(said, "version mismatch"):
		f.Severity, f.Summary, f.Fix = failure, "the driver's libraries and its kernel module differ; the project's libraries are not at fault", rebootFix
	case said == "" || strings.Contains(said, "No devices"):
		return
	default:
		f.Summary, f.Fix = "nvidia-smi fails, so the driver may not be working", advice("look for the cause in the kernel's log", "dmesg | grep -i nvrm")
	}
	e.add(f)
}

const rebootFix = "reboot, so that the kernel loads the module of the installed driver"

// checkStub reports whether a library that loads is a link-time stub.
func (e *exam) checkStub(o *loader.Object) bool {
	if !o.IsStub() {
		return false
	}
	name := filepath.Base(o.Found.Name)
	f := Finding{Kind: stubDriver, Severity: failure, File: tidy(o.Name), topic: filepath.Dir(paths.Real(o.Name))}
	f.Summary = name + " resolves to a link-time stub, which does nothing when run"
	f.say("loads: %s", e.account(o))
	if real, ok := host.DriverLibrary(sonameOf(o), e.env["LD_LIBRARY_PATH"]); ok {
		f.say("the real one is %s", e.label(real))
	}
	f.Fix = cmp.Or(e.dropFix(o), "remove the stubs folder from "+reason(*o.Found.Decider)+"; it belongs only on the linker's LIBRARY_PATH")
	e.add(f)
	return true
}

// checkModule wants a library of the kernel module's version, or a compatibility driver that works over it.
// WSL2 and Jetson number their libraries otherwise.
func (e *exam) checkModule(sc *scene, o *loader.Object) {
	module, library := e.machine.Module, o.Version()
	var compat *host.Compat
	if stemOf(sonameOf(o)) == "libcuda" {
		compat = e.machine.WithLibcuda(o.Name).Compat
	}
	if compat != nil {
		library = compat.Version
	}
	if e.machine.WSL || e.machine.Jetson || module.IsZero() || library.IsZero() || module.Compare(library) == 0 {
		return
	}
	if compat != nil && compat.Obstacle == "" {
		e.checked = appendOnce(e.checked, fmt.Sprintf("compatibility driver %s in %s, over the kernel module %s", library, filepath.Dir(tidy(o.Name)), module))
		return
	}
	f := Finding{Kind: driverMismatch, Severity: failure, File: tidy(o.Name), topic: "module", Fix: rebootFix}
	f.Summary = fmt.Sprintf("%s is from driver %s, but the kernel module is %s; the project's libraries are not at fault", sonameOf(o), library, module)
	f.say("loads: %s", e.account(o))
	for _, c := range e.rivals(sc, o) {
		f.say("loses: %s%s", e.label(c.Path), byRule(c))
		if e.releaseOf(c.Path).Compare(module) == 0 {
			f.Fix = cmp.Or(e.dropFix(o), advice("put the host's driver first", prependPath(filepath.Dir(tidy(c.Path)))))
		}
	}
	if compat != nil {
		f.say("%s", compat.Obstacle)
		if real, ok := e.matchingDriver(sonameOf(o)); ok && f.Fix == rebootFix {
			f.say("the host's is %s", e.label(real))
			f.Fix = advice("put the host's driver first", prependPath(filepath.Dir(real)))
		} else if f.Fix == rebootFix { // a reboot would load the same module again
			f.Fix = fmt.Sprintf("install the libraries of driver %s, and take this one off the search path", module)
		}
	}
	e.add(f)
}

func (e *exam) matchingDriver(soname string) (string, bool) {
	for _, path := range e.copiesOnDisk(func(name string) bool { return name == soname }) {
		if e.releaseOf(path).Compare(e.machine.Module) == 0 {
			return path, true
		}
	}
	return "", false
}
