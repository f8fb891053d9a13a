package uv

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"gpuenv/resolver/pypi"
)

// parseAnswer reads the pins that `uv pip compile` writes, each with the comments that say what needs it.
func parseAnswer(text string) ([]pypi.Pick, error) {
	var picks []pypi.Pick
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		comment, isComment := strings.CutPrefix(line, "#")
		needer := strings.TrimSpace(strings.TrimPrefix(comment, " via"))
		switch {
		case line == "":
		case !isComment:
			pinned, _, _ := strings.Cut(line, ";")
			pick, err := pypi.ParsePick(strings.TrimSpace(pinned))
			if err != nil {
				return nil, fmt.Errorf("uv's answer cannot be read: %w", err)
			}
			picks = append(picks, pick)
		case len(picks) > 0 && pypi.IsName(needer):
			picks[len(picks)-1].Via = append(picks[len(picks)-1].Via, needer)
		}
	}
	return picks, nil
}

// isRefusal reports whether uv says that the requirements have no solution.
// uv says that too where it could not read an index, but then adds a hint, and that is no refusal.
func isRefusal(message string) bool {
	has := func(text string) bool { return strings.Contains(message, text) }
	lacksIndex := has("could not be queried") || has("network was disabled")
	return (has("No solution found") || has("URL dependenc")) && !lacksIndex
}

// summaryOf keeps the start of a message and its last cause, or its last hint.
func summaryOf(message string, exit error) string {
	parts := regexp.MustCompile(`(?:error|cause|Caused by|hint): `).Split(message, -1)
	parts = slices.DeleteFunc(parts, func(part string) bool { return strings.TrimSpace(part) == "" })
	if len(parts) == 0 {
		return exit.Error()
	}
	ends := slices.Compact([]string{strings.TrimSpace(parts[0]), strings.TrimSpace(parts[len(parts)-1])})
	return fmt.Sprintf("%.300s", strings.Join(ends, ": "))
}

const (
	namePattern  = `([a-z0-9][a-z0-9-]*)`
	afterName    = `(?:\[[^\]]*\])?(?:\{[^}]*\})?` // extras and a marker
	rangePattern = `((?:[<>=!~]=?[0-9][\w.*+!]*,?)*)`
)

func namesIn(message string, patterns ...string) (names []string) {
	for _, pattern := range patterns {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(message, -1) {
			if !slices.Contains(names, match[1]) {
				names = append(names, match[1])
			}
		}
	}
	return names
}

// unbuiltIn lists the packages of which a refusal says that some release would have to be built.
func unbuiltIn(refusal string) []string {
	return namesIn(refusal, "Wheels are required for `"+namePattern+"`")
}

// linkedIn lists the packages that a wheel asks for by URL.
func linkedIn(refusal string) []string {
	return namesIn(refusal, "`"+namePattern+"` was included as a URL dependency")
}

// missingIn lists the packages of which a refusal says that some release cannot be had.
func missingIn(refusal string) []string {
	const release = " " + namePattern + afterName + `\S*`
	return slices.Concat(unbuiltIn(refusal), namesIn(refusal,
		release+` was not found in`,
		`there (?:is no version|are no versions) of `+namePattern,
		`only(?: the following versions of)?`+release+` (?:is|are) available`,
		release+` ha(?:s|ve) no (?:usable )?wheels`,
		"wheels for `"+namePattern+"`",
		release+` (?:was|were) yanked`,
		release+` (?:depends? on|requires?) Python`,
		release+` ha(?:s|ve) (?:invalid|inconsistent|an invalid)`))
}

// requiredIn lists the requirements that take part in a conflict.
func requiredIn(refusal string, q Question) (names []string) {
	for _, r := range q.Requirements {
		pattern := `you require (?:\S+ and )?` + r.Name + `(?:[^a-z0-9-]|$)`
		isBlamed := strings.Contains(refusal, r.Name) && regexp.MustCompile(pattern).MatchString(refusal)
		if isBlamed && !slices.Contains(names, r.Name) {
			names = append(names, r.Name)
		}
	}
	return names
}

// neededIn gives the range in which a refusal last says that something needs a package.
// uv names the newest release last.
func neededIn(refusal, name string) pypi.Requirement {
	r := pypi.Requirement{Name: name}
	requirement := regexp.QuoteMeta(name) + afterName + rangePattern
	pattern := regexp.MustCompile(`depends? on (?:\S+ and )?` + requirement + `(?:\s|$)`)
	if all := pattern.FindAllStringSubmatch(refusal, -1); len(all) > 0 {
		r.Specifier, _ = pypi.ParseSpecifier(strings.TrimRight(all[len(all)-1][1], ".,"))
	}
	return r
}
