package artifact

import (
	"net/netip"
	"net/url"
	"strings"
	"unicode"
)

// urlParts is a URL as a person typed it: scheme + "://" + login + place + tail.
// net/url cannot find these parts where a password has an unencoded "/", "?" or "#".
type urlParts struct {
	scheme string
	login  string // with its closing "@"
	place  string // the server and the path
	tail   string // the query and the fragment

	// isAmbiguous says that the login could end at several places. The longest login is
	// taken, which hides the most. No request is made, as a wrong guess would send it to another server.
	isAmbiguous bool
}

func splitURL(text string) urlParts {
	scheme, rest, _ := strings.Cut(text, "://")
	starts := serverStarts(rest)
	start := strings.LastIndex(rest, "@") + 1
	if len(starts) > 0 {
		start = starts[len(starts)-1]
	}
	place := before(rest[start:], "?#")
	return urlParts{scheme, rest[:start], place, rest[start+len(place):], len(starts) > 1}
}

// serverStarts lists the offsets at which the server may begin, in a URL without its scheme.
func serverStarts(rest string) []int {
	var starts []int
	authority := before(rest, "/?#")
	standard := strings.LastIndex(authority, "@") + 1
	if host, ok := hostAt(rest[standard:]); ok {
		starts = append(starts, standard)
		if mayHoldPassword := strings.Contains(authority, ":"); isFullHost(host) || !mayHoldPassword {
			return starts
		}
	}
	for i := len(authority); i < len(rest); i++ {
		if rest[i] != '@' {
			continue
		}
		if len(starts) > 0 && endsInQueryValue(rest[starts[0]:i]) {
			break
		}
		// The 1.0 of a path such as pkg@1.0 is no server.
		if host, ok := hostAt(rest[i+1:]); ok && (isFullHost(host) || startsWithLetter(host)) {
			starts = append(starts, i+1)
		}
	}
	return starts
}

// hostAt reads the host from text that starts with a well-formed host or host:port.
func hostAt(text string) (host string, ok bool) {
	server := before(text, "/?#")
	u, err := url.Parse("//" + server)
	hasOnlyHostCharacters := !strings.ContainsAny(server, `@!$&'()*+,;=<>"`)
	isWellFormed := hasOnlyHostCharacters && !strings.HasSuffix(server, ":")
	if err != nil || u.Hostname() == "" || !isWellFormed {
		return "", false
	}
	return u.Hostname(), true
}

// isFullHost tells an IP address or a domain name from a single word, which may as well be a user's name.
func isFullHost(host string) bool {
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" {
		return true
	}
	dot := strings.LastIndex(strings.TrimSuffix(host, "."), ".")
	return dot > 0 && startsWithLetter(host[dot+1:])
}

func startsWithLetter(text string) bool { return strings.IndexFunc(text, unicode.IsLetter) == 0 }

func endsInQueryValue(text string) bool {
	_, query, _ := strings.Cut(text, "?")
	return strings.Contains(query, "=")
}

// before is text up to the first of some characters.
func before(text, stops string) string {
	if i := strings.IndexAny(text, stops); i >= 0 {
		return text[:i]
	}
	return text
}

// MaskSecrets puts stars for the login and the query of each URL in a text, such as a faulty line that an error quotes.
func MaskSecrets(text string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		if !strings.Contains(word, "://") {
			continue
		}
		bare := strings.TrimRight(word, `"',]}`)
		parts := splitURL(bare)
		if parts.login != "" {
			parts.login = "***@"
		}
		if parts.tail != "" {
			parts.tail = parts.tail[:1] + "***"
		}
		words[i] = parts.scheme + "://" + parts.login + parts.place + parts.tail + word[len(bare):]
	}
	return strings.Join(words, " ")
}

// SplitAddresses splits a list of URLs and folders at its commas, except those within a login or a query.
// exists tells a relative folder from the rest of such a secret.
func SplitAddresses(list string, exists func(folder string) bool) []string {
	var all []string
	for pieces := strings.Split(list, ","); len(pieces) > 0; {
		n := firstAddressLength(pieces, exists)
		all, pieces = append(all, strings.Join(pieces[:n], ",")), pieces[n:]
	}
	return all
}

// firstAddressLength counts the comma-separated pieces that belong to the first address.
// A later piece belongs to it if that piece ends its login, or goes on with its query.
func firstAddressLength(pieces []string, exists func(folder string) bool) int {
	n, passedFolder := 1, false
	for i := 1; i < len(pieces) && isURL(pieces[0]) && !strings.Contains(pieces[i], "://"); i++ {
		parts, next := splitURL(strings.TrimSpace(strings.Join(pieces[:n], ","))), strings.TrimSpace(pieces[i])
		host, hasServer := hostAt(parts.place)
		looksLikeFolder := next == "" || next[0] == '/' || next[0] == '.'
		if hasServer && (looksLikeFolder || exists(next)) {
			passedFolder = true
		}
		at := strings.LastIndex(next, "@")
		nextHost, _ := hostAt(next[at+1:])
		mayBeInLogin := !isFullHost(host) // what looks like a host may still be a user's name
		endsAtServer := at >= 0 && (!passedFolder || isFullHost(nextHost))
		endsLogin := mayBeInLogin && endsAtServer
		continuesQuery := hasServer && parts.tail != "" && !passedFolder
		if endsLogin || continuesQuery {
			n, passedFolder = i+1, false
		}
	}
	return n
}
