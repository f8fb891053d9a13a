package simple

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
)

const (
	nccl = "nvidia_nccl_cu12-2.27.3-py3-none-manylinux_2_27_x86_64.whl"
	ones = "1111111111111111111111111111111111111111111111111111111111111111"
)

func TestParse(t *testing.T) {
	base := artifact.NewAddress("https://index.example/simple/nvidia-nccl-cu12/")
	for page, want := range map[string]string{
		`<a data-requires-python=">=3" href="../../f/` + nccl + `#sha256=` + ones + `">x</a>`: "https://index.example/f/NCCL 1111 false",
		`<A HREF=` + nccl + ` data-yanked>x</A>`:                                              "https://index.example/simple/nvidia-nccl-cu12/NCCL 0000 true",
		`<base href="https://files.example/"><a href='` + nccl + `#md5=1'>`:                   "https://files.example/NCCL 0000 false",
		`<a href="/f/` + nccl + `?a=1&amp;b=2#sha256=short">`:                                 "https://index.example/f/NCCL 0000 false",
		`<a href="file:///tmp/` + nccl + `"><a href="http://index.example/` + nccl + `">`:     "",
		`<a href="nvidia-nccl-cu12-0.0.1.tar.gz"><a href="x.whl"><a name="top">`:              "",
	} {
		var got string
		for _, w := range parse(page, base) {
			got += fmt.Sprintf("%s %.4s %t", strings.ReplaceAll(w.Address.String(), nccl, "NCCL"), w.Digest.String(), w.Yanked)
		}
		if got != want {
			t.Errorf("%s\ngives %q, want %q", page, got, want)
		}
	}
}

func serve(t *testing.T, pages map[string]string, requests *atomic.Int64) *Index {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		switch page, ok := pages[r.URL.Path]; {
		case !ok:
			http.NotFound(w, r)
		case page == "":
			http.Error(w, "", http.StatusUnauthorized)
		default:
			fmt.Fprint(w, page)
		}
	}))
	t.Cleanup(server.Close)
	return &Index{Client: &fetch.Client{}, Address: artifact.NewAddress(server.URL)}
}

func TestFolderOnAServerIsReadOnce(t *testing.T) {
	var requests atomic.Int64
	index := serve(t, map[string]string{"/": `<a href="` + nccl + `">`}, &requests)
	if wheels, err := index.Wheels(t.Context(), "nvidia-nccl-cu12"); err != nil || len(wheels) != 1 || wheels[0].File != nccl {
		t.Errorf("got %v, %v", wheels, err)
	}
	if _, err := index.Wheels(t.Context(), "nvidia-cublas"); !errors.Is(err, fetch.ErrNotFound) || requests.Load() != 3 {
		t.Errorf("got %v after %d requests", err, requests.Load())
	}
}

func TestUnreadPageIsNoEmptyListing(t *testing.T) {
	for name, pages := range map[string]map[string]string{
		"a login page":            {"/nvidia-nccl-cu12/": `<a href="/login">Sign in</a>`},
		"a refusal":               {"/nvidia-nccl-cu12/": ""},
		"a refusal of the folder": {"/": ""},
	} {
		if _, err := serve(t, pages, new(atomic.Int64)).Wheels(t.Context(), "nvidia-nccl-cu12"); err == nil || errors.Is(err, fetch.ErrNotFound) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`<base href="/b/"><a href="../` + nccl + `#sha256=` + ones + `" data-yanked="why">`)
	base := artifact.NewAddress("https://user:secret@index.example/simple/")
	f.Fuzz(func(t *testing.T, page string) {
		for _, w := range parse(page, base) {
			file := artifact.Artifact{Kind: artifact.KindWheel, Archive: artifact.Archive{Path: w.File}}
			if file.Check() != nil || !strings.HasPrefix(w.Address.String(), "https://") {
				t.Errorf("%q at %v is taken", w.File, w.Address)
			}
		}
	})
}
