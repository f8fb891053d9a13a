package transfer

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"gpuenv/activate/project"
	"gpuenv/activate/report"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
)

func batchOf(sizes []int, folder string) *Batch {
	var components []lockfile.Component
	for _, size := range sizes {
		data := make([]byte, size)
		os.WriteFile(fmt.Sprint(folder, "/", size), data, 0o666)
		components = append(components, lockfile.Component{Provider: lockfile.FromArchive, Archive: artifact.Archive{Path: fmt.Sprint(size), Digest: artifact.Sum(data), Size: artifact.Size(size)}})
	}
	batch, _ := NewBatch(project.Settings{Offline: true}, project.Addresses{Index: artifact.NewAddress(folder)}, components)
	return batch
}

func TestLargestIsUnpackedFirst(t *testing.T) {
	batch := batchOf([]int{3, 9, 1, 7, 5, 8}, t.TempDir())
	batch.unpackers = make(chan struct{}, 1)
	var order []artifact.Size
	err := batch.Run(t.Context(), func(job *Job) error {
		return job.Try(t.Context(), func(attempt *Attempt) error {
			return attempt.Fetch(t.Context(), "", func(io.Reader) error {
				order = append(order, job.Archive.Size)
				return nil
			})
		})
	})
	if err != nil || !slices.Equal(order, []artifact.Size{9, 8, 7, 5, 3, 1}) {
		t.Errorf("%v, %v", order, err)
	}
}

func TestFailureStartsNoMore(t *testing.T) {
	var started atomic.Int32
	failure := errors.New("failed")
	err := batchOf(slices.Repeat([]int{1}, 50), t.TempDir()).Run(t.Context(), func(*Job) error {
		started.Add(1)
		return failure
	})
	if err != failure || started.Load() > maxUnpackers {
		t.Errorf("%v, after %d", err, started.Load())
	}
}

func TestBarsGiveWayToLines(t *testing.T) {
	var screen strings.Builder
	p := &progress{report: &report.Reporter{Out: &screen}, total: 4000}
	job := &Job{Component: lockfile.Component{Name: "cudnn", Provider: lockfile.FromArchive, Archive: artifact.Archive{Size: 2000}}}
	p.follow(job, strings.NewReader(strings.Repeat("x", 2000))).Read(make([]byte, 1000))
	p.draw(p.lines(61))
	p.withoutBars(func() { p.report.Info("a line") })
	want := "  cudnn                  [=====     ] 1 kB of 2 kB\n  total                  [==        ] 1 kB of 4 kB\n\r\x1b[2A\x1b[Ja line\n"
	if screen.String() != want {
		t.Errorf("got %q", screen.String())
	}
	for width := 2; width < 120; width++ {
		if line := barLine("a-very-long-name-of-a-component 1.2.3", 999e6, 1e9, width); len(line) >= width {
			t.Errorf("%q would wrap at %d", line, width)
		}
	}
}
