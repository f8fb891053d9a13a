package store

import (
	"archive/tar"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpuenv/resolver/artifact"
)

func newStore(t *testing.T, shared ...string) *Store {
	s := Open(t.TempDir(), shared)
	t.Cleanup(s.Close)
	return s
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// take adds an archive given as lines: "path=content", "path*=content" for a program, "path->target",
// "path=>target" for a hard link, "path/", or "path|" for a pipe. Without static, "*.a" files are left out.
func take(t *testing.T, s *Store, static bool, lines ...string) (artifact.Digest, error) {
	digest := artifact.Sum([]byte(strings.Join(lines, "\n")))
	claim, err := s.Claim(t.Context(), digest, "test.tar", func() {})
	if err != nil {
		return digest, err
	}
	defer claim.Release()
	intake := claim.Begin()
	defer intake.Discard()
	for _, line := range lines {
		header, content := &tar.Header{Name: line, Typeflag: tar.TypeDir}, io.Reader(nil)
		if name, target, ok := strings.Cut(line, "->"); ok {
			header = &tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}
		} else if name, target, ok := strings.Cut(line, "=>"); ok {
			header = &tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeLink}
		} else if name, text, ok := strings.Cut(line, "="); ok {
			header, content = &tar.Header{Name: strings.TrimSuffix(name, "*"), Size: int64(len(text)), Typeflag: tar.TypeReg}, strings.NewReader(text)
			if header.Name != name {
				header.Mode = 0o4777
			}
		} else if strings.HasSuffix(line, "|") {
			header.Typeflag = tar.TypeFifo
		}
		optional := strings.HasSuffix(header.Name, ".a")
		if optional && !static {
			content = nil
		}
		if err := intake.Add(header, content, optional); err != nil {
			return digest, err
		}
	}
	return digest, intake.Commit(t.Context(), Source{Path: "test.tar"})
}

func entriesOf(s *Store, archive artifact.Digest, static bool) (entries []Entry) {
	listing, ok := s.Listing(archive, static)
	if !ok {
		return nil
	}
	for _, file := range listing.Files {
		entries = append(entries, Entry{Path: file.Path, File: &file})
	}
	return entries
}

func pathsOf(entries []Entry) string {
	var paths []string
	for _, entry := range entries {
		paths = append(paths, entry.Path)
	}
	return strings.Join(paths, " ")
}

func viewFrom(t *testing.T, s *Store, lines ...string) string {
	return must(s.BuildView(t.Context(), entriesOf(s, must(take(t, s, false, lines...)), false)))
}

// newProject makes a project that uses the view, and ends the session.
func newProject(t *testing.T, s *Store, folder, view string) string {
	os.MkdirAll(folder, 0o777)
	os.WriteFile(filepath.Join(folder, "gpuenv.toml"), nil, 0o666)
	if err := s.AddProject(t.Context(), filepath.Join(folder, "gpuenv.toml"), "default", artifact.X86_64, view); err != nil {
		t.Fatal(err)
	}
	s.Close()
	return folder
}

func read(path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Sprint("unreadable: ", err)
	}
	return string(data)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func wantSound(t *testing.T, s *Store) {
	t.Helper()
	if verdict := must(s.Verify(t.Context())); len(verdict.Damage) > 0 {
		t.Errorf("damage: %v", verdict.Damage)
	}
}
