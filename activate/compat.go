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
	sideView
	contents compat.View
	obstacle string // why a host that needs it cannot use it
}

// inUse is false for one that is only fetched for other hosts.
func (c lockedCompat) inUse() bool { return c.required && c.folder != "" }

func observeCompat(s *store.Store, o observation) (lockedCompat, error) {
	c, locked, m := lockedCompat{sideView: sideView{name: "compat"}}, o.stack.Compat, o.machine.Machine
	if locked == nil {
		return c, nil
	}
	c.release = locked.String()
	switch {
	case m.WSL || m.Jetson:
		return c, nil
	case m.Module.IsZero() && o.options.Purpose == ToSync:
		// A login node or an image's builder has no driver, and syncs for hosts that may have no network.
	case m.Module.IsZero() || !m.Driver.Less(o.stack.MinDriver):
		return c, nil
	default:
		if c.obstacle = m.CompatObstacle(locked.Version, locked.Branches); c.obstacle != "" {
			return c, nil
		}
		c.required = true
	}
	if !c.want(s, locked.Components()) {
		return c, nil
	}
	var err error
	if c.contents, err = compat.Lay(locked, c.listings[0]); err != nil {
		return c, err
	}
	// The lock's branches come from a table, and the file's own note outranks them.
	if libcuda, err := elffile.Read(c.contents.Libcuda); err == nil && c.required {
		note, _ := libcuda.CompatNote()
		c.obstacle = m.CompatObstacle(locked.Version, note.Branches)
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

// overDriver puts the compatibility driver in the place of the host's, in the layer that links to that one.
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
	m.notes = []string{fmt.Sprintf("Driver %v is too old for this stack, so programs load the locked %s", o.machine.Module, c.release)}
	if lacks := c.contents.Lacks; len(lacks) > 0 {
		const format = "%s lacks %s, which its libcuda may open; if compiling at run time fails, upgrade the driver, or look for NVIDIA's whole archive with `gpuenv lock --upgrade cuda-compat`"
		m.warnings = []string{fmt.Sprintf(format, o.stack.Compat.Artifact.File(), strings.Join(lacks, ", "))}
	}
	return m
}
