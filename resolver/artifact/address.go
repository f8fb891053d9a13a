package artifact

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"unique"
)

// Address is a URL or a folder. A URL may hold secrets: its login, its query and its fragment.
// Printing or encoding an Address leaves them out, in every format. The zero value is no address.
type Address struct {
	shown string // without the secrets

	// whole is the URL with its secrets, or zero if it has none. It is a handle and not a string because
	// fmt prints what an unexported field holds without calling Format. A handle prints only as a pointer.
	whole unique.Handle[string]

	trusted bool
}

// NewAddress takes a URL, even a malformed one, or a folder.
func NewAddress(text string) Address {
	if !isURL(text) {
		return Address{shown: strings.TrimPrefix(text, "file://")}
	}
	parts := splitURL(text)
	a := Address{shown: parts.scheme + "://" + parts.place}
	if a.shown != text {
		a.whole = unique.Make(text)
	}
	// Locks and permissions hold the form that net/url writes.
	if u, err := url.Parse(a.shown); err == nil {
		a.shown = u.String()
	}
	return a
}

// NewChannelAddress is NewAddress for a conda channel, whose path may hold a secret too: /t/TOKEN.
// Elsewhere that is an ordinary path, which a lock must keep.
func NewChannelAddress(text string) Address {
	a := NewAddress(text)
	scheme, place, _ := strings.Cut(a.shown, "://")
	before, after, hasToken := strings.Cut(place, "/t/")
	if hasToken {
		_, channel, _ := strings.Cut(after, "/")
		a.shown, a.whole = strings.TrimSuffix(scheme+"://"+before+"/"+channel, "/"), unique.Make(text)
	}
	return a
}

func isURL(text string) bool {
	return strings.Contains(text, "://") && !strings.HasPrefix(text, "file://")
}

// String is the address without its secrets.
func (a Address) String() string { return a.shown }

// Format implements fmt.Formatter, so that no verb shows more than String does.
func (a Address) Format(state fmt.State, verb rune) {
	fmt.Fprintf(state, fmt.FormatString(state, verb), a.shown)
}

// MarshalText implements encoding.TextMarshaler, without the secrets.
func (a Address) MarshalText() ([]byte, error) { return []byte(a.shown), nil }

// IsZero reports whether there is no address.
func (a Address) IsZero() bool { return a.shown == "" }

// IsURL tells a URL from a folder or a file.
func (a Address) IsURL() bool { return isURL(a.shown) }

// HasSecret reports whether String leaves something out.
func (a Address) HasSecret() bool { return a.whole != unique.Handle[string]{} }

// Trusted marks an address as one that the user named or allowed, and not only a project's files.
func (a Address) Trusted() Address {
	a.trusted = true
	return a
}

// IsTrusted reports whether the user's logins may go to the address over plain http.
func (a Address) IsTrusted() bool { return a.trusted }

// Join gives the address of a slash-separated path below a. It has a's secrets and trust.
func (a Address) Join(path string) Address {
	if !a.IsURL() {
		a.shown = filepath.Join(a.shown, filepath.FromSlash(path))
		return a
	}
	escaped := (&url.URL{Path: "/" + path}).EscapedPath()
	a.shown = strings.TrimRight(a.shown, "/") + escaped
	if a.HasSecret() {
		parts := splitURL(a.whole.Value())
		if parts.isAmbiguous {
			return a // the longer text might pass for a URL that can be read in one way
		}
		place := strings.TrimRight(parts.place, "/") + escaped
		a.whole = unique.Make(parts.scheme + "://" + parts.login + place + parts.tail)
	}
	return a
}

var (
	errNotHTTP   = errors.New("this is not an http or https URL")
	errAmbiguous = errors.New("it is unclear where this URL's login ends: " +
		"in a password or a path, write @ as %40; in a password, write / as %2F, ? as %3F and # as %23")
)

// CheckURL says why no request can be made to the address. The error holds no secret.
func (a Address) CheckURL() error {
	_, err := a.Reveal()
	return err
}

// Reveal gives the URL with its secrets. It is for making a request, and only the HTTP layer calls it.
func (a Address) Reveal() (*url.URL, error) {
	text := a.shown
	if a.HasSecret() {
		text = a.whole.Value()
	}
	parts := splitURL(text)
	if parts.isAmbiguous {
		return nil, errAmbiguous
	}
	u, err := url.Parse(parts.scheme + "://" + parts.place + parts.tail)
	if err != nil || u.Host == "" || !isHTTP(u) {
		return nil, errNotHTTP // not err, which quotes the URL with its secrets
	}
	if parts.login != "" {
		user, password, _ := strings.Cut(strings.TrimSuffix(parts.login, "@"), ":")
		u.User = url.UserPassword(unescape(user), unescape(password))
	}
	return u, nil
}

func isHTTP(u *url.URL) bool { return u.Scheme == "http" || u.Scheme == "https" }

// unescape decodes percent-encoding. It leaves an invalid encoding as it is, because people paste passwords unencoded.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

// Follow gives the address of a link on the page at a, without its fragment, or false if it cannot be followed.
// Only a link to a's own server gets a's secrets and trust.
// A link on a server may not lead to a folder, nor from https to http.
func (a Address) Follow(link string) (Address, bool) {
	reference, err := url.Parse(link)
	if err != nil {
		return Address{}, false
	}
	reference.Fragment, reference.RawFragment = "", ""
	if !a.IsURL() {
		if reference.Scheme == "" || reference.Scheme == "file" {
			return NewAddress((&url.URL{Path: a.shown}).ResolveReference(&url.URL{Path: reference.Path}).Path), true
		}
		return NewAddress(reference.String()), true
	}
	page, err := a.Reveal()
	if err != nil {
		return Address{}, false
	}
	target := page.ResolveReference(reference)
	isDowngrade := page.Scheme == "https" && target.Scheme == "http"
	if !isHTTP(target) || isDowngrade {
		return Address{}, false
	}
	if target.Host != page.Host || target.Scheme != page.Scheme {
		target.User = reference.User
		return NewAddress(target.String()), true
	}
	if target.User == nil {
		target.User = page.User
	}
	if target.RawQuery == "" {
		target.RawQuery = page.RawQuery
	}
	followed := NewAddress(target.String())
	followed.trusted = a.trusted
	return followed, true
}
