package doctor

import (
	"os"

	"gpuenv/activate"
	"gpuenv/activate/isolate"
	"gpuenv/activate/project"
)

// Isolation gives the activation in which the doctor must start itself again, or nil if it can go on as it is.
// That is so for a request that runs something in a project that isolates: the command must see what `gpuenv run`
// would show it, and the doctor must read the same files as the command.
func Isolation(request Request) *activate.Activation {
	if request.Command == nil && !request.Probe || os.Getenv(isolate.Variable) != "" {
		return nil
	}
	settings := followAttachment(request.Settings, request.Env, request.Files)
	if opened, err := project.Open(settings); err != nil || !opened.Env.Isolate {
		return nil // Examine reports the error
	}
	p, err := newPicture(request.Settings, request.Env, request.Files)
	if err != nil || p.view() == "" || p.project.inspection.Jail == nil {
		return nil
	}
	return &p.project.inspection.Activation
}
