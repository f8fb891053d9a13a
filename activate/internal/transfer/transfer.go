// Package transfer runs a batch of downloads and shows their progress. Sync and mirror share it.
package transfer

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"gpuenv/activate/project"
	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/problem"
)

const (
	minConnections = 4
	maxUnpackers   = 8
)

// Batch is the archives that one command fetches.
type Batch struct {
	settings   project.Settings
	from       project.Addresses
	components []lockfile.Component // largest first
	client     fetch.Client
	progress   *progress
	unpackers  chan struct{}
	warned     sync.Map
}

// NewBatch takes components with distinct archives.
func NewBatch(settings project.Settings, from project.Addresses, components []lockfile.Component) (*Batch, error) {
	b := &Batch{settings: settings, from: from, components: slices.Clone(components), progress: &progress{report: settings.Report}}
	b.client.Offline = settings.Offline
	if text := os.Getenv("GPUENV_HTTP_TIMEOUT"); text != "" {
		var err error
		if b.client.Stall, err = time.ParseDuration(strings.TrimSuffix(text, "s") + "s"); err != nil || b.client.Stall <= 0 {
			return nil, problem.BadInput("GPUENV_HTTP_TIMEOUT is %q, not a number of seconds", text).Hint("set it to a number such as 60, or unset it")
		}
	}
	for _, c := range components {
		if err := artifact.CheckPath(c.Archive.Path); err != nil {
			return nil, problem.BadInput("%s: %v: %w", lockfile.Name, c, err).Hint("delete %s and run `gpuenv lock`", lockfile.Name)
		}
	}
	// The largest archive takes longest, so it starts first and has a core to itself.
	slices.SortStableFunc(b.components, func(x, y lockfile.Component) int { return cmp.Compare(y.Archive.Size, x.Archive.Size) })
	b.unpackers = make(chan struct{}, min(max(runtime.GOMAXPROCS(0), 2), maxUnpackers))
	return b, nil
}

// Info says a line without garbling the bars.
func (b *Batch) Info(format string, args ...any) {
	b.progress.between(func() { b.settings.Report.Info(format, args...) })
}

// Run names the sources, then calls do for every archive, several at a time. One failure does not stop
// those under way, as what they finish is kept, but no more are started.
func (b *Batch) Run(ctx context.Context, do func(*Job) error) error {
	b.nameSources()
	defer b.progress.animate(b.components)()
	places := make(chan struct{}, max(minConnections, cap(b.unpackers)))
	starting, stopStarting := context.WithCancelCause(ctx)
	defer stopStarting(nil)
	var running sync.WaitGroup
	turn := make(chan struct{})
	close(turn)
	for _, c := range b.components {
		places <- struct{}{}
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
			<-places
		})
	}
	running.Wait()
	return cmp.Or(ctx.Err(), context.Cause(starting))
}

func (b *Batch) nameSources() {
	for _, mirror := range b.settings.MirrorAddresses() {
		b.Info("Trying the mirror %s first", mirror)
	}
	named := map[string]bool{"": true, nvidia.Index: true}
	for _, c := range b.components {
		if source := cmp.Or(b.from.Archive(c), b.from.Index).String(); !named[source] {
			named[source] = true
			b.Info("Using %s, a source other than NVIDIA's index", source)
		}
	}
}

// Job is one archive of a batch.
type Job struct {
	lockfile.Component
	// PassTurn lets the smaller archives go ahead. Call it before a long wait.
	PassTurn func()

	batch *Batch
	turn  <-chan struct{}
}

// Fetch is fetch.Client.Download from the mirrors and then the origin. The download starts at once; consume waits for a core.
func (j *Job) Fetch(ctx context.Context, part string, consume func(io.Reader) error) error {
	b := j.batch
	request := fetch.Request{Archive: j.Archive, Addresses: j.locations(), Part: part, Missed: j.missed}
	if len(request.Addresses) == 0 {
		return problem.BadInput("%v comes from an index folder that the lock does not name", j.Component).Hint("name that folder in GPUENV_INDEX")
	}
	return b.client.Download(ctx, request, func(stream io.Reader) error {
		<-j.turn
		b.unpackers <- struct{}{}
		defer func() { <-b.unpackers }()
		j.PassTurn()
		return consume(b.progress.follow(j, stream))
	})
}

func (j *Job) locations() []artifact.Address {
	var locations []artifact.Address
	for _, mirror := range j.batch.settings.MirrorAddresses() {
		locations = append(locations, mirror.Join(j.Archive.Path))
	}
	index := j.batch.from.Index
	if j.URL != "" {
		// `gpuenv mirror` puts a copy in the index, for machines that cannot reach the URL.
		if copied := index.Join(j.Archive.Path); filepath.IsAbs(copied.String()) && isFile(copied.String()) {
			locations = append(locations, copied)
		}
		return append(locations, j.batch.from.Archive(j.Component))
	}
	if !index.IsZero() {
		return append(locations, index.Join(j.Archive.Path))
	}
	return locations
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// missed warns once for each mirror and cause.
func (j *Job) missed(location string, cause error) {
	mirror := strings.TrimSuffix(location, "/"+j.Archive.Path)
	if _, said := j.batch.warned.LoadOrStore(mirror+cause.Error(), true); !said {
		j.batch.progress.between(func() {
			j.batch.settings.Report.Warn("%s did not give %v (%v); trying the next source", mirror, j.Component, cause)
		})
	}
}

// Describe counts archives and their size for a person: "3 archives (1.20 GB)".
func Describe(components []lockfile.Component) string {
	var total artifact.Size
	var bound string
	for _, c := range components {
		if total += c.Archive.Size; c.Archive.Size == 0 {
			bound = "at least "
		}
	}
	count := fmt.Sprintf("%d archives", len(components))
	if len(components) == 1 {
		count = "1 archive"
	}
	if total == 0 {
		return count + " of unknown size"
	}
	return fmt.Sprintf("%s (%s%v)", count, bound, total)
}
