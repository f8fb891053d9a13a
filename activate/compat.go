package activate

import (
	"fmt"
	"path/filepath"
	"strings"

	"gpuenv/activate/elffile"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/compat"
	"gpuenv/activate/internal/state"
	"gpuenv/store"
)

// lockedCompat is the lock's forward-compatibility driver on this host.
type lockedCompat struct {
	perHostView
	contents compat.View
	obstacle string // why a host that needs it cannot use it
}

// inUse reports whether programs on this host load the driver. A host may also fetch it only for others.
func (c lockedCompat) inUse() bool { return c.required && c.folder != "" }

// neededCompat decides whether this host fetches the locked compatibility driver, and whether it depends on it.
func (o observation) neededCompat() (c lockedCompat, isWanted bool) {
	c.name = "compat"
	locked, m := o.stack.Compat, o.machine.Machine
	if locked == nil {
		return c, false
	}
	c.release = locked.String()
	switch {
	case m.WSL || m.Jetson:
		return c, false
	case m.Module.IsZero():
		// A login node or an image's builder has no driver, and syncs for hosts that may have no network.
		return c, o.options.Purpose == ToSync
	case !m.Driver.Less(o.stack.MinDriver):
		return c, false
	}
	c.obstacle = m.CompatObstacle(locked.Version, locked.Branches)
	c.required = c.obstacle == ""
	return c, c.required
}

// observeCompat lays the driver out, if this host wants it and the store has it.
func observeCompat(s *store.Store, o observation) (lockedCompat, error) {
	locked := o.stack.Compat
	c, isWanted := o.neededCompat()
	if !isWanted || !c.lookUp(s, locked.Components()) {
		return c, nil
	}
	var err error
	if c.contents, err = compat.Lay(locked, c.listings[0]); err != nil {
		return c, err
	}
	// The lock's branches come from a table, and the file's own note outranks them.
	if libcuda, err := elffile.Read(c.contents.Libcuda); err == nil && c.required {
		note, _ := libcuda.CompatNote()
		c.obstacle = o.machine.CompatObstacle(locked.Version, note.Branches)
		c.required = c.obstacle == ""
	}
	return c, c.place(s, c.contents.Entries)
}

// machineAsSeen is the machine as the project's programs will find it.
func (o observation) machineAsSeen() host.Machine {
	m := o.machine.Machine
	if o.compat.required {
		m.Driver, m.Compat = o.stack.Compat.Version, &host.Compat{Version: o.stack.Compat.Version}
	}
	return m
}

// overDriver replaces the host layer's links to the host's driver with links to the compatibility driver.
// NVML stays the host's, as it must match the kernel module.
func (c lockedCompat) overDriver(layer state.Layer) {
	if !c.inUse() {
		return
	}
	for _, name := range c.contents.Names {
		layer.Links[name] = filepath.Join(c.folder, "lib", name)
	}
	for _, name := range c.contents.Masks() {
		delete(layer.Links, name)
		layer.Texts[name] = maskText
	}
}

func (o observation) compatMessages() (m messages) {
	c := o.compat
	if !c.inUse() || o.options.Purpose != ToSync {
		return m
	}
	const note = "Driver %v is too old for this stack, so programs load the locked %s"
	m.notes = []string{fmt.Sprintf(note, o.machine.Module, c.release)}
	if lacks := c.contents.Lacks; len(lacks) > 0 {
		const format = "%s lacks %s, which its libcuda may open; if compiling at run time fails, " +
			"upgrade the driver, or look for NVIDIA's whole archive with `gpuenv lock --upgrade cuda-compat`"
		m.warnings = []string{fmt.Sprintf(format, o.stack.Compat.Artifact.File(), strings.Join(lacks, ", "))}
	}
	return m
}
