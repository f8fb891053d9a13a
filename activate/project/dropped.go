package project

import (
	"os"
	"path/filepath"
	"strings"

	"gpuenv/resolver/manifest"
	"gpuenv/resolver/tomlsafe"
)

// HasDropped reports whether the manifest at path is sure not to have an environment.
// One that cannot be read may have any.
func HasDropped(path, env string) bool {
	text, err := tomlsafe.ReadFile(os.DirFS(filepath.Dir(path)), filepath.Base(path))
	if err != nil {
		return false
	}
	parsed, err := manifest.Parse(text)
	if err != nil {
		return false
	}
	env, _, _ = strings.Cut(env, "+") // the store knows an environment's compiler as ENV+gcc
	_, err = parsed.Env(env)
	return err != nil
}
