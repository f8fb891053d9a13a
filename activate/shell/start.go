package shell

import (
	"path/filepath"
	"strings"

	"gpuenv/activate/environ"
)

// StartupFiles are the files, by name, that run the user's own rc files, then
// put the activation first again, follow the project at each prompt, and mark the prompt.
func (s Shell) StartupFiles(gpuenv string) map[string]string {
	hookToFollow := strings.NewReplacer("_gpuenv_hook", "_gpuenv_follow", " --prompt", " --follow")
	follow := hookToFollow.Replace(s.scripts(gpuenv, "hook"))
	rc := s.scripts(gpuenv, "start") + follow + s.scripts(gpuenv, "mark")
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
