package resolver

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/manifest"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

func TestConflictIsWordedAfterItsCallersChanges(t *testing.T) {
	at := problem.Position{File: manifest.Name, Line: 7}
	s := &solver{Request: Request{Env: manifest.Env{Name: "lab"}}}
	conflict := s.newConflict("no release suits", line{at, "asks for cudnn >=9.12"})
	build := changeBuild{build: frameworks.Build{Package: "torch", Version: "2.5.1"}, at: at}
	conflict.fixes = []fix{
		changeLibrary{"cudnn", version.New(9, 10)}, removeLibrary{"cudnn"}, removeLibrary{"nccl"},
		build, changeBuilds{build}, withNewerDriver{fix: build},
	}
	conflict.DropBuildChanges()
	conflict.DropRemovalOf("cudnn")
	conflict.CiteAsOption("cudnn", at)
	worded, ok := errors.AsType[*problem.Error](conflict)
	hints := []string{"cudnn 9.10 fits everything else: `--with cudnn@9.10`", "the rest fits without nccl: `gpuenv remove -e lab nccl`"}
	if !ok || !slices.Equal(worded.Hints, hints) || !slices.Equal(worded.Details, []string{"--with asks for cudnn >=9.12"}) {
		t.Errorf("got\n%s", problem.Explain(conflict))
	}
	if worded.Error() != "environment lab: no release suits" || worded.Status != problem.StatusRefused {
		t.Errorf("got %q with status %d", worded, worded.Status)
	}
}

func TestEditsToAWordedConflictHold(t *testing.T) {
	s := &solver{Request: Request{Env: manifest.Env{Name: manifest.DefaultEnv}}}
	conflict := s.newConflict("no release suits", line{text: "a reason"}).Hint("the solver's hint")
	conflict.mayBeInIndex = true
	edited, ok := problem.Editable(fmt.Errorf("lock: %w", conflict))
	if !ok {
		t.Fatal("a conflict is not editable")
	}
	edited.Status, edited.Hints = problem.StatusFailed, []string{"the caller's hint"}
	err := fmt.Errorf("start: %w", edited.Detail("another"))
	const want = "start: lock: no release suits\n  a reason\n  another\n\nhint: the caller's hint\n"
	if got := problem.Explain(err); got != want || problem.StatusOf(err) != problem.StatusFailed {
		t.Errorf("got status %d and\n%s", problem.StatusOf(err), got)
	}
	if !errors.Is(err, ErrNotInCatalog) {
		t.Error("the cause is lost")
	}
}
