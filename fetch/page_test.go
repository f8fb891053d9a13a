package fetch

import (
	"bytes"
	"compress/gzip"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

func pageRequest(sources ...string) PageRequest {
	return PageRequest{Sources: trusted(sources), Path: "a.json", Limit: 1000}
}

func TestRevalidation(t *testing.T) {
	for _, c := range []struct {
		name, etag string
		age        time.Duration
		header     string // that the second request must have
	}{
		{"by ETag", `"1"`, 0, "If-None-Match"},
		{"by date", "", time.Hour, "If-Modified-Since"},
		{"a new file may change within its second", "", 0, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			modified := time.Now().Add(-c.age)
			serves := func(body string) http.HandlerFunc {
				return func(w http.ResponseWriter, r *http.Request) {
					if c.etag != "" {
						w.Header().Set("ETag", c.etag)
					}
					http.ServeContent(w, r, "", modified, strings.NewReader(body))
				}
			}
			// The second body shows whether the server was made to send one.
			s, elsewhere := serve(t, serves("first"), serves("second")), serve(t, serves("elsewhere"))
			request := pageRequest(s.URL)
			request.Copy, _ = hasty().ReadPage(t.Context(), request)
			want := "first"
			if c.header == "" {
				want = "second"
			}
			if got, err := hasty().ReadPage(t.Context(), request); string(got.Data) != want || c.header != "" && s.headers(c.header)[1] == "" {
				t.Errorf("got %q, %v", got.Data, err)
			}
			request.Sources = trusted([]string{elsewhere.URL})
			if got, err := hasty().ReadPage(t.Context(), request); string(got.Data) != "elsewhere" {
				t.Errorf("from another server: %q, %v", got.Data, err)
			}
		})
	}
}

func gzipped(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		encoder := gzip.NewWriter(w)
		encoder.Write([]byte(body))
		encoder.Close()
	}
}

func TestGzipEncoding(t *testing.T) {
	body := strings.Repeat("a", 1000)
	if got, err := hasty().ReadPage(t.Context(), pageRequest(serve(t, gzipped(body)).URL)); string(got.Data) != body {
		t.Errorf("%d bytes, %v", len(got.Data), err)
	}
	if _, err := hasty().ReadPage(t.Context(), pageRequest(serve(t, gzipped(body+"a")).URL)); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("past the limit once decoded: %v", err)
	}
	if _, err := hasty().ReadPage(t.Context(), pageRequest(serve(t, sends([]byte(body))).URL)); err == nil || !strings.Contains(err.Error(), "gzip") {
		t.Errorf("not gzip: %v", err)
	}
	listing := serve(t, gzipped(`<a href="redistrib_1.0.json">`))
	if got, err := hasty().Manifests(t.Context(), []string{listing.URL}, "cuda"); !slices.Equal(got, []string{"redistrib_1.0.json"}) {
		t.Errorf("%q, %v", got, err)
	}
}

func TestRefusedPageFallsThrough(t *testing.T) {
	portal := serve(t, text("sign in")).URL
	request := pageRequest(portal, serve(t, text("{}")).URL)
	request.Check = func(data []byte) error {
		if !bytes.HasPrefix(data, []byte("{")) {
			return errors.New("not JSON")
		}
		return nil
	}
	if got, err := hasty().ReadPage(t.Context(), request); string(got.Data) != "{}" {
		t.Errorf("%q, %v", got.Data, err)
	}
	request.Sources = request.Sources[:1]
	if _, err := hasty().ReadPage(t.Context(), request); problem.StatusOf(err) != problem.StatusBadInput {
		t.Errorf("got %v", err)
	}
}

func TestBusyHostIsWaitedForOnce(t *testing.T) {
	recovers := serve(t, answers(429, "Retry-After", "0"), answers(503), answers(502), text("{}"))
	if _, err := hasty().ReadPage(t.Context(), pageRequest(recovers.URL)); err != nil {
		t.Error(err)
	}
	s, c := serve(t, answers(503)), hasty()
	for range 3 {
		c.ReadPage(t.Context(), pageRequest(s.URL))
	}
	if count := len(s.headers("Range")); count != 6+2+2 {
		t.Errorf("%d requests, want every retry for the first page alone", count)
	}
}

func TestHTTPErrorsQuoteNoURL(t *testing.T) {
	s := serve(t, answers(302, "Location", "http://127.0.0.1:port/a?token=HIDDEN"))
	_, err := hasty().ReadPage(t.Context(), pageRequest(s.URL+"?token=HIDDEN", "http://ann:HIDDEN@127.0.0.1/%zz?token=HIDDEN"))
	if text := problem.Explain(err); strings.Contains(text, "HIDDEN") || !strings.Contains(text, "Location") {
		t.Errorf("got:\n%s", text)
	}
}

func TestDeniedFolderIsNotAbsent(t *testing.T) {
	s := serve(t, answers(401), answers(404))
	if _, err := hasty().ListManifests(t.Context(), artifact.NewAddress(s.URL), "cuda", true); !errors.Is(err, errDenied) {
		t.Errorf("got %v", err)
	}
}
