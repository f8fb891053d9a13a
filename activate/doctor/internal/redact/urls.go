package redact

import (
	_ "embed"
	"slices"
	"strings"
	"sync"

	"gpuenv/resolver/table"
)

//go:embed data/public.tsv
var publicTable string

var publicDomains = sync.OnceValue(func() []string {
	return slices.Concat(table.Read(publicTable, func(row table.Row) []string { return row.Words("domains") })...)
})

func isPublicHost(name string) bool {
	name = "." + strings.ToLower(name)
	return slices.ContainsFunc(publicDomains(), func(domain string) bool { return strings.HasSuffix(name, "."+domain) })
}

var (
	afterScheme = pattern("[A-Za-z\\d]://([^\\s\"'<>`|]+)")
	// A login has its user and password before the last @. The second form is a password that holds a bare slash.
	urlLogin   = pattern(`^(?:[^/]*|[^/:@\[]*:\d*[^/\d][^@]*)@`)
	urlHost    = pattern(`^\w(?:[\w.-]*\w)?`)
	urlQuery   = pattern(`^[^?#]*(?:\?(.+)|#(.*=.*))`)
	condaToken = pattern(`/t/([\w-]{16,})`)
)

// findInURLs finds logins, queries, conda's tokens, and every host that is not known to be public.
func findInURLs(text string, known *names) []span {
	var spans []span
	for from := 0; ; {
		m := afterScheme().FindStringSubmatchIndex(text[from:])
		if m == nil {
			return spans
		}
		start := from + m[2]
		url := text[start : from+m[3]]
		// A list may join URLs with commas.
		if next := nextURL().FindStringIndex(url); next != nil {
			url = url[:next[0]]
		}
		for _, s := range findInURL(strings.TrimRight(url, ".,;:)]"), known) {
			spans = append(spans, span{start + s.start, start + s.end, s.kind})
		}
		from = start + len(url)
	}
}

var nextURL = pattern(`[,;(][a-z+]+://`)

// findInURL takes what follows the scheme.
func findInURL(url string, known *names) []span {
	var spans []span
	hostStart := len(urlLogin().FindString(url))
	if hostStart > 1 && url[:hostStart] != "git@" {
		spans = append(spans, span{0, hostStart - 1, secret})
	}
	if name := urlHost().FindString(url[hostStart:]); name != "" && isPrivateHost(name) {
		known.addExactly(name, host) // its first label may be a word such as "artifactory"
		spans = append(spans, span{hostStart, hostStart + len(name), host})
	}
	if m := condaToken().FindStringSubmatchIndex(url); m != nil {
		spans = append(spans, span{m[2], m[3], secret})
	}
	if m := urlQuery().FindStringSubmatchIndex(url[hostStart:]); m != nil {
		start := hostStart + max(m[2], m[4])
		if !publicFragment().MatchString(url[start:]) {
			spans = append(spans, span{start, len(url), secret})
		}
	}
	return spans
}

// publicFragment matches what pip reads from a URL's fragment.
var publicFragment = pattern(`^(?:sha256|egg|subdirectory)=[\w./-]*$`)
