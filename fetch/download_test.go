package fetch

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

var (
	content = noise(1, 400_000)
	other   = noise(2, 400_000)
	wanted  = artifact.Archive{Path: "cuda/lib.tar.xz", Digest: artifact.Sum(content), Size: artifact.Size(len(content))}
)

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func hasty() *Client { return &Client{pause: time.Millisecond} }

// server answers each request with the next of its handlers, and the rest with the last.
type server struct {
	URL      string
	mu       sync.Mutex
	requests []*http.Request
}

func serve(t *testing.T, handlers ...http.HandlerFunc) *server {
	s := &server{}
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r)
		handler := handlers[min(len(s.requests), len(handlers))-1]
		s.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(listener.Close)
	s.URL = listener.URL
	return s
}

func (s *server) headers(name string) (values []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.requests {
		values = append(values, r.Header.Get(name))
	}
	return values
}

func sends(data []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Disposition", `attachment; filename="../../elsewhere"`)
		w.Header().Set("Content-Encoding", "gzip")
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
	}
}

func answers(status int, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(headers, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
	}
}

// partly sends content[from:to] of a promised whole, and then cuts the connection or falls silent.
func partly(from, to int, stall bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(len(content)-from))
		if from > 0 {
			w.Header().Set("Content-Range", fmt.Sprintf("bytes %d-%d/%d", from, len(content)-1, len(content)))
			w.WriteHeader(http.StatusPartialContent)
		}
		w.Write(content[from:to])
		w.(http.Flusher).Flush()
		if stall {
			<-r.Context().Done()
		}
	}
}

func unframed(data []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.(http.Flusher).Flush()
		w.Write(data)
	}
}

func silent(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// deadURL names a port that was a test's server a moment ago.
func deadURL() string {
	listener := httptest.NewServer(nil)
	listener.Close()
	return listener.URL
}

func download(t *testing.T, c *Client, archive artifact.Archive, part string, locations ...string) error {
	var got []byte
	err := c.Download(t.Context(), Request{Archive: archive, Locations: locations, Part: part}, func(r io.Reader) (err error) {
		got, err = io.ReadAll(r)
		return err
	})
	if err == nil && !bytes.Equal(got, content) {
		t.Error("success, but with other bytes")
	}
	return err
}

func newPart(t *testing.T, data []byte) string {
	part := filepath.Join(t.TempDir(), "part")
	if data != nil {
		os.WriteFile(part, data, 0o666)
	}
	return part
}

func TestServerFaults(t *testing.T) {
	type handlers = []http.HandlerFunc
	good, half := sends(content), content[:1000]
	var crumbs handlers
	var crumbRanges = []string{""}
	for i := range 10 {
		crumbs, crumbRanges = append(crumbs, partly(i*100, (i+1)*100, false)), append(crumbRanges, fmt.Sprintf("bytes=%d-", (i+1)*100))
	}
	for _, c := range []struct {
		name     string
		part     []byte
		handlers handlers
		sizeless bool
		stalls   bool
		ranges   []string // of the requests that it must take
		failure  string
	}{
		{name: "no fault", handlers: handlers{good}, ranges: []string{""}},
		{name: "resume", part: half, handlers: handlers{good}, ranges: []string{"bytes=1000-"}},
		{name: "whole part", part: content, handlers: handlers{good}},
		{name: "whole part of unknown size", part: content, sizeless: true, handlers: handlers{good}, ranges: []string{"bytes=400000-"}},
		{name: "wrong part of the same size", part: other, handlers: handlers{good}, ranges: []string{""}},
		{name: "part too large", part: slices.Concat(content, half), handlers: handlers{good}, ranges: []string{""}},
		{name: "part too large for an unknown size", part: slices.Concat(content, half), sizeless: true, handlers: handlers{good}, ranges: []string{"bytes=401000-", ""}},
		{name: "remote file changed", part: other[:1000], handlers: handlers{good}, ranges: []string{"bytes=1000-", ""}},
		{name: "range ignored", part: half, handlers: handlers{unframed(content)}, ranges: []string{"bytes=1000-"}},
		{name: "earlier range", part: half, handlers: handlers{partly(500, len(content), false)}, ranges: []string{"bytes=1000-"}},
		{name: "later range", part: half, handlers: handlers{partly(2000, len(content), false), good}, ranges: []string{"bytes=1000-", ""}},
		{name: "cut", handlers: handlers{partly(0, 1000, false), good}, ranges: []string{"", "bytes=1000-"}},
		{name: "cut that looks like the end", handlers: handlers{unframed(half), good}, ranges: []string{"", "bytes=1000-"}},
		{name: "cut with unknown size", sizeless: true, handlers: handlers{partly(0, 1000, false), good}, ranges: []string{"", "bytes=1000-"}},
		{name: "many cuts, each with progress", handlers: append(crumbs, good), ranges: crumbRanges},
		{name: "stall in the body", stalls: true, handlers: handlers{partly(0, 1000, true), good}, ranges: []string{"", "bytes=1000-"}},
		{name: "stall before the headers", stalls: true, handlers: handlers{silent, good}, ranges: []string{"", ""}},
		{name: "stall for ever", stalls: true, handlers: handlers{silent}, ranges: []string{"", "", ""}, failure: "stalled"},
		{name: "429 and 503", handlers: handlers{answers(429), answers(503), good}, ranges: []string{"", "", ""}},
		{name: "500 for ever", handlers: handlers{answers(500)}, ranges: make([]string, 6), failure: "HTTP 500"},
		{name: "retry tomorrow", handlers: handlers{answers(429, "Retry-After", "86400")}, ranges: []string{""}, failure: "HTTP 429"},
		{name: "404", handlers: handlers{answers(404)}, ranges: []string{""}, failure: "not found"},
		{name: "403", handlers: handlers{answers(403)}, ranges: []string{""}, failure: ".netrc"},
		{name: "redirect", part: half, handlers: handlers{answers(302, "Location", "/there"), good}, ranges: []string{"bytes=1000-", "bytes=1000-"}},
		{name: "redirect loop", handlers: handlers{answers(302, "Location", "/again")}, ranges: make([]string, 10), failure: "redirect"},
		{name: "corrupt once", handlers: handlers{sends(other), good}, ranges: []string{"", ""}},
		{name: "corrupt", handlers: handlers{sends(other)}, ranges: []string{"", ""}, failure: "expected sha256 " + wanted.Digest.String() + ", got " + artifact.Sum(other).String()},
		{name: "another size", handlers: handlers{partly(0, 0, false), unframed(slices.Concat(content, other))}, ranges: []string{"", "", ""}, failure: "longer than"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s, part, client, archive := serve(t, c.handlers...), newPart(t, c.part), hasty(), wanted
			if c.stalls {
				client.Stall = 500 * time.Millisecond
			}
			if c.sizeless {
				archive.Size = 0
			}
			err := download(t, client, archive, part, s.URL+"/file")
			if got := s.headers("Range"); !slices.Equal(got, c.ranges) {
				t.Errorf("requests for %q, want %q", got, c.ranges)
			}
			if c.failure == "" {
				if err != nil {
					t.Fatal(problem.Explain(err))
				}
				return
			}
			if err == nil || problem.StatusOf(err) != problem.StatusFailed || !strings.Contains(problem.Explain(err), c.failure) {
				t.Fatalf("got %v, want %q", err, c.failure)
			}
			if _, err := os.Stat(part); err == nil {
				t.Error("a useless part is left")
			}
		})
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	t.Parallel()
	start := time.Now()
	err := download(t, hasty(), wanted, newPart(t, nil), serve(t, answers(503, "Retry-After", "1"), sends(content)).URL)
	if err != nil || time.Since(start) < time.Second {
		t.Errorf("%v after %v", err, time.Since(start))
	}
}

func TestPartOutlivesAFailure(t *testing.T) {
	part := newPart(t, nil)
	if download(t, hasty(), wanted, part, serve(t, partly(0, 5000, false), answers(500)).URL) == nil {
		t.Fatal("no error")
	}
	s := serve(t, sends(content))
	if err := download(t, hasty(), wanted, part, s.URL); err != nil || s.headers("Range")[0] != "bytes=5000-" {
		t.Errorf("%v, ranges %q", err, s.headers("Range"))
	}
}

func TestSourcesFallThrough(t *testing.T) {
	folder := t.TempDir()
	os.WriteFile(folder+"/wrong", other, 0o666)
	os.WriteFile(folder+"/right", content, 0o666)
	syscall.Mkfifo(folder+"/pipe", 0o666)
	bad := []string{deadURL(), serve(t, answers(404)).URL, serve(t, sends(other)).URL, serve(t, partly(0, 10, false)).URL, "ftp://127.0.0.1/x", folder + "/wrong", folder + "/none", folder + "/pipe", folder}
	for _, last := range []string{folder + "/right", "file://" + folder + "/right", serve(t, sends(content)).URL} {
		if err := download(t, hasty(), wanted, newPart(t, nil), append(bad, last)...); err != nil {
			t.Error(problem.Explain(err))
		}
	}
	if err, _ := errors.AsType[*problem.Error](download(t, hasty(), wanted, newPart(t, nil), bad...)); len(err.Details) != len(bad) {
		t.Errorf("not every source is accounted for:\n%s", problem.Explain(err))
	}

	s := serve(t, sends(content))
	if err := download(t, &Client{Offline: true}, wanted, newPart(t, nil), s.URL, folder+"/right"); err != nil {
		t.Error(err)
	}
	if err := download(t, &Client{Offline: true}, wanted, newPart(t, nil), s.URL); !errors.Is(err, errOffline) || len(s.headers("Range")) > 0 {
		t.Errorf("offline: %v, after %d requests", err, len(s.headers("Range")))
	}
}

func TestConsumersErrors(t *testing.T) {
	refuse := func(data []byte, verdict error) error {
		request := Request{Archive: wanted, Locations: []string{serve(t, sends(data)).URL}, Part: newPart(t, nil)}
		return hasty().Download(t.Context(), request, func(io.Reader) error { return verdict })
	}
	unsafe := problem.BadInput("unsafe")
	if err := refuse(content, unsafe); err != unsafe {
		t.Errorf("of the right bytes: %v", err)
	}
	if err := refuse(other, unsafe); !errors.Is(err, errWrongBytes) {
		t.Errorf("a complaint about wrong bytes must give way to the digest: %v", err)
	}
	if err := refuse(other, syscall.ENOSPC); err != syscall.ENOSPC {
		t.Errorf("a full disk must not be retried: %v", err)
	}
}

func TestBytesArePassedOnWhileTheyArrive(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	part := newPart(t, nil)
	request := Request{Archive: wanted, Locations: []string{serve(t, partly(0, 1000, true)).URL}, Part: part}
	err := hasty().Download(ctx, request, func(r io.Reader) error {
		io.ReadFull(r, make([]byte, 1000))
		cancel()
		_, err := io.ReadAll(r)
		return err
	})
	if kept, _ := os.ReadFile(part); err != context.Canceled || len(kept) != 1000 {
		t.Errorf("%v, with %d bytes kept", err, len(kept))
	}
}
