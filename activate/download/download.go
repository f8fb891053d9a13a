// Package download brings the archives of a lock into the store. It joins fetch and store.
package download

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/internal/transfer"
	"gpuenv/activate/project"
	"gpuenv/activate/report"
	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/problem"
	"gpuenv/store"
)

// OpenStore opens the store that the settings name, and has it say whom it waits for. Close it when done.
func OpenStore(settings project.Settings) *store.Store {
	s := store.Open(settings.Home, settings.Shared)
	s.Waiting = func(what, holder string) { settings.Report.Info(waitingFormat, what, holder) }
	return s
}

const waitingFormat = "Waiting for the lock on %s, held by %s"

// Plan is what must be downloaded for some components. Making one changes nothing.
type Plan struct {
	Missing []lockfile.Component // one for each archive that the store lacks

	settings project.Settings
	store    *store.Store
	from     project.Addresses
	wanted   []lockfile.Component
	isRepair bool // download even what the store seems to have, as that is damaged
}

// PlanFor looks in s for the archives of some of a lock's components. Those that cannot be downloaded are passed over.
func PlanFor(p *project.Project, s *store.Store, lock *lockfile.Lock, wanted []lockfile.Component) *Plan {
	plan := &Plan{settings: p.Settings, store: s, from: p.Addresses(lock), wanted: wanted}
	plan.findMissing()
	return plan
}

// NewPlan is like PlanFor, but needs no lock.
// origin is the URL or folder of the index, or "" if only mirrors are known.
func NewPlan(settings project.Settings, s *store.Store, origin string, wanted []lockfile.Component) *Plan {
	plan := &Plan{
		settings: settings, store: s, from: project.AddressesOf(settings, artifact.NewAddress(origin)), wanted: wanted,
	}
	plan.findMissing()
	return plan
}

// Stored gives the listing of the best of a component's artifacts that the store has, or nil.
func Stored(s *store.Store, c lockfile.Component) *store.Listing {
	for _, a := range c.Artifacts() {
		if listing, ok := s.Listing(a.Digest, c.Static); ok {
			listing.Source.Kind = a.Kind // the same bytes may have come as an [[archive]]
			return listing
		}
	}
	return nil
}

// Keep has gc leave the components' artifacts alone until the store is closed.
func Keep(ctx context.Context, s *store.Store, components []lockfile.Component) error {
	var digests []artifact.Digest
	for _, c := range components {
		for _, a := range c.Artifacts() {
			digests = append(digests, a.Digest)
		}
	}
	return s.Keep(ctx, digests...)
}

// findMissing sets p.Missing. It returns the stored listing of each wanted component, or nil for one that has none.
func (p *Plan) findMissing() []*store.Listing {
	listings := make([]*store.Listing, len(p.wanted))
	p.Missing = nil
	for i, c := range p.wanted {
		if !c.IsDownloadable() {
			continue
		}
		if listings[i] = Stored(p.store, c); listings[i] != nil {
			continue
		}
		hasSameFile := func(m lockfile.Component) bool { return m.Artifacts()[0].Digest == c.Artifacts()[0].Digest }
		if duplicate := slices.IndexFunc(p.Missing, hasSameFile); duplicate >= 0 {
			p.Missing[duplicate].Static = p.Missing[duplicate].Static || c.Static
		} else {
			p.Missing = append(p.Missing, c)
		}
	}
	return listings
}

// String is the plan as --dry-run prints it, without a final newline.
func (p *Plan) String() string {
	if len(p.Missing) == 0 {
		return "Nothing to download"
	}
	lines := []string{"Would download " + transfer.Describe(p.Missing)}
	for _, c := range p.Missing {
		lines = append(lines, "  "+describe(c, c.Artifacts()[0]))
	}
	return strings.Join(lines, "\n")
}

// describe names a conda package by its file, as that may hold several components.
func describe(c lockfile.Component, a artifact.Artifact) string {
	name := c.String()
	switch a.Kind {
	case artifact.KindConda:
		name = a.File()
	case artifact.KindWheel:
		name += ", as a wheel"
	}
	if a.Size == 0 {
		return name
	}
	return fmt.Sprintf("%s (%v)", name, a.Size)
}

// Run downloads what is missing. It returns a listing for each wanted component, in their order, with nil
// for one that cannot be downloaded. gc leaves them alone until the store is closed.
func (p *Plan) Run(ctx context.Context) ([]*store.Listing, error) {
	if err := Keep(ctx, p.store, p.wanted); err != nil {
		return nil, err
	}
	// Look again: before Keep, a gc could have removed what the plan found.
	if listings := p.findMissing(); len(p.Missing) == 0 {
		return listings, nil
	}
	if err := p.download(ctx); err != nil {
		return nil, err
	}
	listings := p.findMissing()
	if len(p.Missing) > 0 {
		return nil, problem.Failed("the files of %v vanished from the store", p.Missing[0]).
			Hint("run `gpuenv store verify --repair`, then the command again")
	}
	return listings, nil
}

func (p *Plan) download(ctx context.Context) error {
	batch, err := transfer.NewBatch(p.settings, p.from, p.Missing)
	if err != nil {
		return err
	}
	if err := p.checkSpace(); err != nil {
		return err
	}
	p.mentionLicences()
	batch.Info("Downloading %s", transfer.Describe(p.Missing))
	plain := p.store.Waiting
	defer func() { p.store.Waiting = plain }()
	p.store.Waiting = func(what, holder string) { batch.Info(waitingFormat, what, holder) }
	return batch.Run(ctx, func(job *transfer.Job) error {
		return job.Try(ctx, func(attempt *transfer.Attempt) error {
			if err := p.add(ctx, job, attempt); err != nil {
				return p.store.Explain(err)
			}
			batch.Info("  + %s", describe(job.Component, attempt.Artifact))
			return nil
		})
	})
}

func (p *Plan) add(ctx context.Context, job *transfer.Job, attempt *transfer.Attempt) error {
	claim, err := p.store.Claim(ctx, attempt.Digest, attempt.File(), job.PassTurn)
	if err != nil {
		return err
	}
	defer claim.Release()
	if _, ok := p.store.Listing(attempt.Digest, job.Static); ok && !p.isRepair { // finished elsewhere meanwhile
		return nil
	}
	intake := claim.Begin()
	defer func() { intake.Discard() }()
	err = attempt.Fetch(ctx, claim.Part, func(stream io.Reader) error {
		intake.Discard() // of an earlier try
		intake = claim.Begin()
		return fetch.Unpack(stream, attempt.Archive, claim.Scratch, func(header *tar.Header, content io.Reader) error {
			optional := transfer.IsOptional(header)
			if optional && !job.Static {
				content = nil
			}
			return intake.Add(header, content, optional)
		})
	})
	if err == nil {
		source := store.Source{
			Kind: attempt.Kind, Origin: attempt.From.String(), Path: attempt.Path, Size: attempt.Size,
		}
		if attempt.Kind == artifact.KindArchive {
			source.Kind, source.Origin, source.URL = "", p.from.Index.String(), p.from.Archive(job.Component).String()
		}
		return intake.Commit(ctx, source)
	}
	if problem.StatusOf(err) == problem.StatusBadInput {
		os.Remove(claim.Part)
	}
	return err
}

// checkSpace refuses only if the download itself cannot fit, because no manifest gives the unpacked size.
// That ranges from about the download's size, where half is static libraries, to three times as much.
func (p *Plan) checkSpace() error {
	var least artifact.Size
	for _, c := range p.Missing {
		least += max(transfer.Size(c)-p.store.Downloaded(c.Artifacts()[0].Digest), 0)
	}
	switch free, known := p.store.FreeSpace(); {
	case known && free < least:
		return problem.Failed("there is not enough disk space in %s: %v is free, and %v is still to be downloaded",
			p.settings.Home, free, least).
			Hint("free about %v with `gpuenv store gc`, or set GPUENV_HOME to a larger disk", 3*least-free)
	case known && free/3 < least:
		p.settings.Report.Warn("%s has %v of disk space free, and unpacking may need up to %v",
			p.settings.Home, free, 3*least)
	}
	return nil
}

// mentionLicences points to NVIDIA's licences, once for each GPUENV_HOME.
// NVIDIA's server shows no terms, so the user would not see them otherwise.
func (p *Plan) mentionLicences() {
	if p.settings.Report == nil || p.settings.Report.Level == report.Quiet {
		return
	}
	marker := filepath.Join(p.settings.Home, "licences-mentioned")
	if file, err := os.OpenFile(marker, os.O_CREATE|os.O_EXCL, 0o666); err == nil {
		file.Close()
		p.settings.Report.Info("NVIDIA's libraries come under NVIDIA's licences "+
			"(https://docs.nvidia.com/cuda/eula/), which downloading accepts.\n"+
			"Each library's own licence is kept in .gpuenv/%s/licenses.", p.settings.Env)
	}
}
