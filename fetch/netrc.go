package fetch

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// readNetrc gives the logins in $NETRC or ~/.netrc, by host.
func readNetrc() map[string]*url.Userinfo {
	home, _ := os.UserHomeDir()
	text, _ := os.ReadFile(cmp.Or(os.Getenv("NETRC"), filepath.Join("/", home, ".netrc")))
	return parseNetrc(string(text))
}

// parseNetrc ignores the "default" entry: a cloned project could name any host and collect it.
func parseNetrc(text string) map[string]*url.Userinfo {
	logins := map[string]*url.Userinfo{}
	var host, user, password string
	finish := func() {
		if host != "" && user+password != "" && logins[host] == nil {
			logins[host] = url.UserPassword(user, password)
		}
		host, user, password = "", "", ""
	}
	words := netrcWords(strings.ReplaceAll(text, "\r\n", "\n"))
	for words != "" {
		switch word := words.next(); {
		case word == "machine":
			finish()
			host = strings.ToLower(words.next())
		case word == "default":
			finish()
		case word == "login":
			user = words.next()
		case word == "password":
			password = words.next()
		case word == "account":
			words.next()
		case word == "macdef":
			words.skipPast("\n\n")
		case strings.HasPrefix(word, "#"):
			words.skipPast("\n")
		}
	}
	finish()
	return logins
}

// netrcWords is the text that is still to be read.
type netrcWords string

func (w *netrcWords) skipPast(mark string) {
	_, rest, _ := strings.Cut(string(*w), mark)
	*w = netrcWords(rest)
}

// next reads a word, which may be in double quotes with backslash escapes, as curl allows.
func (w *netrcWords) next() string {
	rest, quoted := strings.CutPrefix(strings.TrimLeft(string(*w), " \t\n"), `"`)
	var word []byte
	for ; rest != ""; rest = rest[1:] {
		if quoted && rest[0] == '"' {
			rest = rest[1:]
			break
		}
		if !quoted && strings.IndexByte(" \t\n", rest[0]) >= 0 {
			break
		}
		if quoted && rest[0] == '\\' && len(rest) > 1 {
			rest = rest[1:]
		}
		word = append(word, rest[0])
	}
	*w = netrcWords(rest)
	return string(word)
}
