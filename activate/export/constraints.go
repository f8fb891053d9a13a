package export

import (
	"context"
	"os"
	"slices"
	"strings"

	"gpuenv/activate/internal/constraints"
	"gpuenv/resolver/pydeps"
)

// constraintsFile holds pip and uv to the locked builds. It names the index of a build that the default one lacks.
func constraintsFile(ctx context.Context, r request) ([]byte, error) {
	lock, err := r.LockToInstall(ctx, r.Locked)
	if err != nil {
		return nil, err
	}
	stack, err := r.stackOf(lock)
	if err != nil {
		return nil, err
	}
	files, err := pydeps.Read(os.DirFS(r.Root), r.Env.Python, stack.Platform)
	if err != nil {
		return nil, err
	}
	set, err := constraints.Of(r.Project, stack, files.Packages)
	if err != nil {
		return nil, err
	}
	lines := []string{"# Made by `" + signature + " constraints`, for `pip install -c` and `uv pip install -c`."}
	for _, b := range set.Builds {
		// In a file, --index-url would take the place of the user's own index for every package.
		line := strings.Replace(b.IndexOption, "--index-url", "--extra-index-url", 1) + " " + b.Index
		if b.Index != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return []byte(strings.Join(append(lines, set.Lines()...), "\n") + "\n"), nil
}
