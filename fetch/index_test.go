package fetch

import (
	"errors"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
)

func text(body string) http.HandlerFunc { return unframed([]byte(body)) }

func TestManifests(t *testing.T) {
	want := []string{"redistrib_12.4.1.json", "redistrib_2.29.3-cuda12.9.json"}
	folder := t.TempDir()
	os.MkdirAll(folder+"/cuda/redist/libcublas", 0o777)
	for _, name := range append(want, "index.html", "redistrib_1.json.bak") {
		os.WriteFile(folder+"/cuda/redist/"+name, nil, 0o666)
	}
	page := text(`<a href='..'>..</a><a href='redistrib_12.4.1.json'>redistrib_12.4.1.json</a> <a href='redistrib_12.4.1.json'>
		<A HREF="/compute/cuda/redist/redistrib_2.29.3-cuda12.9.json">x</A> <a href="redistrib_9.json.sig">redistrib_8.json</a>`)
	for _, sources := range [][]string{{folder}, {serve(t, page).URL}, {serve(t, answers(403), page).URL}, {t.TempDir(), deadURL(), serve(t, text("log in")).URL, folder}} {
		if got, err := hasty().Manifests(t.Context(), sources, "cuda"); err != nil || !slices.Equal(got, want) {
			t.Errorf("%v: %q, %v", sources, got, err)
		}
	}
}

func TestAbsentIsNotUnreachable(t *testing.T) {
	missing, folder := serve(t, answers(404)).URL, t.TempDir()
	for _, c := range []struct {
		sources []string
		absent  bool
	}{
		{[]string{missing, folder}, true},
		{[]string{missing, deadURL()}, false},
		{[]string{serve(t, answers(503)).URL}, false},
		{[]string{folder + "/unmounted"}, false},
	} {
		_, readErr := hasty().ReadFile(t.Context(), c.sources, "a.json", 10)
		_, listErr := hasty().Manifests(t.Context(), c.sources, "cuda")
		for _, err := range []error{readErr, listErr} {
			if err == nil || errors.Is(err, ErrNotFound) != c.absent {
				t.Errorf("%v: %v", c.sources, err)
			}
		}
	}
}

func TestReadFile(t *testing.T) {
	s := serve(t, answers(503), text("12345"))
	if got, err := hasty().ReadFile(t.Context(), []string{s.URL + "/base/?key=1"}, "a b.json", 5); err != nil || string(got) != "12345" {
		t.Errorf("%q, %v", got, err)
	}
	if got := s.requests[0].RequestURI; got != "/base/a%20b.json?key=1" {
		t.Errorf("asked for %s", got)
	}
	if _, err := hasty().ReadFile(t.Context(), []string{s.URL}, "a.json", 4); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("past the limit: %v", err)
	}
	if _, err := (&Client{Offline: true}).ReadFile(t.Context(), []string{s.URL}, "a.json", 5); !errors.Is(err, errOffline) {
		t.Errorf("offline: %v", err)
	}
}

func TestHostThatIsDownIsAskedOnce(t *testing.T) {
	s, c := serve(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }), hasty()
	for range 5 {
		c.ReadFile(t.Context(), []string{s.URL}, "a.json", 5)
	}
	if count := len(s.headers("Range")); count != 2 {
		t.Errorf("%d requests, want one and its retry", count)
	}
}
