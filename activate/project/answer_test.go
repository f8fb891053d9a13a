package project

import (
	"testing"

	"gpuenv/resolver"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/pydeps"
	"gpuenv/resolver/pypi"
)

func TestAPickedWheelThatTheCatalogLacksIsLockedWithItsDigest(t *testing.T) {
	p := &Project{Root: t.TempDir(), Settings: Settings{Env: "default", Home: t.TempDir(), Offline: true}}
	if err := p.setText([]byte("[frameworks]\njax = \"+cuda13\"\n")); err != nil {
		t.Fatal(err)
	}
	answer := &lockfile.Answer{}
	for _, text := range []string{"jax==0.12.1", "nvidia-cudnn-cu13==9.77.0.1 via jax", "nvidia-cuda-runtime==13.0.96 via jax"} {
		pick, _ := pypi.ParsePick(text)
		answer.Packages = append(answer.Packages, pick)
	}
	if unknown := unknownWheels(answer.Packages); len(unknown) != 1 || unknown[0].Name != "nvidia-cudnn-cu13" {
		t.Errorf("the unknown wheels are %v, want cuDNN alone", unknown)
	}
	request, err := p.requestWith(p.Env, artifact.X86_64, nil, installation{}, answer)
	if err != nil {
		t.Fatal(err)
	}
	known, err := p.openReleases(t.Context(), artifact.Address{}, request.Components(), false)
	if err != nil {
		t.Fatal(err)
	}
	wheel := artifact.Archive{Path: "nvidia_cudnn_cu13-9.77.0.1-py3-none-manylinux_2_27_x86_64.whl", Digest: artifact.Sum([]byte("wheel"))}
	asked := &asker{Project: p, stacks: map[stackKey]*inquiry{keyOf(request): {hashes: []pydeps.Hash{{Archive: wheel}}}}}
	change := lockChange{before: &lockfile.Lock{}, after: &lockfile.Lock{}}
	stacks, err := p.solveAll(t.Context(), asked, []resolver.Request{request}, known, request.Components(), change)
	if err != nil {
		t.Fatal(err)
	}
	// JAX only gives ranges, and the catalog has a newer runtime than the picked one.
	locked := map[string]lockfile.Component{}
	for _, c := range stacks[0].Components {
		locked[c.Name] = c
	}
	if cudnn := locked["cudnn"]; len(cudnn.Packages) != 1 || cudnn.Packages[0].Archive != wheel || locked["cudart"].Version.String() != "13.0.96" {
		t.Errorf("locked %+v and %s, want %s and the picked runtime", cudnn, locked["cudart"], wheel.Path)
	}
}
