// Package probe tries one Python module for real, in a child process that the caller starts and limits in time.
//
// The child imports the module, forces the loading that it leaves until later, and runs a small operation where there
// is a GPU. The recipes are in python/gpuenv_probe. A module with no recipe is only imported.
//
// The child stops at the first step that fails, prints its traceback to stderr, and exits with status 1.
// It appends a line of JSON to the result file when a step starts and when it ends, so the file outlives a crash.
package probe

import (
	"embed"
	"encoding/json"
	"path"
)

//go:embed python/launch.py
var launcher string

//go:embed python/gpuenv_probe/*.py
var sources embed.FS

const sourceFolder = "python/gpuenv_probe"

// Device says where the operation runs.
type Device string

const (
	NoGPU    Device = "none"
	GPU      Device = "gpu"
	CPUBuild Device = "cpu-build" // the module cannot use a GPU, so it is only imported
)

// request is the launcher's one argument.
type request struct {
	Module      string            `json:"module"`
	ImportFirst []string          `json:"import_first,omitempty"`
	Device      Device            `json:"device"`
	ResultFile  string            `json:"result_file"`
	Sources     map[string]string `json:"sources"` // by file name
}

// Command gives the command line that probes a module, named as `import` names it, with Python 3.7 or later.
// The modules in importFirst are imported before it, for an extension that needs its framework's libraries loaded.
//
// The child keeps its home, caches and temporary files in a new folder beside resultFile. So resultFile belongs in a
// temporary folder, which the caller removes.
//
// The child does not import from the working folder. Python's own start may, if PYTHONPATH names that folder.
func Command(python, module string, device Device, resultFile string, importFirst ...string) []string {
	r := request{Module: module, ImportFirst: importFirst, Device: device, ResultFile: resultFile}
	r.Sources = map[string]string{}
	files, _ := sources.ReadDir(sourceFolder) // it is embedded
	for _, file := range files {
		text, _ := sources.ReadFile(path.Join(sourceFolder, file.Name()))
		r.Sources[file.Name()] = string(text)
	}
	argument, _ := json.Marshal(r) // it holds only strings
	// -I would also hide PYTHONPATH and the user's site-packages, which are part of what is probed.
	return []string{python, "-B", "-c", launcher, string(argument)}
}
