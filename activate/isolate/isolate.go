// Package isolate runs a program in a mount namespace where the view is the machine's CUDA.
//
// There the loader's cache and configuration list the view, /usr/local/cuda is the view,
// and the host's own GPU libraries are covered. No file is written, and nothing is seen
// outside. It is not a sandbox: the program keeps all the access that it had.
package isolate

// Jail describes the namespace that a program is to see. Its paths are absolute.
type Jail struct {
	View   string
	Layers []string          // more folders of libraries, such as the links to the driver
	Driver string            // the host's libcuda.so.1, or ""
	Wheels map[string]string // a wheel's file, and the view's file to put over it; "" hides it
}

// Variable names the view inside a jail.
const Variable = "GPUENV_ISOLATED"

// stageName is argument 0 of the gpuenv that Run starts in the new namespace.
const stageName = "gpuenv-isolate"

// Resuming reports whether Run started this process, which must then call Resume and do nothing else.
func Resuming(args []string) bool { return len(args) > 0 && args[0] == stageName }
