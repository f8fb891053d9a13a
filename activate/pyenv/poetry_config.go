package pyenv

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"gpuenv/activate/internal/recorder"
)

// poetryConfig is the part of Poetry's settings that decides which virtualenv it takes.
type poetryConfig struct {
	virtualenvs     string // the folder that it keeps them in
	create          bool
	mayUseDotVenv   bool // in-project is true or not set
	usePoetryPython bool
}

// readPoetryConfig follows poetry/config/config.py: a variable outranks the project's file, and that the user's.
func readPoetryConfig(r *recorder.Recorder, root string) poetryConfig {
	var ofProject, ofUser map[string]any
	readTOML(r, filepath.Join(root, "poetry.toml"), &ofProject)
	userFolder := cmp.Or(r.Getenv("POETRY_CONFIG_DIR"), poetryFolder(r, "XDG_CONFIG_HOME", ".config"))
	readTOML(r, filepath.Join(userFolder, "config.toml"), &ofUser)
	setting := func(key, fallback string) string {
		variable := "POETRY_" + strings.ToUpper(strings.NewReplacer(".", "_", "-", "_").Replace(key))
		return cmp.Or(r.Getenv(variable), valueAt(ofProject, key), valueAt(ofUser, key), fallback)
	}
	isOn := func(key, fallback string) bool {
		value := strings.ToLower(setting(key, fallback))
		return value == "true" || value == "1"
	}

	folder := setting("virtualenvs.path", "{cache-dir}/virtualenvs")
	cacheFolder := setting("cache-dir", poetryFolder(r, "XDG_CACHE_HOME", ".cache"))
	folder = strings.ReplaceAll(folder, "{cache-dir}", cacheFolder)
	if strings.Contains(folder, "{data-dir}") {
		dataFolder := cmp.Or(r.Getenv("POETRY_HOME"), poetryFolder(r, "XDG_DATA_HOME", ".local/share"))
		folder = strings.ReplaceAll(folder, "{data-dir}", setting("data-dir", dataFolder))
	}
	if inHome, ok := strings.CutPrefix(folder+"/", "~/"); ok {
		folder = filepath.Join(r.Getenv("HOME"), inHome)
	}
	return poetryConfig{
		virtualenvs:     resolve(root, folder),
		create:          isOn("virtualenvs.create", "true"),
		mayUseDotVenv:   isOn("virtualenvs.in-project", "true"),
		usePoetryPython: isOn("virtualenvs.use-poetry-python", "false"),
	}
}

// poetryFolder is Poetry's folder below the one that an XDG variable names. If that is not set, ~/inHome is taken.
func poetryFolder(r *recorder.Recorder, variable, inHome string) string {
	base := cmp.Or(strings.TrimSpace(r.Getenv(variable)), filepath.Join(r.Getenv("HOME"), inHome))
	return filepath.Join(base, "pypoetry")
}

// valueAt gives the value of a dotted key as text, or "".
func valueAt(document map[string]any, key string) string {
	var value any = document
	for part := range strings.SplitSeq(key, ".") {
		table, _ := value.(map[string]any)
		if value = table[part]; value == nil {
			return ""
		}
	}
	return fmt.Sprint(value)
}
