package fetch

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"gpuenv/resolver/artifact"
)

const (
	pageStall = 5 * time.Second
	fewTries  = 2 // one retry, or one timeout
)

var errBadPage = errors.New("wrong page")

// Page is a small file, such as a manifest, with what lets its server say later that it has not changed.
type Page struct {
	Data     []byte `json:"-"`
	From     string `json:"from"`               // the location, without its secrets
	MovedTo  string `json:"moved_to,omitempty"` // where a redirect led, which its links start from
	ETag     string `json:"etag,omitempty"`
	Modified string `json:"last_modified,omitempty"`
}

// PageRequest asks for a small file from the first source that has it.
type PageRequest struct {
	Sources []artifact.Address
	Path    string
	Limit   artifact.Size      // after any Content-Encoding is undone
	Copy    Page               // an earlier answer, which is returned if its server says that it still holds
	Check   func([]byte) error // if set, a source whose file it refuses counts as failed
}

// ReadPage retries a busy server as Download does. It gives up on a silent host after 5 s.
func (c *Client) ReadPage(ctx context.Context, request PageRequest) (Page, error) {
	return firstOf(ctx, request.Sources, request.Path, func(location artifact.Address, last bool) (Page, error) {
		page, err := c.readPage(ctx, location, request.Limit, request.Copy, last)
		if err == nil && request.Check != nil {
			if err := request.Check(page.Data); err != nil {
				return Page{}, fmt.Errorf("%w: %w", errBadPage, err)
			}
		}
		return page, err
	})
}

// ReadFile is ReadPage for sources that the user named, with no copy.
func (c *Client) ReadFile(ctx context.Context, sources []string, path string, limit artifact.Size) ([]byte, error) {
	page, err := c.ReadPage(ctx, PageRequest{Sources: trusted(sources), Path: path, Limit: limit})
	return page.Data, err
}

func (c *Client) readPage(
	ctx context.Context, location artifact.Address, limit artifact.Size, old Page, last bool,
) (Page, error) {
	if !location.IsURL() {
		file, err := openFile(location)
		if err != nil {
			return Page{}, err
		}
		defer file.Close()
		data, err := readAtMost(file, limit)
		return Page{Data: data}, err
	}
	if c.Offline {
		return Page{}, errOffline
	}
	c.prepare()
	host := hostOf(location)
	if cause, down := c.down.Load(host); down {
		return Page{}, cause.(error)
	}
	// An index has many pages. A host that is dead, or that fails them all, must not get every retry for each.
	budget := c.retryBudgetFor(last)
	if _, failing := c.failing.Load(host); failing {
		budget.left = fewTries
	}
	for {
		page, err := c.requestPage(ctx, location, limit, old)
		cause, isTransient := errors.AsType[transient](err)
		if !isTransient {
			return page, err
		}
		if !cause.answered {
			budget.left = min(budget.left, fewTries)
		}
		if err := budget.retry(ctx, err); err != nil {
			c.failing.Store(host, true)
			c.noteIfDown(location, err)
			return Page{}, err
		}
	}
}

// requestPage makes one request.
func (c *Client) requestPage(
	ctx context.Context, location artifact.Address, limit artifact.Size, old Page,
) (Page, error) {
	header := http.Header{"Accept-Encoding": {"gzip"}}
	switch {
	case old.From != location.String(): // one server's ETag and date mean nothing to another
		old = Page{}
	case old.ETag != "":
		header.Set("If-None-Match", old.ETag)
	case old.Modified != "" && !location.HasSecret(): // another query may select another file of the same date
		header.Set("If-Modified-Since", old.Modified)
	}
	file, err := c.getter.get(ctx, query{location: location, stall: max(c.Stall, pageStall), header: header})
	if errors.Is(err, errNotModified) && old.Data != nil {
		return old, nil
	} else if err != nil {
		return Page{}, err
	}
	defer file.Close()
	data, err := decode(file, limit)
	if err != nil {
		return Page{}, err
	}
	return Page{
		Data: data, From: location.String(), MovedTo: file.movedTo,
		ETag: file.header.Get("ETag"), Modified: settledDate(file.header),
	}, nil
}

// settledDate is the Last-Modified header. It is "" for a file so new that it could change again
// and keep that date (RFC 9110, 8.8.2.2).
func settledDate(header http.Header) string {
	modified, err := http.ParseTime(header.Get("Last-Modified"))
	now, _ := http.ParseTime(header.Get("Date"))
	if err != nil || now.Sub(modified) < time.Minute {
		return ""
	}
	return header.Get("Last-Modified")
}

func decode(file *response, limit artifact.Size) ([]byte, error) {
	if encoding := strings.ToLower(file.header.Get("Content-Encoding")); encoding != "gzip" && encoding != "x-gzip" {
		return readAtMost(file, limit)
	}
	// Empty blocks decode to nothing, so the encoded stream needs a limit too.
	const framing = 1 << 20
	plain, err := gzip.NewReader(io.LimitReader(file, int64(limit)+framing))
	if err != nil {
		return nil, fmt.Errorf("bad gzip encoding: %w", err)
	}
	return readAtMost(plain, limit)
}

func readAtMost(file io.Reader, limit artifact.Size) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > int(limit) {
		return nil, fmt.Errorf("larger than the limit of %v", limit)
	}
	return data, err
}
