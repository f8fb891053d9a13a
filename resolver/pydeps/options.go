package pydeps

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// option is one of pip's options, under its long name.
type option struct{ name, value string }

func (o option) namesIndex() bool {
	return o.name == "--index-url" || o.name == "--extra-index-url" || o.name == "--find-links"
}

// These are the options of pip and uv that a requirements file may hold.
// The letters of shortOptions stand for the first names of valuedOptions, in order.
const (
	shortOptions  = "rceifC"
	valuedOptions = "--requirement --constraint --editable --index-url --find-links --config-settings" +
		" --extra-index-url --pypi-url --trusted-host --no-binary --only-binary --use-feature --hash" +
		" --global-option --install-option --all-releases --only-final"
	optionSwitches = "--no-index --prefer-binary --require-hashes --no-require-hashes --pre --always-unzip"
)

// cutOptions splits a line at its first word that starts with a dash, outside quotes.
func cutOptions(text string) (requirement, options string) {
	text = withoutLeadingSettings(text)
	var quote byte
	for i := range len(text) {
		switch c := text[i]; {
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case c == '-' && startsWord(text, i):
			return strings.TrimSpace(text[:i]), text[i:]
		}
	}
	return text, ""
}

func startsWord(text string, i int) bool { return i == 0 || text[i-1] == ' ' || text[i-1] == '\t' }

// withoutLeadingSettings drops the build settings that uv allows before a requirement, as in "-C key=value torch".
func withoutLeadingSettings(text string) string {
	for {
		end := strings.IndexAny(text, "= \t")
		if end < 0 || !slices.Contains([]string{"-C", "--config-setting", "--config-settings"}, text[:end]) {
			return text
		}
		setting := strings.TrimSpace(text[end+1:])
		end = strings.IndexAny(setting, " \t")
		// Only pip reads quotes here, and pip takes no requirement after a setting.
		if end < 0 || strings.ContainsAny(setting[:end], `"'`) {
			return text
		}
		text = strings.TrimSpace(setting[end:])
	}
}

func parseOptions(text string) ([]option, error) {
	// An editable requirement may have a marker, which is not split into words.
	for _, prefix := range []string{"-e ", "--editable "} {
		if rest, ok := strings.CutPrefix(text, prefix); ok && strings.Contains(rest, ";") {
			requirement, _ := cutOptions(strings.TrimSpace(rest))
			return []option{{"--editable", requirement}}, nil
		}
	}
	words, err := shellWords(text)
	var options []option
	for ; err == nil && len(words) > 0; words = words[1:] {
		// pip passes over a word that belongs to no option.
		if !strings.HasPrefix(words[0], "-") {
			continue
		}
		var o option
		var hasValue bool
		if o, hasValue, err = parseOption(words[0]); err != nil {
			break
		}
		if !hasValue && !slices.Contains(strings.Fields(optionSwitches), o.name) {
			if words = words[1:]; len(words) == 0 {
				return nil, fmt.Errorf("%s needs a value", o.name)
			}
			o.value = words[0]
		}
		options = append(options, o)
	}
	return options, err
}

// parseOption reads "-rFILE", "--name=value", or a long name cut short, which pip allows where only one fits.
func parseOption(word string) (o option, hasValue bool, err error) {
	name, value, hasValue := strings.Cut(word, "=")
	if name == "--hash" {
		return option{name, value}, hasValue, nil
	}
	names := strings.Fields(valuedOptions + " " + optionSwitches)
	if len(word) > 1 && strings.Contains(shortOptions, word[1:2]) {
		long := names[strings.Index(shortOptions, word[1:2])]
		return option{long, strings.TrimPrefix(word[2:], "=")}, len(word) > 2, nil
	}
	if !slices.Contains(names, name) {
		fitting := slices.DeleteFunc(names, func(long string) bool { return !strings.HasPrefix(long, name) })
		if len(fitting) != 1 {
			return o, false, fmt.Errorf("%.60s is not an option of a requirements file", name)
		}
		name = fitting[0]
	}
	return option{strings.Replace(name, "--pypi-url", "--index-url", 1), value}, hasValue, nil
}

// shellWords splits at spaces outside quotes. A backslash stays, since it is Windows' path separator.
func shellWords(text string) ([]string, error) {
	if !strings.ContainsAny(text, `"'`) {
		return strings.Fields(text), nil
	}
	var words []string
	var word strings.Builder
	var quote byte
	for _, c := range []byte(text + " ") {
		switch {
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote != 0 || c != ' ' && c != '\t':
			word.WriteByte(c)
		case word.Len() > 0:
			words = append(words, word.String())
			word.Reset()
		}
	}
	if quote != 0 {
		return nil, errors.New("a quotation mark is never closed")
	}
	return words, nil
}
