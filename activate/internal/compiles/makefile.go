package compiles

import (
	"path"
	"strings"
)

var (
	nvccProgram    = pattern(`(?:^|[\s/="'(@])nvcc(?:$|[\s"')])|\$[({]NVCC[)}]`)
	makeCondition  = pattern(`^(?:ifeq|ifneq|ifdef|ifndef)\b`)
	makeAssignment = pattern(`^(\w+)\s*(:*|\+|\?)=`)
	makeReference  = pattern(`\$[({](\w+)`)
)

func (s *scan) readMakefile(file entry, text string) {
	var open branches
	isUnused := unusedAssignments(file.path, text)
	for number, line := range codeLines(text, "#") {
		switch verb, _, _ := strings.Cut(line, " "); {
		case strings.HasPrefix(verb, "if") && makeCondition().MatchString(line):
			open.open(unknown)
		case verb == "endif":
			open.close()
		case runsNVCC(line):
			s.addEvidence(buildRule, file.line(number, open.state()), "runs nvcc")
		}
		if !isUnused[number] {
			s.architectureFlags(line, file.line(number, open.state()))
		}
		s.linkFlags(line, file.line(number, open.state()))
	}
}

// runsNVCC reports whether a line runs nvcc to compile. One that only looks for it or prints its version does not.
// One that keeps nvcc's path in a variable counts, as the Makefile means to run it.
func runsNVCC(line string) bool {
	if !containsAny(line, "nvcc", "NVCC") || containsAny(line, "--version", "nvcc -V", "echo ") {
		return false
	}
	onlyLooks := containsAny(line, "which nvcc", "command -v nvcc") && !makeAssignment().MatchString(line)
	return !onlyLooks && nvccProgram().MatchString(line)
}

// unusedAssignments marks the lines whose value a later line replaces, or whose variable nothing reads.
func unusedAssignments(name, text string) map[int]bool {
	unused, isRead, linesOf := map[int]bool{}, map[string]bool{}, map[string][]int{}
	variable, conditions := "", 0
	for number, line := range codeLines(text, "#") {
		for _, other := range captures(makeReference, line) {
			isRead[other] = true
		}
		match := makeAssignment().FindStringSubmatch(line)
		switch {
		case variable != "": // the line before goes on
		case makeCondition().MatchString(line):
			conditions++
		case line == "endif":
			conditions--
		case match != nil:
			variable = match[1]
			replaces := match[2] != "+" && match[2] != "?"
			if replaces && conditions <= 0 && !isRead[variable] {
				for _, earlier := range linesOf[variable] {
					unused[earlier] = true
				}
				delete(linesOf, variable)
			}
		}
		if variable != "" {
			linesOf[variable] = append(linesOf[variable], number)
		}
		if !strings.HasSuffix(line, `\`) {
			variable = ""
		}
	}
	// Another file may read the variables of one that includes it, or that it includes.
	isWhole := path.Ext(name) == "" && !strings.Contains(text, "include ")
	for variable, lines := range linesOf {
		for _, number := range lines {
			unused[number] = isWhole && !isRead[variable]
		}
	}
	return unused
}
