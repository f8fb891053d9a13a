package compiles

import (
	"slices"
	"strings"
)

var (
	mesonLanguage = pattern(`\b(?:project|add_languages)\s*\([^)]*'cuda'|\bdependency\s*\(\s*'cuda'[^)]*`)
	bazelRule     = pattern(`^cuda_(?:library|binary|objects)\s*\(|"@local_config_cuda//`)
	// These crates run nvcc when they are built, or link the toolkit.
	cudaCrate = pattern(`^(?:\[[\w.-]*dependencies\.)?(bindgen_cuda|cudaforge|cuda_builder|cudarc|cust|cust_raw|` +
		`rustacuda|find_cuda_helper|cuda-(?:runtime-|driver-)?sys)\s*[=.\]]`)
	rustLink = pattern(`rustc-link-lib=(?:\w+=)?([\w-]+)`)
)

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
		s.addEvidence(buildRule, file.line(number, on), "asks for CUDA")
		if _, modules, ok := strings.Cut(text[span[0]:span[1]], "modules"); ok {
			for _, library := range captures(quotedWord, modules) {
				s.addUse("-l"+library, file.line(number, on))
			}
		}
	}
}

func (s *scan) readBazel(file entry, text string) {
	for number, line := range codeLines(text, "#") {
		if strings.Contains(line, "cuda") && bazelRule().MatchString(line) {
			s.addEvidence(buildRule, file.line(number, on), "builds with CUDA")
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
			s.addEvidence(buildRule, file.line(number, taken), "needs the crate "+crate[1])
		}
		// The features of cudarc are named after the libraries that it loads.
		isCudarc := crate != nil && crate[1] == "cudarc" || strings.HasSuffix(table, ".cudarc]")
		startsFeatures := isCudarc && isDependency && strings.Contains(line, "features")
		if inFeatures || startsFeatures {
			for _, feature := range captures(quotedWord, line) {
				s.addUse("-l"+feature, file.line(number, on))
			}
			inFeatures = (inFeatures || strings.Contains(line, "[")) && !strings.Contains(line, "]")
		}
	}
}

// readBuildScript reads Cargo's build.rs.
func (s *scan) readBuildScript(file entry, text string) {
	for number, line := range codeLines(text, "//") {
		if strings.Contains(line, ".cuda(true)") || slices.Contains(captures(quotedWord, line), "nvcc") {
			s.addEvidence(buildRule, file.line(number, on), "runs nvcc")
		}
		for _, library := range captures(rustLink, line) {
			s.link(library, file.line(number, unknown))
		}
	}
}
