package doctor

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gpuenv/resolver/table"
)

// libraryStatus is a row of data/statuses.tsv.
type libraryStatus struct {
	api, name, message string
	number             int
}

// statusOwner is a row of data/status-owners.tsv: how a line shows whose status it gives.
type statusOwner struct {
	apis               []string
	component, mention string
	byNumber           rule
}

// statusMeaning is a row of data/status-meanings.tsv.
type statusMeaning struct {
	names []string // patterns, as for path.Match
	rule
}

func libraryStatuses() []libraryStatus {
	return table.Read(logTable("statuses.tsv"), func(row table.Row) libraryStatus {
		number, _ := strconv.Atoi(row.Text("number"))
		return libraryStatus{row.Text("api"), row.Text("name"), row.Text("message"), number}
	})
}

func statusMeanings() []statusMeaning {
	return table.Read(logTable("status-meanings.tsv"), func(row table.Row) statusMeaning {
		meaning := statusMeaning{row.Words("names"), meaningIn(row)}
		meaning.isBare = row.Text("names") == "*"
		return meaning
	})
}

func (m statusMeaning) covers(s libraryStatus) bool {
	return slices.ContainsFunc(m.names, func(pattern string) bool {
		if !strings.Contains(pattern, "*") {
			return pattern == s.name
		}
		fits, _ := path.Match(pattern, s.name)
		return fits
	})
}

// statusRules gives a rule for each status's name and message, and then the rules that find a status by its number.
func statusRules() (all []rule) {
	owners := table.Read(logTable("status-owners.tsv"), func(row table.Row) statusOwner {
		finder := rule{cues: cuesOf(row), pattern: logPattern(row.Text("pattern")), byNumber: map[int]*rule{}}
		return statusOwner{row.Words("apis"), row.Text("component"), row.Text("mention"), finder}
	})
	meanings := statusMeanings()
	for _, s := range libraryStatuses() {
		meaning := meanings[slices.IndexFunc(meanings, func(m statusMeaning) bool { return m.covers(s) })]
		owner := owners[slices.IndexFunc(owners, func(o statusOwner) bool { return slices.Contains(o.apis, s.api) })]
		r := s.rule(meaning.rule, owner)
		all = append(all, r)
		for _, o := range owners {
			if slices.Contains(o.apis, s.api) && o.byNumber.byNumber[s.number] == nil {
				o.byNumber.byNumber[s.number] = &r
			}
		}
	}
	for _, o := range owners {
		all = append(all, o.byNumber)
	}
	return all
}

// rule recognises the status by its name, with or without the underscores, and by its message.
func (s libraryStatus) rule(meaning rule, owner statusOwner) rule {
	r, name := meaning, strings.ToLower(s.name)
	r.about = cmp.Or(r.about, owner.component)
	r.summary = strings.ReplaceAll(r.summary, "{status}", s.name)
	r.cues = []string{name}
	pattern := `\b` + strings.ReplaceAll(name, "_", "_?") + `\b`

	// What follows a bracket or a dash is advice, which changes between releases.
	message, _, _ := strings.Cut(strings.ToLower(s.message), " (")
	message, _, _ = strings.Cut(message, " - ")
	isDistinct := isDistinctive(message)
	if !isDistinct { // wrappers with texts of their own often leave the article out
		message = strings.TrimPrefix(message, "the ")
	}
	if message = strings.TrimSuffix(message, "."); message != "" {
		r.cues = append(r.cues, message)
		pattern += "|"
		if !isDistinct {
			pattern += `(?:` + owner.mention + `)(?:.{0,200}?[:,'"(=\]-])?\s*(?:the )?`
		}
		pattern += regexp.QuoteMeta(message) + `(?:$|[^='"]|['"](?:$|[^:]))` // and not the name of a setting
	}
	r.pattern = logPattern(pattern)
	return r
}

// isDistinctive reports whether a message can only be a GPU library's. "Invalid argument" could be anybody's.
func isDistinctive(message string) bool {
	return len(strings.Fields(message)) >= 6 || strings.Contains(message, "cuda") || strings.Contains(message, "ptx")
}
