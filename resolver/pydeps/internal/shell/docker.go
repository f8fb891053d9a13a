package shell

import "strings"

// Dockerfile reads the FROM and RUN instructions, with the defaults of ARG and the values of ENV.
// A stage whose FROM is ruled out is left out.
func (r *Reader) Dockerfile(text string) {
	r.Script("", 0)
	lines := strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	ruledOut := false
	for at := 0; at < len(lines); {
		first := at + 1
		var instruction string
		instruction, at = joinInstruction(lines, at)
		instruction = strings.TrimLeft(instruction, " \t")
		keywordEnd := nameLength(instruction)
		keyword, arguments := strings.ToUpper(instruction[:keywordEnd]), instruction[keywordEnd:]
		if _, marker, ok := strings.Cut(arguments, "<<"); ok && !strings.HasPrefix(marker, "<") {
			arguments, at = withHeredoc(arguments, marker, lines, at)
		}
		l := lexer{Reader: r, rest: arguments, line: first}
		switch {
		case keyword == "FROM":
			words, _ := l.command()
			if ruledOut = r.RulesOut(strings.Join(texts(words), " ")); !ruledOut {
				r.Commands = append(r.Commands, Command{Words: append([]Word{{keyword, first}}, words...)})
			}
		case ruledOut:
		case keyword == "ARG" || keyword == "ENV":
			words, _ := l.command()
			r.define(texts(words), keyword == "ENV")
		case keyword == "RUN":
			if list, isList := strings.CutPrefix(strings.TrimLeft(arguments, " "), `["`); isList {
				arguments = `"` + strings.NewReplacer(`",`, `" `, `"]`, `"`).Replace(list)
			}
			r.Script(arguments, first)
		}
	}
}

// joinInstruction gives the instruction that starts at a line, and the line after it. Its lines keep their numbers.
func joinInstruction(lines []string, at int) (instruction string, next int) {
	var joined []string
	for continues := true; continues && at < len(lines); at++ {
		line := strings.TrimRight(lines[at], " \t")
		if code := strings.TrimSpace(line); code == "" || code[0] == '#' {
			if line = `\`; len(joined) == 0 {
				return "", at + 1
			}
		}
		joined, continues = append(joined, line), strings.HasSuffix(line, `\`)
	}
	return strings.Join(joined, "\n"), at
}

// withHeredoc adds a here-document to its instruction. Alone or after a shell's name, it is the script itself.
func withHeredoc(arguments, marker string, lines []string, at int) (string, int) {
	marker = strings.TrimLeft(marker, `-'" `)
	marker = marker[:nameLength(marker)]
	end := at
	for end < len(lines) && strings.TrimSpace(lines[end]) != marker {
		end++
	}
	command, _, _ := strings.Cut(arguments, "<<")
	if !strings.Contains(command, "cat") && !strings.Contains(command, "python") {
		arguments = strings.Repeat("\n", strings.Count(arguments, "\n")+1) + strings.Join(lines[at:end], "\n")
	}
	return arguments, end + 1
}

// define reads "NAME=VALUE...", and ENV's older "NAME VALUE".
func (r *Reader) define(words []string, isEnv bool) {
	if isEnv && len(words) > 1 && !strings.Contains(words[0], "=") {
		words = []string{words[0] + "=" + strings.Join(words[1:], " ")}
	}
	for _, word := range words {
		if name, value, ok := strings.Cut(word, "="); ok {
			r.set(name, value)
		}
	}
}
