package export

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"gpuenv/activate/pyenv"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

type kernelSpec struct {
	Argv        []string          `json:"argv"`
	DisplayName string            `json:"display_name"`
	Language    string            `json:"language"`
	Env         map[string]string `json:"env"`
	Metadata    struct {
		Debugger bool   `json:"debugger"`
		MadeBy   string `json:"made_by"`
	} `json:"metadata"`
}

func kernel(ctx context.Context, r request) ([]byte, error) {
	if _, _, err := r.stack(ctx); err != nil {
		return nil, err
	}
	gpuenv, err := os.Executable()
	if err != nil {
		return nil, err
	}
	spec := kernelSpec{DisplayName: r.title() + " (gpuenv)", Language: "python", Env: r.settingsAsEnv()}
	spec.Metadata.Debugger, spec.Metadata.MadeBy = true, signature
	python := "python3"
	if env := r.Python(); env != nil && env.Kind != pyenv.System {
		python = filepath.Join(env.Prefix, "bin", "python")
		variable := map[pyenv.Kind]string{pyenv.Virtualenv: "VIRTUAL_ENV", pyenv.Conda: "CONDA_PREFIX"}[env.Kind]
		spec.Env[variable] = env.Prefix
	}
	for name, value := range spec.Env {
		spec.Env[name] = strings.ReplaceAll(value, "$", "$$") // Jupyter expands variables here
	}
	spec.Argv = slices.Concat([]string{gpuenv, "run", "--project", r.Root}, r.envArgs(), []string{"--", python})
	for _, word := range spec.Argv {
		for _, field := range []string{"{connection_file}", "{prefix}", "{resource_dir}"} {
			if strings.Contains(word, field) {
				return nil, problem.BadInput("Jupyter would replace %s in %s", field, word).Hint("rename that folder")
			}
		}
	}
	spec.Argv = append(spec.Argv, "-m", "ipykernel_launcher", "-f", "{connection_file}")
	return toJSON(spec, "  "), nil
}

// settingsAsEnv repeats the GPUENV_ variables without their credentials.
// JupyterHub starts a kernel with almost none of the user's variables.
func (r request) settingsAsEnv() map[string]string {
	var mirrors []string
	for _, mirror := range r.Settings.MirrorAddresses() {
		mirrors = append(mirrors, mirror.String())
	}
	env := map[string]string{}
	for name, value := range map[string]string{
		"GPUENV_HOME": r.Settings.Home, "GPUENV_INDEX": r.Settings.IndexAddress().String(),
		"GPUENV_PYPI": r.Settings.PyPI.String(), "GPUENV_CONDA": r.Settings.Conda.String(),
		"GPUENV_MIRROR": strings.Join(mirrors, ","), "GPUENV_SHARED": strings.Join(r.Settings.Shared, ":"),
	} {
		if value != "" {
			env[name] = value
		}
	}
	return env
}

// kernelDir is where Jupyter looks for the user's kernels. A digest of the path keeps projects of one name apart.
func kernelDir(r request) (string, error) {
	data := os.Getenv("JUPYTER_DATA_DIR")
	if data == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", problem.BadInput("there is no place for the kernel: %w", err).
				Hint("set JUPYTER_DATA_DIR, or use -o")
		}
		data = filepath.Join(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share")), "jupyter")
	}
	name := strings.Map(func(letter rune) rune {
		if letter > unicode.MaxASCII || !unicode.IsLetter(letter) && !unicode.IsDigit(letter) {
			return '-'
		}
		return unicode.ToLower(letter)
	}, r.title())
	return filepath.Join(data, "kernels", "gpuenv-"+name+"-"+artifact.Sum([]byte(r.Root)).String()[:6]), nil
}
