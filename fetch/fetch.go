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
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

// ErrNotFound is the cause where every source answered, and none has the file.
var ErrNotFound = errors.New("not found")

// ErrForbidden is the cause of an HTTP 403, which object stores also give for a file that they lack.
var ErrForbidden = errors.New("HTTP 403 Forbidden")

// ErrUnavailable is a cause wherever no source gave a file, for any reason. The failure of a local disk is not.
var ErrUnavailable = errors.New("unavailable")

var errOffline = errors.New("gpuenv is offline")

const defaultStall = 20 * time.Second

// Client fetches files. Its zero value is ready, and it may be used from several goroutines.
type Client struct {
	Offline bool          // skip every URL
	Stall   time.Duration // how long a server may be silent during a download; 20 s if zero

	once    sync.Once
	getter  getter
	pause   time.Duration // before the first retry
	down    sync.Map      // hosts that gave no answer; they are skipped while there is another place to try
	failing sync.Map      // hosts that failed every retry of one page; later pages get fewer retries
}

func (c *Client) prepare() {
	c.once.Do(func() {
		c.getter = newHTTPGetter()
		c.pause = cmp.Or(c.pause, 250*time.Millisecond)
	})
}

// Locate gives the location of a slash-separated path in a source, with the source's secrets.
// gpuenv itself uses Address.Join, which keeps them out of messages.
func Locate(source, path string) string {
	if address := artifact.NewAddress(source); !address.IsURL() {
		return address.Join(path).String()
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
	if address := artifact.NewAddress(location); address.IsURL() {
		return address.String()
	}
	return location
}

// trusted turns text into trusted addresses. The functions that take text assume that the user named it.
func trusted(locations []string) []artifact.Address {
	var addresses []artifact.Address
	for _, location := range locations {
		addresses = append(addresses, artifact.NewAddress(location).Trusted())
	}
	return addresses
}

// openFile opens a regular file. O_NONBLOCK keeps a named pipe in its place from hanging gpuenv.
func openFile(location artifact.Address) (*os.File, error) {
	file, err := os.OpenFile(location.String(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, folderError(err)
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, errors.New("not a regular file")
	}
	return file, nil
}

// folderError drops the path from an error, since the message names the location anyway.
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
	locations []artifact.Address
	causes    []error
}

func (m *misses) add(location artifact.Address, cause error) {
	m.locations, m.causes = append(m.locations, location), append(m.causes, cause)
}

func (m *misses) any(kind error) bool {
	return slices.ContainsFunc(m.causes, func(cause error) bool { return errors.Is(cause, kind) })
}

// Is matches any one of the causes. It matches ErrNotFound only if every cause does.
func (m *misses) Is(kind error) bool {
	if kind == ErrUnavailable {
		return true
	}
	if kind == ErrNotFound {
		return !slices.ContainsFunc(m.causes, func(cause error) bool { return !errors.Is(cause, ErrNotFound) })
	}
	return m.any(kind)
}

func (m *misses) Error() string {
	switch {
	case m.any(errWrongBytes):
		return "its sha256 digest does not match"
	case m.any(errBadPage):
		isBadPage := func(cause error) bool { return errors.Is(cause, errBadPage) }
		return m.causes[slices.IndexFunc(m.causes, isBadPage)].Error()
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
	case m.any(errBadPage):
		err.Status = problem.StatusBadInput
		return err.Hint("check that the address serves the index's own files, and not a login or error page")
	case m.any(errWrongBytes):
		return err.Hint("nothing of it was kept; try again later, or name another copy in GPUENV_MIRROR").
			Hint("if the publisher really replaced the file, lock it again with `gpuenv lock --upgrade`")
	case m.any(errOffline):
		return err.Hint("drop --offline and GPUENV_OFFLINE, or name a folder made by `gpuenv mirror` in GPUENV_MIRROR")
	case m.any(errUntrusted):
		return err.Hint("your login goes over plain http only to a source that you named or allowed; " +
			"if you trust this project's, run `gpuenv allow --sources`")
	case m.any(errRedirected):
		return err.Hint("no login follows a redirect to plain http; " +
			"use an https address, or name the server that it leads to in GPUENV_MIRROR")
	case m.any(errDenied):
		return err.Hint("if the server needs a login, put `machine HOST login USER password SECRET` in ~/.netrc")
	case m.any(errBadURL):
		return err.Hint("correct the address, in its GPUENV_ variable or in gpuenv.toml")
	case m.Is(ErrNotFound):
		return err.Hint("check the addresses above, or name a source that has the file in GPUENV_MIRROR")
	}
	return err.Hint("check the network and HTTPS_PROXY, then run the command again; " +
		"downloads resume where they stopped")
}

// wrongBytes says how a file differs from the one that was asked for.
func wrongBytes(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errWrongBytes, fmt.Sprintf(format, args...))
}

var errWrongBytes = errors.New("wrong content")
