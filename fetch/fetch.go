// Package fetch reads manifests and archives from servers and folders.
//
// A source is a URL or a folder shaped like NVIDIA's /compute, and a location is one
// file: a URL or a path. Sources and locations are tried in order. No error holds a credential.
package fetch

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"gpuenv/resolver/problem"
)

// ErrNotFound is the cause where every source answered, and none has the file.
var ErrNotFound = errors.New("not found")

var errOffline = errors.New("gpuenv is offline")

const defaultStall = 20 * time.Second

// Client fetches files. Its zero value is ready, and it may be used from several goroutines.
type Client struct {
	Offline bool          // skip every URL
	Stall   time.Duration // how long a server may be silent during a download; 20 s if zero

	once   sync.Once
	getter getter
	pause  time.Duration // before the first retry
	down   sync.Map      // hosts that gave no answer, and are skipped while there is another place to try
}

func (c *Client) prepare() {
	c.once.Do(func() {
		c.getter = newHTTPGetter()
		c.pause = cmp.Or(c.pause, 250*time.Millisecond)
	})
}

// Locate gives the location of a slash-separated path in a source.
func Locate(source, path string) string {
	if !isURL(source) {
		return filepath.Join(filePath(source), filepath.FromSlash(path))
	}
	base, query, hasQuery := strings.Cut(source, "?")
	location := strings.TrimRight(base, "/") + (&url.URL{Path: "/" + path}).EscapedPath()
	if hasQuery {
		return location + "?" + query
	}
	return location
}

// Redact removes the user, the password and the query from a URL, even a malformed one.
func Redact(location string) string {
	if !isURL(location) {
		return location
	}
	// A password with an unescaped "#" or "/" can pass for a port.
	if u, err := url.Parse(location); err == nil && !strings.Contains(u.Fragment, "@") && !strings.HasSuffix(u.Host, ":") {
		u.User, u.RawQuery, u.Fragment = nil, "", ""
		return u.String()
	}
	scheme, rest, _ := strings.Cut(location, "://")
	rest, _, _ = strings.Cut(rest[strings.LastIndex(rest, "@")+1:], "?")
	return scheme + "://" + rest
}

func isURL(location string) bool {
	return strings.Contains(location, "://") && !strings.HasPrefix(location, "file://")
}

func filePath(location string) string { return strings.TrimPrefix(location, "file://") }

// openFile opens a regular file. O_NONBLOCK keeps a named pipe in its place from hanging gpuenv.
func openFile(location string) (*os.File, error) {
	file, err := os.OpenFile(filePath(location), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, folderError(err)
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, errors.New("not a regular file")
	}
	return file, nil
}

// folderError drops the path, which the report gives anyway.
func folderError(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return ErrNotFound
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return inner.Err
	}
	return err
}

// misses records why each location failed.
type misses struct {
	locations []string
	causes    []error
}

func (m *misses) add(location string, cause error) {
	m.locations, m.causes = append(m.locations, Redact(location)), append(m.causes, cause)
}

func (m *misses) any(kind error) bool {
	return slices.ContainsFunc(m.causes, func(cause error) bool { return errors.Is(cause, kind) })
}

// Is finds any of the causes, but ErrNotFound only if that is all of them.
func (m *misses) Is(kind error) bool {
	if kind == ErrNotFound {
		return !slices.ContainsFunc(m.causes, func(cause error) bool { return !errors.Is(cause, ErrNotFound) })
	}
	return m.any(kind)
}

func (m *misses) Error() string {
	switch {
	case m.any(errWrongBytes):
		return "its sha256 digest does not match"
	case m.any(errOffline):
		return errOffline.Error()
	case m.Is(ErrNotFound):
		return ErrNotFound.Error()
	}
	return m.causes[len(m.causes)-1].Error()
}

func (m *misses) problem(name string) error {
	err := problem.Failed("cannot fetch %s: %w", name, m)
	for i, location := range m.locations {
		err.Detail("%s: %v", location, m.causes[i])
	}
	switch {
	case m.any(errWrongBytes):
		return err.Hint("nothing of it was kept; try again later, or name another copy in GPUENV_MIRROR").
			Hint("if the publisher really replaced the file, lock it again with `gpuenv lock --upgrade`")
	case m.any(errOffline):
		return err.Hint("drop --offline and GPUENV_OFFLINE, or name a folder made by `gpuenv mirror` in GPUENV_MIRROR")
	case m.any(errDenied):
		return err.Hint("if the server needs a login, put `machine HOST login USER password SECRET` in ~/.netrc")
	case m.Is(ErrNotFound):
		return err.Hint("check the addresses above, or name a source that has the file in GPUENV_MIRROR")
	}
	return err.Hint("check the network and HTTPS_PROXY, then run the command again; downloads resume where they stopped")
}

// wrongBytes says how a file differs from the one that was asked for.
func wrongBytes(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errWrongBytes, fmt.Sprintf(format, args...))
}

var errWrongBytes = errors.New("wrong content")
