package shell

import (
	"path/filepath"

	"gpuenv/activate/environ"
)

// StartupFiles are the files, by name, that run the user's own rc files, then
// put the activation first again and mark the prompt.
func (s Shell) StartupFiles(gpuenv string) map[string]string {
	rc := s.scripts(gpuenv, "start", "mark")
	if s == Zsh {
		return map[string]string{".zshenv": s.scripts(gpuenv, "zshenv"), ".zshrc": rc}
	}
	return map[string]string{"rc": rc}
}

// Start returns the arguments that make the shell read the StartupFiles in folder. It may add to env.
func (s Shell) Start(folder string, env environ.Env) []string {
	rc := filepath.Join(folder, "rc")
	switch s {
	case Bash:
		return []string{"--rcfile", rc}
	case Fish:
		return []string{"--init-command", "source " + s.quote(rc)}
	}
	if own, ok := env["ZDOTDIR"]; ok {
		env["_GPUENV_ZDOTDIR"] = own
	}
	env["ZDOTDIR"] = folder
	return nil
}
