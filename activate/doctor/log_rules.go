package doctor

import (
	"embed"
	"io/fs"
	"path"
	"regexp"
	"strings"
	"sync"

	"gpuenv/resolver/table"
)

// rule says what a line of a log means. It is a row of data/logs-*.tsv, or a status of a library with its meaning.
// docs/logs.md describes the columns.
type rule struct {
	cues                []string
	pattern             func() *regexp.Regexp
	kinds               []string
	alone               Kind
	severity            Severity
	about, summary, fix string
	role                lineRole
	lock                []string

	mustBeRaised bool          // help texts have its words too, so only an error proves a failure
	isBare       bool          // it only names a status whose meaning no table knows
	byNumber     map[int]*rule // for a rule that only finds a status's number: the rule of each status
}

// lineRole is what a line of a log is to the failure.
type lineRole string

const (
	cause   lineRole = ""        // it tells what went wrong
	symptom lineRole = "symptom" // it often follows another fault, so it counts only where no line tells a cause
	noise   lineRole = "noise"   // it looks alarming and is harmless
)

//go:embed data/logs-*.tsv data/status*.tsv data/failure-shapes.tsv
var logTables embed.FS

func logTable(name string) string {
	text, err := logTables.ReadFile("data/" + name)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// ruleTables are the texts of the tables of rules, in the order of their names.
func ruleTables() (texts []string) {
	files, _ := fs.Glob(logTables, "data/logs-*.tsv")
	for _, file := range files {
		texts = append(texts, logTable(path.Base(file)))
	}
	return texts
}

// rules are in the order in which they are tried. The first table leads, since it keeps the others from taking
// an aside for a cause. Then come the causes, and last the symptoms. Within each of those, the rows come before
// the statuses, since a sentence tells more than the status in it.
var rules = sync.OnceValue(func() []rule {
	tables := ruleTables()
	ordered := table.Read(tables[0], ruleIn)
	var others []rule
	for _, text := range tables[1:] {
		others = append(others, table.Read(text, ruleIn)...)
	}
	others = append(others, statusRules()...)
	for _, role := range []lineRole{cause, symptom} {
		for _, r := range others {
			if r.role == role {
				ordered = append(ordered, r)
			}
		}
	}
	return ordered
})

func ruleIn(row table.Row) rule {
	r := meaningIn(row)
	r.cues, r.pattern = cuesOf(row), logPattern(row.Text("pattern"))
	if r.mustBeRaised = r.severity == "raised"; r.mustBeRaised {
		r.severity = failure
	}
	return r
}

// meaningIn reads the columns that the tables of rules share with the table of the statuses' meanings.
func meaningIn(row table.Row) rule {
	return rule{
		kinds: row.Words("kinds"), alone: Kind(row.Text("alone")), severity: Severity(row.Text("severity")),
		role: lineRole(row.Text("role")), about: row.Text("about"), summary: row.Text("summary"),
		fix: strings.ReplaceAll(row.Text("fix"), `\n`, "\n"), lock: row.Words("lock"),
	}
}

func cuesOf(row table.Row) []string { return strings.Split(row.Text("cue"), "|") }

// logPattern compiles a table's pattern when it is first needed.
// A space outside brackets stands for any white space, a line break included.
func logPattern(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(escapeClassOrSpace().ReplaceAllStringFunc(pattern, func(part string) string {
			if part == " " {
				return `(?:\s+)`
			}
			return part
		}))
	})
}

var escapeClassOrSpace = lazyRegexp(`\\.|\[(?:\\.|[^\]])*\]| `)
