// Package transfer runs a batch of downloads and shows their progress. Sync and mirror share it.
package transfer

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"gpuenv/activate/project"
	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/problem"
)

const (
	minConnections = 4
	maxUnpackers   = 8
)

// Batch is the archives that one command fetches.
type Batch struct {
	// ArchivesFirst tries NVIDIA's archive before a wheel.
	ArchivesFirst bool

	settings   project.Settings
	from       project.Addresses
	components []lockfile.Component // largest first
	client     fetch.Client
	progress   *progress
	unpackers  chan struct{}
	reported   sync.Map // the messages that are given only once
}

// NewBatch takes components that can be downloaded, and that share no artifact.
func NewBatch(settings project.Settings, from project.Addresses, components []lockfile.Component) (*Batch, error) {
	b := &Batch{
		settings: settings, from: from, components: slices.Clone(components),
		progress: &progress{report: settings.Report},
	}
	b.client.Offline = settings.Offline
	if text := os.Getenv("GPUENV_HTTP_TIMEOUT"); text != "" {
		var err error
		b.client.Stall, err = time.ParseDuration(strings.TrimSuffix(text, "s") + "s")
		if err != nil || b.client.Stall <= 0 {
			return nil, problem.BadInput("GPUENV_HTTP_TIMEOUT is %q, not a number of seconds", text).
				Hint("set it to a number such as 60, or unset it")
		}
	}
	for _, c := range components {
		for _, a := range c.Artifacts() {
			if err := a.Check(); err != nil {
				return nil, problem.BadInput("%s: %v: %w", lockfile.Name, c, err).
					Hint("delete %s and run `gpuenv lock`", lockfile.Name)
			}
		}
	}
	// The largest archive takes longest, so it starts first and has a core to itself.
	slices.SortStableFunc(b.components, func(x, y lockfile.Component) int { return cmp.Compare(Size(y), Size(x)) })
	b.unpackers = make(chan struct{}, min(max(runtime.GOMAXPROCS(0), 2), maxUnpackers))
	return b, nil
}

// Info says a line without garbling the bars.
func (b *Batch) Info(format string, args ...any) {
	b.progress.withoutBars(func() { b.settings.Report.Info(format, args...) })
}

// Run names the sources, then calls do for every archive, several at a time. One failure does not stop
// those under way, as what they finish is kept, but no more are started.
func (b *Batch) Run(ctx context.Context, do func(*Job) error) error {
	for _, mirror := range b.settings.MirrorAddresses() {
		b.Info("Trying the mirror %s first", mirror)
	}
	defer b.progress.animate(b.components)()
	connections := make(chan struct{}, max(minConnections, cap(b.unpackers)))
	starting, stopStarting := context.WithCancelCause(ctx)
	defer stopStarting(nil)
	var running sync.WaitGroup
	turn := make(chan struct{})
	close(turn)
	for _, c := range b.components {
		connections <- struct{}{}
		if starting.Err() != nil {
			break
		}
		next := make(chan struct{})
		job := &Job{Component: c, batch: b, turn: turn, PassTurn: sync.OnceFunc(func() { close(next) })}
		turn = next
		running.Go(func() {
			if err := do(job); err != nil {
				stopStarting(err)
			}
			job.PassTurn()
			b.progress.finish(job)
			<-connections
		})
	}
	running.Wait()
	return cmp.Or(ctx.Err(), context.Cause(starting))
}

// isFirstReport reports whether this is the batch's first message with that key.
func (b *Batch) isFirstReport(key string) bool {
	_, reported := b.reported.LoadOrStore(key, true)
	return !reported
}

// Size is that of the artifact that will be tried first, or 0 if that is unknown.
func Size(c lockfile.Component) artifact.Size { return c.Artifacts()[0].Size }

// Describe counts downloads and their size for a person: "3 archives (1.20 GB)".
func Describe(components []lockfile.Component) string {
	var total artifact.Size
	var bound string
	noun := "archive"
	for _, c := range components {
		if total += Size(c); Size(c) == 0 {
			bound = "at least "
		}
		if c.Artifacts()[0].Kind != artifact.KindArchive {
			noun = "file"
		}
	}
	count := fmt.Sprintf("%d %ss", len(components), noun)
	if len(components) == 1 {
		count = "1 " + noun
	}
	if total == 0 {
		return count + " of unknown size"
	}
	return fmt.Sprintf("%s (%s%v)", count, bound, total)
}
