package fetch

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"gpuenv/resolver/artifact"
)

// getter is all that gpuenv asks of an HTTP library: one request, from an offset, that
// fails when the server is silent for too long. Retries and hashing are built on it.
type getter interface {
	get(ctx context.Context, q query) (*response, error)
}

// query is one request.
type query struct {
	location artifact.Address
	offset   int64
	stall    time.Duration
	header   http.Header
}

// response is a file from some offset on.
type response struct {
	io.ReadCloser
	offset  int64 // never more than was asked for; 0 from a server that ignores ranges
	total   int64 // the size of the whole file; -1 if unknown
	header  http.Header
	movedTo string // where redirects led, without a login or a query; "" if there was none
}

var (
	errBadURL      = errors.New("bad address")
	errNotModified = errors.New("HTTP 304 Not Modified")
	errDenied      = errors.New("access denied")
	errPastEnd     = errors.New("the file is shorter than the part already downloaded")
	errBadRange    = errors.New("the server sent another range than was asked for")
)

// transient marks a failure that a retry may not have.
type transient struct {
	error
	after    time.Duration // the server's Retry-After
	timedOut bool          // the request timed out
	answered bool          // the host replied, so it is not down
}

func (t transient) Unwrap() error { return t.error }

type httpGetter struct {
	transport http.RoundTripper
	logins    func() map[string]*url.Userinfo
}

func newHTTPGetter() *httpGetter {
	return &httpGetter{logins: sync.OnceValue(readNetrc), transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{KeepAlive: 30 * time.Second}).DialContext,
		ForceAttemptHTTP2:   true,
		DisableCompression:  true, // or a .tar.gz served with Content-Encoding would arrive unpacked
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     30 * time.Second,
	}}
}

func (g *httpGetter) get(ctx context.Context, q query) (*response, error) {
	target, err := q.location.Reveal()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errBadURL, err)
	}
	authenticator := &authenticator{httpGetter: g, first: *target, isTrusted: q.location.IsTrusted()}
	target.User = nil // left in, net/http would pass it on to subdomains and other ports
	watch := newWatchdog(ctx, q.stall)
	request := &http.Request{Method: http.MethodGet, URL: target, Header: http.Header{"User-Agent": {"gpuenv"}}}
	request = request.WithContext(watch.ctx)
	maps.Copy(request.Header, q.header)
	if q.offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", q.offset))
	}
	answer, err := (&http.Client{Transport: authenticator, CheckRedirect: checkRedirect}).Do(request)
	if err != nil {
		defer watch.Close()
		return nil, watch.explain(err)
	}
	watch.body = answer.Body
	file, err := interpret(answer, q.offset)
	if errors.Is(err, errDenied) && authenticator.withheld != nil {
		err = fmt.Errorf("%w, and %w", err, authenticator.withheld)
	}
	if err != nil {
		watch.Close()
		return nil, err
	}
	file.ReadCloser, file.header = watch, answer.Header
	if answer.Request.Response != nil {
		file.movedTo = artifact.NewAddress(answer.Request.URL.String()).String()
	}
	return file, nil
}

func interpret(answer *http.Response, offset int64) (*response, error) {
	code := answer.StatusCode
	status := fmt.Sprintf("HTTP %d %s", code, http.StatusText(code))
	switch {
	case code == http.StatusOK:
		return &response{total: answer.ContentLength}, nil
	case code == http.StatusPartialContent:
		span, total, _ := strings.Cut(strings.TrimPrefix(answer.Header.Get("Content-Range"), "bytes "), "/")
		first, _, _ := strings.Cut(span, "-")
		var file response
		var err error
		if file.offset, err = strconv.ParseInt(first, 10, 64); err != nil || file.offset > offset {
			return nil, transient{error: errBadRange, answered: true}
		}
		if file.total, err = strconv.ParseInt(total, 10, 64); err != nil {
			file.total = -1
		}
		return &file, nil
	case code == http.StatusRequestedRangeNotSatisfiable && offset > 0:
		return nil, errPastEnd
	case code == http.StatusNotFound || code == http.StatusGone:
		return nil, fmt.Errorf("%w (HTTP %d)", ErrNotFound, code)
	case code == http.StatusNotModified:
		return nil, errNotModified
	case code == http.StatusForbidden:
		return nil, fmt.Errorf("%w (%w)", errDenied, ErrForbidden)
	case code == http.StatusUnauthorized:
		return nil, fmt.Errorf("%w (%s)", errDenied, status)
	case code == http.StatusRequestTimeout || code == http.StatusTooManyRequests || code >= 500:
		return nil, transient{
			error: errors.New(status), after: retryAfter(answer.Header.Get("Retry-After")), answered: true,
		}
	}
	return nil, errors.New(status)
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 31); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if when, err := http.ParseTime(header); err == nil {
		return time.Until(when)
	}
	return 0
}

var errRedirect = errors.New("refused a redirect")

// checkRedirect allows other hosts, as NVIDIA's .com sends some clients to its .cn.
func checkRedirect(next *http.Request, via []*http.Request) error {
	if len(via) >= 10 {
		return fmt.Errorf("%w after %d others", errRedirect, len(via)-1)
	}
	if via[len(via)-1].URL.Scheme == "https" && next.URL.Scheme != "https" {
		return fmt.Errorf("%w from https to %s", errRedirect, next.URL.Scheme)
	}
	next.Header.Del("Referer") // its query may hold a token
	return nil
}

// watchdog cancels a request whose server stays silent, whether before the headers or in the body.
type watchdog struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
	stall  time.Duration
	body   io.ReadCloser
}

func newWatchdog(ctx context.Context, stall time.Duration) *watchdog {
	w := &watchdog{stall: stall}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(stall, func() {
		w.cancel(transient{error: fmt.Errorf("stalled: no data for %v", stall), timedOut: true})
	})
	return w
}

func (w *watchdog) Read(p []byte) (int, error) {
	w.timer.Reset(w.stall)
	n, err := w.body.Read(p)
	w.timer.Stop() // a slow disk is not the server's fault
	if err != nil && err != io.EOF {
		err = w.explain(err)
	}
	return n, err
}

func (w *watchdog) Close() error {
	w.timer.Stop()
	defer w.cancel(nil)
	if w.body == nil {
		return nil
	}
	return w.body.Close()
}

func (w *watchdog) explain(err error) error {
	if w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	if outer, ok := errors.AsType[*url.Error](err); ok {
		err = outer.Err // the outer one prints the URL's query
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w (name your organisation's certificates in SSL_CERT_FILE)", err)
	}
	if errors.Is(err, errRedirect) {
		return err
	}
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF) {
		err = errCut
	}
	return transient{error: withoutQuotedURLs(err), answered: w.body != nil}
}

var quotedURL = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`"(?:[^"\\]|\\.)*[/?@](?:[^"\\]|\\.)*"`)
})

// withoutQuotedURLs removes URLs from an error. net/http quotes what it cannot parse,
// and that may be a redirect to a signed URL.
func withoutQuotedURLs(err error) error {
	if text := quotedURL().ReplaceAllString(err.Error(), `"..."`); text != err.Error() {
		return errors.New(text)
	}
	return err
}

var errCut = errors.New("the connection was cut")
