package compiles

import (
	"path"
	"slices"
	"strings"
)

var (
	nvccProgram    = pattern(`(?:^|[\s/="'(@])nvcc(?:$|[\s"')])|\$[({]NVCC[)}]`)
	makeCondition  = pattern(`^(?:ifeq|ifneq|ifdef|ifndef)\b`)
	makeAssignment = pattern(`^(\w+)\s*(:*|\+|\?)=`)
	makeReference  = pattern(`\$[({](\w+)`)
	mesonLanguage  = pattern(`\b(?:project|add_languages)\s*\([^)]*'cuda'|\bdependency\s*\(\s*'cuda'[^)]*`)
	bazelRule      = pattern(`^cuda_(?:library|binary|objects)\s*\(|"@local_config_cuda//`)
	// These crates run nvcc when they are built, or link the toolkit.
	cudaCrate = pattern(`^(?:\[[\w.-]*dependencies\.)?(bindgen_cuda|cudaforge|cuda_builder|cudarc|cust|cust_raw|rustacuda|find_cuda_helper|cuda-(?:runtime-|driver-)?sys)\s*[=.\]]`)
	rustLink  = pattern(`rustc-link-lib=(?:\w+=)?([\w-]+)`)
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
		case containsAny(line, "nvcc", "NVCC") && !containsAny(line, "--version", "nvcc -V", "echo ", "which nvcc", "command -v nvcc") && nvccProgram().MatchString(line):
			s.sign(buildRule, file.line(number, open.state()), "runs nvcc")
		}
		if !isUnused[number] {
			s.architectureFlags(line, file.line(number, open.state()))
		}
		s.linkFlags(line, file.line(number, open.state()))
	}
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
			if replaces := match[2] != "+" && match[2] != "?"; replaces && conditions <= 0 && !isRead[variable] {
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

func (s *scan) readMeson(file entry, text string) {
	var code strings.Builder
	for number, line := range codeLines(text, "#") {
		code.WriteString(line + "\n")
		s.flags(line, file.line(number, unknown))
	}
	text = code.String()
	number, counted := 1, 0
	for _, span := range mesonLanguage().FindAllStringIndex(text, -1) {
		number, counted = number+strings.Count(text[counted:span[0]], "\n"), span[0]
		s.sign(buildRule, file.line(number, on), "asks for CUDA")
		if _, modules, ok := strings.Cut(text[span[0]:span[1]], "modules"); ok {
			for _, library := range captures(quotedWord, modules) {
				s.use("-l"+library, file.line(number, on))
			}
		}
	}
}

func (s *scan) readBazel(file entry, text string) {
	for number, line := range codeLines(text, "#") {
		if strings.Contains(line, "cuda") && bazelRule().MatchString(line) {
			s.sign(buildRule, file.line(number, on), "builds with CUDA")
		}
	}
}

func (s *scan) readCargo(file entry, text string) {
	inFeatures, table := false, ""
	for number, line := range codeLines(text, "#") {
		if strings.HasPrefix(line, "[") {
			table = line
		}
		crate := cudaCrate().FindStringSubmatch(line)
		isDependency := strings.Contains(table, "dependencies") && !strings.Contains(table, "dev-dependencies")
		if crate != nil && isDependency {
			taken := on
			if strings.Contains(strings.ReplaceAll(line, " ", ""), "optional=true") {
				taken = off
			}
			s.sign(buildRule, file.line(number, taken), "needs the crate "+crate[1])
		}
		// The features of cudarc are named after the libraries that it loads.
		isCudarc := crate != nil && crate[1] == "cudarc" || strings.HasSuffix(table, ".cudarc]")
		if inFeatures || isCudarc && isDependency && strings.Contains(line, "features") {
			for _, feature := range captures(quotedWord, line) {
				s.use("-l"+feature, file.line(number, on))
			}
			inFeatures = (inFeatures || strings.Contains(line, "[")) && !strings.Contains(line, "]")
		}
	}
}

// readBuildScript reads Cargo's build.rs.
func (s *scan) readBuildScript(file entry, text string) {
	for number, line := range codeLines(text, "//") {
		if strings.Contains(line, ".cuda(true)") || slices.Contains(captures(quotedWord, line), "nvcc") {
			s.sign(buildRule, file.line(number, on), "runs nvcc")
		}
		for _, library := range captures(rustLink, line) {
			s.link(library, file.line(number, unknown))
		}
	}
}
