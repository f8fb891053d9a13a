package main

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

type status struct {
	name   string
	number int
}

// noStatus is a number that no library uses. Its message is what a library says of any number that it does not know.
const noStatus = 987654

var commentOrDirective = regexp.MustCompile(`(?s:/\*.*?\*/)|//.*|(?m:^\s*#.*)`)

// enumeration reads the C enumeration that starts with the given name.
func enumeration(header, first string) ([]status, error) {
	code := commentOrDirective.ReplaceAllString(header, "")
	body := regexp.MustCompile(`\{\s*(` + first + `\b[^}]*)\}`).FindStringSubmatch(code)
	if body == nil {
		return nil, fmt.Errorf("no enumeration starts with %s", first)
	}
	var statuses []status
	numbers, next := map[string]int{}, 0
	for item := range strings.SplitSeq(body[1], ",") {
		declaration, value, hasValue := strings.Cut(item, "=")
		words := strings.Fields(declaration) // a macro that deprecates the name may follow it
		if len(words) == 0 {
			continue
		}
		value = strings.TrimSpace(value)
		if number, isAlias := numbers[value]; isAlias {
			next = number
		} else if hasValue {
			number, err := strconv.ParseInt(value, 0, 32)
			if err != nil {
				return nil, fmt.Errorf("the value of %s is neither a number nor an earlier name: %s", words[0], value)
			}
			next = int(number)
		}
		statuses = append(statuses, status{words[0], next})
		numbers[words[0]] = next
		next++
	}
	return statuses, nil
}

// messagesInBindings reads the entries of a Python dictionary from names to messages.
func messagesInBindings(source string, statuses []status) map[int]string {
	messages := map[int]string{}
	for _, s := range statuses {
		if entry := regexp.MustCompile(`\b` + s.name + `\s*:\s*"([^"]+)"`).FindStringSubmatch(source); entry != nil {
			messages[s.number] = entry[1]
		}
	}
	return messages
}

// encode writes a row for each status but success.
func encode(api string, statuses []status, messages map[int]string, source string) string {
	var rows strings.Builder
	for _, s := range statuses {
		message := strings.Join(strings.Fields(messages[s.number]), " ")
		if message == messages[noStatus] {
			message = ""
		}
		if s.number != 0 {
			fmt.Fprintf(&rows, "%s\t%d\t%s\t%s\t%s\n", api, s.number, s.name, cmp.Or(message, "-"), source)
		}
	}
	return rows.String()
}
