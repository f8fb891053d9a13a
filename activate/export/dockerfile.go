package export

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"gpuenv/activate/internal/sh"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

func dockerfile(ctx context.Context, r request) ([]byte, error) {
	lock, stack, err := r.stack(ctx)
	if err != nil {
		return nil, err
	}
	base := cmp.Or(r.Base, "python:3.12-slim")
	if !sh.IsPlain(base) {
		return nil, problem.BadInput("--base: %q is not the name of an image", base).
			Hint("write it as after FROM, such as ubuntu:24.04")
	}
	inputs := r.Inputs()
	if strings.HasPrefix(lock.Index, "./") {
		inputs = append(inputs, filepath.Join(r.Root, lock.Index))
	}
	for _, source := range []string{r.Manifest.PyPI, r.Manifest.Conda} {
		if !artifact.NewAddress(source).IsURL() && filepath.IsLocal(source) {
			inputs = append(inputs, filepath.Join(r.Root, source))
		}
	}
	copies, err := r.copyLines(inputs)
	if err != nil {
		return nil, err
	}
	sync := slices.Concat([]string{"gpuenv", "sync", "--locked"}, r.envArgs())
	run := slices.Concat([]string{"gpuenv", "run", "--locked", "--offline", "--project", "/app"}, r.envArgs())
	variables := append([]string{"GPUENV_HOME=/opt/gpuenv"}, runtimeNeedsOf(stack).dockerfileValues()...)
	return fmt.Appendf(nil, `# Made by `+"`%s dockerfile`"+`. Build in the project's folder, with a Linux gpuenv binary copied there.
ARG BASE=%s
FROM ${BASE}
ARG GPUENV=gpuenv
COPY ${GPUENV} /usr/local/bin/gpuenv
ENV %s
WORKDIR /app
%s
# Install the project's Python packages into /app/.venv here. Wheels at the locked versions are then used in place.

ARG GPUENV_INDEX
ARG GPUENV_MIRROR
ARG GPUENV_PYPI
ARG GPUENV_CONDA
RUN %s
# Copy the project's code here, but not its .gpuenv or .venv.

ENTRYPOINT %sCMD ["bash"]
`, signature, base, strings.Join(variables, " \\\n    "), copies, toJSON(sync, ""), toJSON(append(run, "--"), "")), nil
}

// copyLines copies the files that the lock is checked against.
func (r request) copyLines(inputs []string) (string, error) {
	var lines []string
	for _, input := range inputs {
		if _, err := os.Stat(input); err != nil {
			continue // an input whose absence counts
		}
		name, err := filepath.Rel(r.Root, input)
		hasSpecialCharacter := strings.ContainsAny(name, `$*?[\"'`) || strings.ContainsFunc(name, unicode.IsControl)
		if err != nil || !filepath.IsLocal(name) || hasSpecialCharacter {
			return "", problem.BadInput("a Dockerfile cannot copy %q", input).
				Hint(`keep it inside the project, under a name without quotes or $*?[\`)
		}
		lines = append(lines, "COPY "+string(toJSON([]string{"./" + name, path.Join("/app", name)}, "")))
	}
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), ""), nil
}
