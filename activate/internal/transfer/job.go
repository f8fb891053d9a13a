package transfer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/simple"
	"gpuenv/activate/project"
	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/problem"
)

// Job is one component of a batch.
type Job struct {
	lockfile.Component
	// PassTurn lets the next job start to unpack before this one. Jobs otherwise start largest first.
	// Call it before a long wait.
	PassTurn func()

	batch *Batch
	turn  <-chan struct{}
}

// Attempt is one way to get a component: an artifact, and the places to look for it.
type Attempt struct {
	artifact.Artifact
	From artifact.Address // the index or channel that is tried; zero for the mirrors alone

	job         *Job
	inMirrors   bool
	hasFallback bool
}

// Try calls get for each way to get the component, until one works.
// It gives up at once where this machine is at fault, as with a full disk.
func (j *Job) Try(ctx context.Context, get func(*Attempt) error) error {
	attempts := j.attempts()
	if len(attempts) == 0 {
		return j.errNoSource()
	}
	var failures []error
	for i, attempt := range attempts {
		attempt.hasFallback = i < len(attempts)-1
		err := get(attempt)
		isBadFile := err != nil && problem.StatusOf(err) == problem.StatusBadInput
		isSourcesFault := errors.Is(err, fetch.ErrUnavailable) || errors.Is(err, errNotListed) || isBadFile
		if !isSourcesFault || ctx.Err() != nil {
			return err
		}
		// A mirror is expected to hold only one of a component's artifacts.
		if attempt.From.IsZero() && errors.Is(err, fetch.ErrNotFound) && attempt.hasFallback {
			continue
		}
		failures = append(failures, err)
		sourceAndCause := attempt.From.String() + strings.ReplaceAll(err.Error(), attempt.File(), "")
		if attempt.hasFallback && j.batch.isFirstReport(sourceAndCause) {
			j.batch.progress.withoutBars(func() {
				j.batch.settings.Report.Warn("%v; trying the next source of %v", err, j.Component)
			})
		}
	}
	return joinFailures(j.Component, failures)
}

// attempts lists the ways to get the component, in order.
// The mirrors are asked for every artifact before any other source is, as the user prefers them.
func (j *Job) attempts() []*Attempt {
	artifacts := slices.Clone(j.Artifacts())
	isArchive := func(a artifact.Artifact) bool { return a.Kind == artifact.KindArchive }
	if i := slices.IndexFunc(artifacts, isArchive); i > 0 && j.batch.ArchivesFirst {
		artifacts[0], artifacts[i] = artifacts[i], artifacts[0]
	}
	var inMirrors, atSources []*Attempt
	for _, a := range artifacts {
		if len(j.batch.settings.Mirrors) > 0 {
			inMirrors = append(inMirrors, &Attempt{Artifact: a, job: j, inMirrors: true})
		}
		for _, source := range j.sourcesOf(a) {
			atSources = append(atSources, &Attempt{Artifact: a, From: source, job: j})
		}
	}
	// With one artifact and one source, a single attempt covers the mirrors too, so that one error names every place.
	if len(inMirrors) == 1 && len(atSources) == 1 && artifacts[0].Kind != artifact.KindWheel {
		atSources[0].inMirrors = true
		return atSources
	}
	return append(inMirrors, atSources...)
}

func (j *Job) sourcesOf(a artifact.Artifact) []artifact.Address {
	from := j.batch.from
	sources := []artifact.Address{from.Index}
	switch {
	case a.URL != "":
		sources[0] = from.Archive(j.Component)
	case a.Kind == artifact.KindConda:
		sources[0] = from.Conda
	case a.Kind == artifact.KindWheel:
		return from.IndexesOf(a.Path)
	}
	return slices.DeleteFunc(sources, artifact.Address.IsZero)
}

func (j *Job) errNoSource() error {
	switch j.Provider {
	case lockfile.FromWheel:
		const format = "%v comes from a wheel, and no index of wheels is named beside the index of archives"
		return problem.BadInput(format, j.Component).Hint("name one in GPUENV_PYPI, or as [source] pypi in gpuenv.toml")
	case lockfile.FromConda:
		const format = "%v comes from a conda package, and no channel is named beside the index of archives"
		return problem.BadInput(format, j.Component).
			Hint("name one in GPUENV_CONDA, or as [source] conda in gpuenv.toml")
	}
	return problem.BadInput("%v comes from an index folder that the lock does not name", j.Component).
		Hint("name that folder in GPUENV_INDEX")
}

// joinFailures makes one error of the failures of several attempts. The first gives the verdict, as it was preferred.
func joinFailures(c lockfile.Component, failures []error) error {
	if len(failures) == 1 {
		return failures[0]
	}
	all := problem.Failed("cannot fetch %v from any source: %w", c, failures[0])
	for i, failure := range failures {
		if i > 0 {
			all.Detail("%v", failure)
		}
		if known, ok := errors.AsType[*problem.Error](failure); ok {
			all.Details = append(all.Details, known.Details...)
			isRepeat := func(hint string) bool { return slices.Contains(all.Hints, hint) }
			all.Hints = append(all.Hints, slices.DeleteFunc(slices.Clone(known.Hints), isRepeat)...)
		}
	}
	return all
}

// Fetch is fetch.Client.Download for this attempt. The download starts at once.
// consume is called only when it is this job's turn and fewer archives are being unpacked than the batch allows.
func (a *Attempt) Fetch(ctx context.Context, part string, consume func(io.Reader) error) error {
	j, b := a.job, a.job.batch
	locations, err := a.locations(ctx)
	if err != nil {
		return err
	}
	request := fetch.Request{
		Archive: a.Archive, Addresses: locations, Part: part, HasFallback: a.hasFallback, Missed: a.warnOfMiss,
	}
	return b.client.Download(ctx, request, func(stream io.Reader) error {
		<-j.turn
		b.unpackers <- struct{}{}
		defer func() { <-b.unpackers }()
		j.PassTurn()
		return consume(b.progress.follow(j, stream))
	})
}

// errNotListed marks a failure to find a wheel on an index's page, whatever its cause.
var errNotListed = errors.New("not listed")

type notListed struct{ error }

func (e notListed) Unwrap() []error { return []error{e.error, errNotListed} }

func (a *Attempt) locations(ctx context.Context) (locations []artifact.Address, _ error) {
	b := a.job.batch
	if a.inMirrors {
		for _, mirror := range b.settings.MirrorAddresses() {
			locations = append(locations, mirror.Join(a.MirrorPath()))
		}
	}
	if a.From.IsZero() {
		return locations, nil
	}
	if !project.IsDefaultSource(a.From) && b.isFirstReport(a.From.String()) {
		defaults := map[artifact.Kind]string{artifact.KindWheel: "PyPI", artifact.KindConda: "conda-forge"}
		b.Info("Using %s, a source other than %s", a.From, cmp.Or(defaults[a.Kind], "NVIDIA's index"))
	}
	switch {
	case a.Kind == artifact.KindWheel:
		address, err := simple.Find(ctx, &b.client, a.From, a.Path)
		if err != nil {
			return nil, notListed{err}
		}
		return append(locations, address), nil
	case a.URL != "":
		// `gpuenv mirror` puts a copy in the index, for machines that cannot reach the URL.
		if copied := b.from.Index.Join(a.Path); filepath.IsAbs(copied.String()) && paths.IsFile(copied.String()) {
			locations = append(locations, copied)
		}
		return append(locations, a.From), nil
	}
	return append(locations, a.From.Join(a.Path)), nil
}

// warnOfMiss says that a mirror did not give the file, once for each mirror and cause.
func (a *Attempt) warnOfMiss(location string, cause error) {
	b, mirror := a.job.batch, strings.TrimSuffix(location, "/"+a.MirrorPath())
	mayHoldAnother := len(a.job.Artifacts()) > 1 && errors.Is(cause, fetch.ErrNotFound)
	if !mayHoldAnother && b.isFirstReport(mirror+cause.Error()) {
		b.progress.withoutBars(func() {
			b.settings.Report.Warn("%s did not give %v (%v); trying the next source", mirror, a.job.Component, cause)
		})
	}
}
