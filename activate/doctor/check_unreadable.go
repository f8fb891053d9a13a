package doctor

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"gpuenv/activate/elffile"
	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/sh"
	"gpuenv/activate/loader"
)

// unreadableFile is a damaged file, a link loop or a closed folder.
type unreadableFile struct {
	judgement
	err     error
	isNamed bool // on the command line

	// Where it ends a search, these say whose.
	search   *loader.Lookup
	importer *subject
}

func newUnreadable(path string, err error, severity Severity) unreadableFile {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		path, err = cmp.Or(path, cause.Path), cause.Err
	}
	return unreadableFile{judgement: judgement{kind: unreadable, severity: severity, file: tidy(path)}, err: err}
}

// checkUnreadable tells of the files that the picture could not take in, and of those that the loader passes over.
func checkUnreadable(p *picture) (all []observation) {
	for _, file := range p.damaged {
		o := newUnreadable(file.path, file.err, failureIf(file.isNamed))
		o.isNamed = file.isNamed
		all = append(all, o)
	}
	if err := p.system.CacheErr; err != nil {
		all = append(all, newUnreadable(loaderCache(), err, warning))
	}
	for _, proc := range p.processes {
		for _, l := range proc.Lookups {
			for _, c := range l.Candidates {
				isPassedOver := c.Skipped && c.Err != loader.ErrForeign
				if isPassedOver && isGPU(l.Name) && filepath.Base(c.Path) == l.Name {
					all = append(all, newUnreadable(fileOrClosedFolder(c.Path), c.Err, warning))
				}
			}
		}
	}
	return all
}

func loaderCache() string { return host.Path("/etc/ld.so.cache") }

// fileOrClosedFolder gives the file's folder where it is the folder that cannot be searched.
func fileOrClosedFolder(path string) string {
	if dir := filepath.Dir(path); !slices.Contains(paths.NamesIn(dir), filepath.Base(path)) {
		return dir
	}
	return path
}

func (o unreadableFile) describe(*picture) description {
	d := summarise("%s cannot be read: %v", filepath.Base(o.file), o.err)
	if d.say("%s", o.file); o.search != nil {
		d.say("%s asks for %s, and the search ends here, at %s", o.importer.title, filepath.Base(o.search.Name),
			reason(*o.search.Decider))
	}
	switch {
	case o.file == loaderCache():
		return d.fix(advise("have an administrator build it again", "ldconfig"))
	case errors.Is(o.err, fs.ErrPermission):
		return d.fix(advise("have its owner make it readable", "chmod a+rX "+sh.Word(o.file)))
	case o.isNamed && errors.Is(o.err, elffile.ErrNotELF):
		return d.fix(advise("name a program or a library; to watch a script, run it",
			"gpuenv doctor -- "+sh.Word(o.file)))
	}
	return d.fix(advise("install it again, or remove it"))
}
