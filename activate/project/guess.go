package project

import (
	"fmt"
	"strconv"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/pydeps"
)

// guessedFrameworks gives an entry for each framework that only the imports tell, or says where none was found.
// The entries leave the build open, so a dependency file or a virtualenv that comes later settles it.
func (p *Project) guessedFrameworks(found pydeps.Discovery) []manifest.Entry {
	if found.Looked != "" {
		p.Settings.Report.Info("No GPU framework is named in %s", found.Looked)
	}
	var entries []manifest.Entry
	for _, imported := range found.Imports {
		// A file's name may hold a line end, which would end the comment.
		at := strings.Trim(strconv.Quote(imported.At.String()), `"`)
		reason := fmt.Sprintf("a guess: %s imports %s", at, imported.Module)
		p.Settings.Report.Info("note: %s, and no file asks for its GPU build; to change it, "+
			"edit %s under [frameworks]", reason, imported.Framework)
		entries = append(entries, manifest.Entry{
			Framework: true, Name: imported.Framework, Versions: []string{frameworks.Auto}, Comment: reason,
		})
	}
	return entries
}
