package doctor

import (
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/sh"
	"gpuenv/activate/loader"
)

// remedy is one way to mend a fault. The functions here give the zero value where a way is closed on this machine.
type remedy struct {
	sentence string
	lock     *lockRequest // a change of the lock, which is solved before it is offered; its commands come first
	commands []string
}

func advise(sentence string, commands ...string) remedy {
	return remedy{sentence: sentence, commands: commands}
}

// after puts some words before the sentence.
func (r remedy) after(words string) remedy {
	r.sentence = words + r.sentence
	return r
}

func (r remedy) String() string {
	if len(r.commands) == 0 {
		return r.sentence
	}
	return r.sentence + ":\n" + strings.Join(r.commands, "\n")
}

// onThisHost says where a change of the driver or the machine has to be made, if that is not here.
func (p *picture) onThisHost(kind Kind, r remedy) remedy {
	if r.sentence == "" || !slices.Contains([]Kind{driverTooOld, driverMismatch, ptxTooNew, hostState}, kind) {
		return r
	}
	switch {
	case p.machine.WSL:
		// The commands would be for a Linux driver.
		return advise(r.sentence + " (in WSL2 the driver is that of Windows: update it there, and run `wsl --shutdown`)")
	case p.machine.Jetson:
		r.sentence += " (on a Jetson the driver comes with JetPack)"
	case p.inContainer():
		r.sentence += " (the driver is the host's, and cannot be changed from this container)"
	}
	return r
}

func prependPath(dirs string) string {
	return "export LD_LIBRARY_PATH=" + sh.Word(dirs) + `"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"`
}

// dropFromPath takes the entry through which a library won off the search path, and keeps the others.
func (p *picture) dropFromPath(proc *process, o *loader.Object) remedy {
	if !isByUser(o) {
		return remedy{}
	} else if o.Found.How == loader.Preloaded {
		return advise("stop preloading it", "unset LD_PRELOAD")
	}
	entry, own := o.Found.Decider.Entry, searchFolders(proc.env.Undone())
	if isViews := p.project != nil && !slices.Contains(own, entry); isViews {
		return remedy{}
	}
	kept := filter(appendOnce(nil, own...), func(dir string) bool {
		return filepath.Clean(dir) != filepath.Clean(entry)
	})
	command := "export LD_LIBRARY_PATH=" + sh.Word(strings.Join(kept, ":"))
	if len(kept) == 0 {
		command = "unset LD_LIBRARY_PATH"
	}
	if entry == "" {
		entry = "the empty entry"
	}
	return advise("take "+entry+" off the search path", command)
}

// launcherRemedy gives the stack to a process that something else starts.
func (p *picture) launcherRemedy() remedy {
	switch {
	case p.canAttach():
		return advise("give the stack to every start of this Python, then start it again",
			"gpuenv -C "+sh.Word(p.project.Root)+" attach")
	case p.project != nil:
		return advise("have the launcher start it through gpuenv; in Jupyter, put these words first in argv of the kernel's kernel.json",
			"gpuenv run --project "+sh.Word(p.project.Root)+" --")
	}
	return advise("have the launcher (JupyterHub's env_keep, a unit file, a job script) pass the variable on; for a Jupyter kernel",
		`python -m ipykernel install --user --name gpu --env LD_LIBRARY_PATH "$LD_LIBRARY_PATH"`)
}
