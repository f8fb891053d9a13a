package compiles

import (
	"path"
	"strings"
)

var (
	directive = pattern(`^#\s*(\w+)\s*(.*)`)
	included  = pattern(`^[<"]([^>"]+)[>"]`)
	// What stands under such a condition is a part of every CUDA build.
	cudaCondition = pattern(`^(?:defined\s*)?\(?\s*(?:\w*CUDA|__CUDACC__|__NVCC__|__linux__)\s*\)?$`)
)

// readSource reads C, C++ or CUDA.
func (s *scan) readSource(file entry, text string) {
	if path.Ext(file.path) == ".cu" || strings.HasSuffix(file.path, ".cu.cc") {
		// NVRTC compiles no host code: no launch, no program, and no binding to a framework.
		if containsAny(text, "<<<", "int main", "<torch/", "<ATen/", "pybind11/", `"tensorflow/`) {
			s.addEvidence(hostSource, file.line(0, on), "is CUDA code")
		}
		s.addEvidence(deviceSource, file.line(0, on), "is CUDA code")
	}
	s.readIncludes(file, text)
}

func (s *scan) readIncludes(file entry, text string) {
	var open branches
	var guard string // the macro of an #ifndef just before, which is an include guard if a #define follows
	inComment := false
	for number, line := range codeLines(text, "//") {
		isDirective := !inComment && strings.HasPrefix(line, "#")
		if start, end := strings.LastIndex(line, "/*"), strings.LastIndex(line, "*/"); start != end {
			inComment = start > end
		}
		if !isDirective {
			continue
		}
		match := directive().FindStringSubmatch(line)
		if match == nil {
			continue
		}
		verb, rest := match[1], match[2]
		switch verb {
		case "if", "ifdef":
			open.open(preprocessorCondition(rest))
		case "ifndef":
			open.open(unknown)
		case "define":
			if guard != "" && strings.HasPrefix(rest, guard) {
				open.close()
				open.open(on)
			}
		case "elif":
			open.otherwise(preprocessorCondition(rest))
		case "else":
			open.otherwise(on)
		case "endif":
			open.close()
		case "include":
			if name := included().FindStringSubmatch(rest); name != nil && open.state() != off {
				s.addUse(name[1], file.line(number, open.state()))
			}
		}
		if guard = ""; verb == "ifndef" {
			guard = rest
		}
	}
}

func preprocessorCondition(text string) state {
	switch {
	case text == "0":
		return off
	case cudaCondition().MatchString(text) && !containsAny(text, "NO_", "DISABLE", "WITHOUT"):
		return on
	}
	return unknown
}

// readGo reads the C that cgo compiles, which stands in the comment before import "C".
func (s *scan) readGo(file entry, text string) {
	preamble, _, usesCgo := strings.Cut(text, `import "C"`)
	if !usesCgo {
		return
	}
	preamble = strings.NewReplacer("//", "", "/*", "", "*/", "").Replace(preamble)
	for number, line := range codeLines(preamble, "//") {
		if !strings.HasPrefix(line, "#cgo ") {
			continue
		}
		s.flags(line, file.line(number, on))
		if _, packages, ok := strings.Cut(line, "pkg-config:"); ok {
			for name := range strings.FieldsSeq(packages) {
				library, _, _ := strings.Cut(name, "-") // as in cudart-12.4
				s.link(library, file.line(number, on))
			}
		}
	}
	s.readIncludes(file, preamble)
}
