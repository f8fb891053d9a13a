package redact

import (
	"slices"
	"strings"
)

var (
	// An assignment is NAME=VALUE, NAME: VALUE or "NAME": "VALUE", and a flag is --NAME VALUE.
	assignment = pattern(`(?i)([\w.-]*(?:` + secretWords + `))(["']?[ \t]*[=:][ \t]*)` + secretValue)
	flag       = pattern(`(?i)(--[\w-]*(?:` + secretWords + `))([ \t]+|["'], )` + secretValue)

	// userFlag is the argument of curl's -u, also in a list of Python's.
	userFlag = pattern(`(?:\s|["'])(?:-u|--user)(?:["'],)?[ =]["']?([^\s"':]+:[^\s"']+)`)

	privateKey = pattern(`-----BEGIN [A-Z ]*PRIVATE KEY-----\s*([A-Za-z\d+/=][A-Za-z\d+/=\s\\]*[A-Za-z\d+/=])`)

	// secretName matches a name whose value is a secret, and not max_tokens, eos_token or a dictionary's key.
	secretName = pattern(`(?i:(?:secret|password|passwd|passphrase|credentials?|creds|token|cookie)` +
		`|(?:api|access|secret|private|account|auth|license|subscription|wandb)[_-]?key` +
		`|[_-](?:pwd|pass|pat|auth))$|(?:^|_)KEY$|^--key$`)
	vocabularyToken = pattern(`(?i)(?:^|[_.-])(?:[be]os|pad|unk|sep|cls|mask|per|first|next|last|stop|image)[_-]token$`)

	// reference matches what stands for a secret, or for the lack of one.
	reference = pattern(`^(?:\$\{?\w+\}?|\$\(.*|<[^>]*>|\*+|\.\.\.|(?i:true|false|none|null|nil|str|unset)|REDACTED|)$`)
)

const (
	secretWords = `secret|password|passwd|passphrase|credentials|credential|creds|token|cookie|key|pwd|pass|pat|auth`
	secretValue = `(?:"([^"\n]*)"|'([^'\n]*)'|([^\s"'` + "`" + `=:-][^\s"'` + "`" + `]*))`
)

// shortestToken is the least length at which a word after "token:" is taken for a secret.
const shortestToken = 8

func isReference(value string) bool { return reference().MatchString(value) }

// findSecrets finds the known secrets, and the values of names that say that they hold one.
func findSecrets(text string, lines []line, known []string) []span {
	var spans []span
	values := slices.Clone(known)
	for _, m := range privateKey().FindAllStringSubmatchIndex(text, -1) {
		spans = append(spans, span{m[2], m[3], secret})
	}
	for _, m := range userFlag().FindAllStringSubmatchIndex(text, -1) {
		if isIDs := strings.Trim(text[m[2]:m[3]], "0123456789:") == ""; !isIDs { // as in docker run -u 1000:1000
			spans = append(spans, span{m[2], m[3], secret})
		}
	}
	cues := strings.Split(secretWords, "|")
	for _, m := range append(matchLines(lines, assignment(), cues), matchLines(lines, flag(), cues)...) {
		found := valueOf(text, m)
		name, separator, value := text[m[2]:m[3]], text[m[4]:m[5]], text[found.start:found.end]
		if !holdsSecret(name, separator, value) {
			continue
		}
		spans = append(spans, found)
		if looksRandom(value) { // it may stand elsewhere with no name
			values = append(values, value)
		}
	}
	slices.Sort(values)
	for _, value := range slices.Compact(values) {
		spans = append(spans, occurrences(text, value, secret)...)
	}
	return spans
}

// valueOf gives the group of secretValue that matched, without the punctuation that follows a bare value.
func valueOf(text string, m []int) span {
	for _, quoted := range []int{6, 8} {
		if m[quoted] >= 0 {
			return span{m[quoted], m[quoted+1], secret}
		}
	}
	return span{m[10], m[10] + len(strings.TrimRight(text[m[10]:m[11]], ",;)")), secret}
}

func holdsSecret(name, separator, value string) bool {
	if !secretName().MatchString(name) || vocabularyToken().MatchString(name) || isReference(value) {
		return false
	}
	// A sentence may have "unexpected token: else" or "invalid credentials: see the log".
	mayBeProse := strings.TrimSpace(separator) == ":" && !strings.ContainsAny(name, "_-")
	if mayBeProse && !strings.EqualFold(name, "password") {
		return looksRandom(value)
	}
	return true
}

func looksRandom(value string) bool {
	return len(value) >= shortestToken && strings.ContainsAny(value, "0123456789") && !isOrdinary(value)
}
