package doctor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/loader"
)

// label is a file with its release and owner: "/x/libcudnn.so.8 (from nvidia-cudnn-cu11 8.7.0.84)".
func (p *picture) label(path string) string {
	o := p.originOf(path)
	var details []string
	if !strings.HasSuffix(o.owner, o.release.String()) {
		details = append(details, o.release.String())
	}
	if o.owner != "" {
		details = append(details, "from "+o.owner)
	}
	if details == nil {
		return tidy(path)
	}
	return fmt.Sprintf("%s (%s)", tidy(path), strings.Join(details, ", "))
}

// reason says why the loader tries a candidate.
func reason(c loader.Candidate) string {
	switch c.Rule {
	case loader.RPath, loader.RunPath:
		return fmt.Sprintf("%s entry %s of %s", c.Rule, c.Entry, filepath.Base(c.Owner.Name))
	case loader.LibraryPath:
		return fmt.Sprintf("%s entry %s", c.Rule, cmp.Or(c.Entry, `"" (the working folder)`))
	case loader.ByPath:
		return "its full path"
	case loader.Default:
		return "a default folder"
	case loader.Observed:
		return "a path of the program's own choosing"
	}
	return string(c.Rule)
}

func byRule(c loader.Candidate) string {
	if c.Rule == "" {
		return ", which is not on the search path"
	}
	return ", by " + reason(c)
}

// account is a file and the rule that loaded it.
func (p *picture) account(o *loader.Object) string {
	switch {
	case o.Found == nil:
		return p.label(o.Name)
	case o.Found.How == loader.Preloaded:
		return p.label(o.Name) + ", by LD_PRELOAD"
	}
	return p.label(o.Name) + ", by " + reason(*o.Found.Decider)
}

// importOrder is a line of evidence for a pair of subjects, and none for any other process.
func (proc *process) importOrder() []string {
	if !proc.isPair {
		return nil
	}
	var titles []string
	for _, s := range proc.subjects {
		titles = append(titles, s.title)
	}
	return []string{"this happens with " + strings.Join(titles, " loaded before ")}
}

// emptyEntry is a line of evidence where the search path has an empty entry.
func (proc *process) emptyEntry() []string {
	if path := proc.env["LD_LIBRARY_PATH"]; path != "" && slices.Contains(strings.Split(path, ":"), "") {
		return []string{"LD_LIBRARY_PATH also has an empty entry, which means the working folder"}
	}
	return nil
}

// shorten writes a path below the working folder relative to it.
func (p *picture) shorten(path string) string {
	if relative, err := filepath.Rel(p.dir, path); err == nil && filepath.IsLocal(relative) {
		return relative
	}
	return path
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
