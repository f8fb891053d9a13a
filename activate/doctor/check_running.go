package doctor

import (
	"path/filepath"
	"slices"

	"gpuenv/activate"
)

// checkRunning compares a running process with the files as they are now, and with the caller's shell.
func checkRunning(p *picture) (all []observation) {
	s := p.running
	if s == nil {
		return nil
	}
	if s.hasMounts {
		all = append(all, ownMounts{judgement{kind: unreadable, severity: warning, topic: "mounts"}})
	}
	for _, path := range s.replaced {
		all = append(all, replacedFile{judgement{kind: drift, severity: warning, file: path,
			topic: filepath.Dir(path)}})
	}
	lost := filter(searchFolders(p.caller), func(dir string) bool {
		return !slices.Contains(searchFolders(s.env), dir) && len(p.listing(dir)) > 0
	})
	if len(lost) == 0 {
		return all
	}
	o := lostFolders{judgement{kind: envNotInherited, severity: warning, file: procFile(s.pid, "environ")}, lost}
	if theirs, ours := s.env[activate.ViewVariable], p.view(); theirs != "" && ours != "" && theirs != ours {
		o.kind = drift
	}
	return append(all, o)
}

type ownMounts struct{ judgement }

func (ownMounts) describe(p *picture) description {
	d := summarise("process %d has its own mounts, as in a container or under --isolate, so it may see other files",
		p.running.pid)
	d.say("its paths were read as they are here")
	return d.fix(advise("run the doctor in the same container, or under `gpuenv run --isolate`"))
}

type replacedFile struct{ judgement }

func (o replacedFile) describe(*picture) description {
	d := summarise("%s was replaced after the process loaded it, so parts that load later may be of another release",
		filepath.Base(o.file))
	d.say("%s (deleted)", o.file)
	return d.fix(advise("start the process again"))
}

// lostFolders are folders with GPU libraries that the caller's shell searches and the process does not.
type lostFolders struct {
	judgement
	dirs []string
}

func (o lostFolders) describe(p *picture) description {
	d := summarise("process %d did not inherit the folders with GPU libraries that this shell searches", p.running.pid).
		fix(p.launcherRemedy())
	if o.kind == drift {
		d = summarise("process %d runs on another stack than the one that is locked now", p.running.pid).
			fix(advise("start it again to give it the stack that is locked now"))
	}
	for _, dir := range o.dirs {
		d.say("%s is on LD_LIBRARY_PATH here, and not in the process", dir)
	}
	return d
}
