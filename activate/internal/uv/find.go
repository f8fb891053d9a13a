// Package uv finds uv, and asks it what it would install.
//
// A question has only names, extras and version ranges, which gpuenv writes itself. uv runs in an empty folder, with
// settings that gpuenv writes too, and with building turned off. So nothing of a project or of a package is run,
// and no index is contacted but those that the caller names.
package uv

import (
	"archive/tar"
	"cmp"
	"context"
	_ "embed"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/simple"
	"gpuenv/activate/report"
	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/table"
	"gpuenv/store"
)

//go:embed data/wheels.tsv
var wheelTable string

// Search says where to look for uv.
type Search struct {
	Untrusted string // a folder from which nothing may be run, or ""

	// These are for the pinned wheel.
	Store   *store.Store // gc leaves that uv alone until it is closed
	Mirrors []artifact.Address
	Indexes []artifact.Address
	Offline bool
	Report  *report.Reporter
}

// Find gives the path of uv: the one on PATH, else that of a wheel with a pinned digest,
// which it brings into the store.
func Find(ctx context.Context, s Search) (string, error) {
	if found := programsOnPath("uv", s.Untrusted); len(found) > 0 {
		return found[0], nil
	}
	wheel, ok := pinnedWheel(runtime.GOOS + "/" + runtime.GOARCH)
	if !ok {
		return "", problem.Failed("uv is not on PATH, and gpuenv knows no wheel of it for this system").
			Hint("install uv")
	}
	if err := s.Store.Keep(ctx, wheel.Digest); err != nil {
		return "", err
	}
	if _, ok := s.Store.Listing(wheel.Digest, false); !ok {
		if err := s.download(ctx, wheel); err != nil {
			return "", problem.Failed("uv is not on PATH, and its wheel could not be fetched: %w", err).
				Hint("install uv, or name an index that has %s in GPUENV_PYPI", wheel.Path)
		}
	}
	return s.unpacked(ctx, wheel)
}

// trustedFolders keeps the entries of a search path that lie outside a folder. A relative one could lie anywhere.
func trustedFolders(list, untrusted string) []string {
	return slices.DeleteFunc(filepath.SplitList(list), func(dir string) bool { return !isTrusted(dir, untrusted) })
}

func isTrusted(path, untrusted string) bool {
	isInside := untrusted != "" &&
		(paths.Inside(untrusted, path) || paths.Inside(paths.Real(untrusted), paths.Real(path)))
	return filepath.IsAbs(path) && !isInside
}

func programsOnPath(name, untrusted string) (found []string) {
	for _, dir := range trustedFolders(os.Getenv("PATH"), untrusted) {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil && isTrusted(path, untrusted) {
			found = append(found, path)
		}
	}
	return found
}

func pinnedWheel(system string) (artifact.Artifact, bool) {
	for _, row := range table.Read(wheelTable, func(r table.Row) table.Row { return r }) {
		if row.Text("system") == system {
			digest, errDigest := artifact.ParseDigest(row.Text("sha256"))
			size, errSize := strconv.Atoi(row.Text("size"))
			file := artifact.Archive{Path: row.Text("file"), Digest: digest, Size: artifact.Size(size)}
			return artifact.Artifact{Kind: artifact.KindWheel, Archive: file}, cmp.Or(errDigest, errSize) == nil
		}
	}
	return artifact.Artifact{}, false
}

// download tries the mirrors, then each index. Its error is that of the first.
func (s Search) download(ctx context.Context, wheel artifact.Artifact) error {
	client := &fetch.Client{Offline: s.Offline}
	var first error
	for i, source := range slices.Concat(s.Mirrors, s.Indexes) {
		address, err := source.Join(wheel.MirrorPath()), error(nil)
		if i >= len(s.Mirrors) {
			address, err = locate(ctx, client, source, wheel)
		}
		if err == nil {
			s.Report.Info("Downloading uv (%v) from %s, as there is none on PATH", wheel.Size, source)
			err = s.add(ctx, client, wheel, source, address)
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
		first = cmp.Or(first, err)
	}
	return cmp.Or(first, error(problem.Failed("no index of wheels is named beside the index of archives")))
}

// locate finds the wheel's address in an index. It gives up soon on an unreachable one, as a lock can do without uv.
func locate(
	ctx context.Context, client *fetch.Client, index artifact.Address, wheel artifact.Artifact,
) (artifact.Address, error) {
	limited, cancel := context.WithTimeout(ctx, idleTimeout+probeTimeout)
	defer cancel()
	address, err := simple.Find(limited, client, index, wheel.Path)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return address, problem.Failed("%s does not answer", index)
	}
	return address, err
}

func (s Search) add(
	ctx context.Context, client *fetch.Client, wheel artifact.Artifact, source, address artifact.Address,
) error {
	claim, err := s.Store.Claim(ctx, wheel.Digest, wheel.Path, func() {})
	if err != nil {
		return s.Store.Explain(err)
	}
	defer claim.Release()
	if _, ok := s.Store.Listing(wheel.Digest, false); ok { // finished elsewhere meanwhile
		return nil
	}
	intake := claim.Begin()
	defer func() { intake.Discard() }()
	request := fetch.Request{
		Archive: wheel.Archive, Addresses: []artifact.Address{address}, Part: claim.Part, HasFallback: true,
	}
	err = client.Download(ctx, request, func(stream io.Reader) error {
		intake.Discard() // of an earlier try
		intake = claim.Begin()
		return fetch.Unpack(stream, wheel.Archive, claim.Scratch, func(header *tar.Header, content io.Reader) error {
			if isProgram(header.Name) {
				header.Mode |= 0o111 // an installer does this for a wheel's scripts
			}
			return intake.Add(header, content, false)
		})
	})
	if err != nil {
		return err
	}
	return intake.Commit(ctx, store.Source{
		Kind: wheel.Kind, Origin: source.String(), Path: wheel.Path, Size: wheel.Size,
	})
}

func isProgram(nameInWheel string) bool { return strings.HasSuffix(nameInWheel, ".data/scripts/uv") }

func (s Search) unpacked(ctx context.Context, wheel artifact.Artifact) (string, error) {
	if listing, ok := s.Store.Listing(wheel.Digest, false); ok {
		for i, file := range listing.Files {
			if isProgram(file.Path) {
				view, err := s.Store.BuildView(ctx, []store.Entry{{Path: "bin/uv", File: &listing.Files[i]}})
				return filepath.Join(view, "bin", "uv"), err
			}
		}
	}
	return "", problem.Failed("the files of uv vanished from the store").
		Hint("run `gpuenv store verify --repair`, then the command again")
}
