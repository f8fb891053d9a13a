package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/loader"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/version"
)

// checkDriver judges the driver's libraries as a program with no run path gets them, under each of their names.
func checkDriver(p *picture) (all []observation) {
	for _, l := range p.driverLookups {
		switch {
		case l.Winner == nil && l.Decider != nil:
			all = append(all, newUnreadable(l.Decider.Path, l.Decider.Err, failureIf(l.Name == libcuda)))
		case l.Winner == nil:
		case l.Winner.IsStub():
			all = append(all, newStub(l.proc, l.Winner))
		case p.machine.WSL && isLinuxDriver(l.Winner):
			j := judgement{
				kind: shadowed, severity: failureIf(l.Name == libcuda), file: tidy(l.Winner.Name), topic: "wsl",
			}
			all = append(all, linuxDriverInWSL{j, l.Winner})
		default:
			all = append(all, checkModule(p, l.proc, l.Winner)...)
		}
	}
	if lp := p.project; lp != nil && lp.inspection != nil && lp.inspection.CompatObstacle != "" {
		j := judgement{kind: driverTooOld, severity: failure, file: lp.lockPath(), topic: lockfile.CompatName}
		all = append(all, unusableCompat{j, lp.inspection.CompatObstacle})
	}
	return all
}

func wslDriverFolder() string { return host.Path("/usr/lib/wsl/lib") }

// isLinuxDriver reports whether a library is named after a driver's release, as in libcuda.so.550.54.15.
// WSL2's own files are not, and they lie below /usr/lib/wsl also where a container has them.
func isLinuxDriver(o *loader.Object) bool {
	real := paths.Real(o.Name)
	return suffixOf(real).Major() >= 100 && !below(real, filepath.Dir(wslDriverFolder()))
}

// linuxDriverInWSL is a library of Linux's driver that hides the one through which WSL2 reaches that of Windows.
type linuxDriverInWSL struct {
	judgement
	library *loader.Object
}

func (o linuxDriverInWSL) describe(p *picture) description {
	d := summarise("%s comes from a Linux driver, which finds no GPU in WSL2", o.library.Found.Name)
	d.say("loads: %s", p.account(o.library))
	return d.fix(advise("remove the Linux driver's packages, or put WSL2's own first", prependPath(wslDriverFolder())))
}

// unusableCompat is a host that needs the lock's compatibility driver and cannot use it.
type unusableCompat struct {
	judgement
	obstacle string
}

func (o unusableCompat) describe(p *picture) description {
	d := summarise("the locked stack needs driver %d or later, this one is %v, and the locked %v cannot help",
		p.stack().MinDriver.Major(), p.machine.Module, p.stack().Compat)
	d.say("%s", o.obstacle)
	return d.fix(advise(fmt.Sprintf("upgrade the driver, or describe this machine under [target], "+
		"with driver = \"%d\" and its gpus, and run `gpuenv lock`", p.machine.Module.Major())))
}

// smiFailure is an nvidia-smi that gives no answer. Its message is read as a line of a log.
type smiFailure struct {
	judgement
	meaning *clue // nil if no rule knows the message
}

func checkSMI(p *picture) []observation {
	if p.machine.SMIFailure == "" || p.machine.Jetson {
		return nil
	}
	o := smiFailure{judgement: judgement{kind: hostState, severity: warning, topic: "nvidia-smi"}}
	said, _ := readLog(strings.NewReader(p.machine.SMIFailure)) // a string can always be read
	if len(said.clues) > 0 {
		o.meaning = &said.clues[0]
		o.kind, o.severity = o.meaning.alone, o.meaning.severity
	}
	// A machine may have the driver and no GPU on purpose, as a cluster's login node does.
	if len(p.machine.GPUs) == 0 && o.kind != driverMismatch {
		o.severity = o.severity.atMost(warning)
	}
	return []observation{o}
}

func (o smiFailure) describe(p *picture) description {
	d := summarise("nvidia-smi fails, so the driver may not be working")
	if o.meaning != nil {
		d = summarise("%s", o.meaning.fill(o.meaning.summary)).fix(p.onThisHost(o.kind, o.meaning.remedy()))
	}
	d.say("nvidia-smi: %s", p.machine.SMIFailure)
	return d.fix(advise("look for the cause in the kernel's log", "dmesg | gpuenv doctor --log -"))
}

// stub is a link-time stub that loads.
type stub struct {
	judgement
	proc    *process
	library *loader.Object
}

func newStub(proc *process, o *loader.Object) stub {
	j := judgement{kind: stubDriver, severity: failure, file: tidy(o.Name), topic: filepath.Dir(paths.Real(o.Name))}
	return stub{j, proc, o}
}

func checkStubs(_ *picture, proc *process) (all []observation) {
	for _, o := range proc.gpuLibraries() {
		if o.IsStub() {
			all = append(all, newStub(proc, o))
		}
	}
	return all
}

func (o stub) describe(p *picture) description {
	found := o.library.Found
	d := summarise("%s resolves to a link-time stub, which does nothing when run", filepath.Base(found.Name))
	d.say("loads: %s", p.account(o.library))
	if real, ok := host.DriverLibrary(sonameOf(o.library), o.proc.env["LD_LIBRARY_PATH"]); ok {
		d.say("the real one is %s", p.label(real))
	}
	return d.fix(p.dropFromPath(o.proc, o.library),
		advise("remove the stubs folder from "+reason(*found.Decider)+"; it belongs only on the linker's LIBRARY_PATH"))
}

// moduleMismatch is a library of the driver that is not of the kernel module's version.
type moduleMismatch struct {
	judgement
	proc    *process
	library *loader.Object
	release version.Version
	compat  *host.Compat // nil unless it is a compatibility driver
}

// checkModule wants a library of the kernel module's version, or a compatibility driver that works over it.
func checkModule(p *picture, proc *process, o *loader.Object) []observation {
	found := moduleMismatch{proc: proc, library: o, release: o.Version()}
	if stemOf(sonameOf(o)) == libcudaStem {
		found.compat = p.machine.WithLibcuda(o.Name).Compat
	}
	if found.compat != nil {
		found.release = found.compat.Version
	}
	hasOwnNumbers := p.machine.WSL || p.machine.Jetson
	isUnknown := p.machine.Module.IsZero() || found.release.IsZero()
	worksOverModule := found.compat != nil && found.compat.Obstacle == ""
	if hasOwnNumbers || isUnknown {
		return nil
	} else if worksOverModule || p.machine.Module.Compare(found.release) == 0 {
		return nil
	}
	found.judgement = judgement{kind: driverMismatch, severity: failure, file: tidy(o.Name), topic: "module"}
	return []observation{found}
}

func (o moduleMismatch) describe(p *picture) description {
	module, soname := p.machine.Module, sonameOf(o.library)
	d := summarise("%s is from driver %s, but the kernel module is %s; the project's libraries are not at fault",
		soname, o.release, module)
	d.say("loads: %s", p.account(o.library))
	fits := func(path string) bool { return p.releaseOf(path).Compare(module) == 0 }
	putFirst := func(path string) remedy {
		return advise("put the host's driver first", prependPath(filepath.Dir(tidy(path))))
	}
	for _, c := range p.rivals(o.proc, o.library) {
		if d.say("loses: %s%s", p.label(c.Path), byRule(c)); fits(c.Path) {
			d = d.fix(p.dropFromPath(o.proc, o.library), putFirst(c.Path))
		}
	}
	if said := p.machine.SMIFailure; said != "" {
		d.say("nvidia-smi: %s", said)
	}
	if o.compat == nil {
		return d.fix(p.onThisHost(o.kind, advise("reboot, so that the kernel loads the module of the installed driver")))
	}
	// A reboot would load the same module again.
	d.say("%s", o.compat.Obstacle)
	if real := first(p.copiesNamed(soname), fits); real != "" && len(d.remedies) == 0 {
		d.say("the host's is %s", p.label(real))
		return d.fix(putFirst(real))
	}
	return d.fix(advise(fmt.Sprintf("install the libraries of driver %s, and take this one off the search path",
		module)))
}

// noFabricManager is a machine whose GPUs are joined by NVSwitches that nothing has set up. CUDA then gives error 802.
type noFabricManager struct {
	judgement
	switches int
}

func checkNVSwitch(p *picture) []observation {
	const program = "nv-fabricmanage" // the kernel keeps 15 letters of a name
	dir := host.Path("/proc/driver/nvidia-nvswitch/devices")
	switches := len(paths.NamesIn(dir))
	// A container does not see the host's processes, and with hidepid a user does not see root's.
	if switches == 0 || p.inContainer() || !paths.Exists(host.Path("/proc/1")) {
		return nil
	}
	isManager := func(comm string) bool {
		name, _ := os.ReadFile(comm) // the process may have ended
		return strings.HasPrefix(string(name), program)
	}
	if slices.ContainsFunc(glob(host.Path("/proc"), "[0-9]*/comm"), isManager) {
		return nil
	}
	return []observation{noFabricManager{judgement{kind: hostState, severity: warning, file: dir}, switches}}
}

func (o noFabricManager) describe(p *picture) description {
	d := summarise("this machine has NVSwitches and runs no Fabric Manager, without which CUDA does not start (error 802)")
	d.say("%s lists %d", o.file, o.switches)
	return d.fix(advise(fmt.Sprintf("have an administrator install the Fabric Manager of driver %v, and start it",
		p.machine.Module),
		"systemctl enable --now nvidia-fabricmanager"))
}
