package export

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"

	"gpuenv/activate/host"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
)

// stack returns the stack of the platform asked for, else of this machine, else the lock's first.
func (r request) stack(ctx context.Context) (*lockfile.Lock, *lockfile.Stack, error) {
	lock, err := r.Current(ctx, r.Locked)
	if err != nil {
		return nil, nil, err
	}
	stack, err := r.stackOf(lock)
	return lock, stack, err
}

func (r request) stackOf(lock *lockfile.Lock) (*lockfile.Stack, error) {
	platform := cmp.Or(r.Platform, host.Platform())
	stack, ok := lock.Stack(r.Env.Name, platform)
	if !ok && r.Platform == "" {
		stack, ok = lock.Stack(r.Env.Name, r.Env.Target.Platforms[0])
	}
	if !ok {
		return nil, problem.BadInput("%s has nothing for %s", lockfile.Name, platform).
			Hint("add it to `platforms` under [target] in %s", manifest.Name)
	}
	return stack, nil
}

// title names the project, and its environment if that has a name.
func (r request) title() string {
	if r.Env.Name == manifest.DefaultEnv {
		return filepath.Base(r.Root)
	}
	return filepath.Base(r.Root) + "-" + r.Env.Name
}

func (r request) envArgs() []string {
	if r.Env.Name == manifest.DefaultEnv {
		return nil
	}
	return []string{"--env", r.Env.Name}
}

func toJSON(value any, indent string) []byte {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		panic(err) // only strings, and lists and structs of them, are passed
	}
	return text.Bytes()
}
