package compiles

import (
	"path"
	"slices"
	"strings"

	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/pypi"
	"gpuenv/resolver/version"
)

var (
	extensionClass = pattern(`(?:^|[^\w"'\x60])CUDAExtension\b`)
	loadCall       = pattern(`(?:cpp_extension\.|^|[^\w."'\x60])(load(?:_inline)?)\(`)
	importsLoad    = pattern(`cpp_extension\s+import\s+(?:\([^)]*|.*)\bload`)
	nvccBackend    = pattern(`backend\s*=\s*["']nvcc["']`)
	nvccName       = pattern(`["'/]nvcc["']\s*(?:$|[^\s:\]]|\]\s*[,)])`) // not the key of extra_compile_args
	libraryList    = pattern(`libraries["']?\s*\+?[=:]\s*\[([^\]]*)`)
)

func (s *scan) readPython(file entry, text string) {
	s.usesNVRTC = s.usesNVRTC || containsAny(text, "RawKernel", "RawModule", "nvrtc")
	buildsExtension := strings.Contains(text, "cpp_extension")
	if !buildsExtension && !strings.Contains(text, "nvcc") {
		return
	}
	isSetup := slices.Contains([]string{"setup.py", "build.py"}, path.Base(file.path))
	hasPlainLoad := buildsExtension && importsLoad().MatchString(text)
	loads := anyExtension
	if containsAny(text, `.cu"`, `.cu'`, "cuda_sources", "with_cuda=True") {
		loads = buildRule
	}
	inDocstring, inImport := false, false
	for number, line := range codeLines(text, "#") {
		isText := inDocstring
		inDocstring = inDocstring != ((strings.Count(line, `"""`)+strings.Count(line, `'''`))%2 == 1)
		isImport := inImport || strings.HasPrefix(line, "import ") || strings.HasPrefix(line, "from ")
		isInBrackets := inImport || strings.Contains(line, "(")
		inImport = isImport && isInBrackets && !strings.Contains(line, ")")
		at := file.line(number, on)
		if isText || isImport || !containsAny(line, "CUDAExtension", "load", "nvcc", "-l", "libraries") {
			continue
		}
		call := loadCall().FindStringSubmatch(line)
		isCall := call != nil && !strings.HasPrefix(line, "def ")
		switch {
		case buildsExtension && extensionClass().MatchString(line):
			s.addEvidence(buildRule, at, "builds a CUDAExtension")
		case isCall && (hasPlainLoad || strings.HasPrefix(call[0], "cpp_extension")):
			s.addEvidence(loads, at, "calls cpp_extension."+call[1])
		case nvccBackend().MatchString(line):
			s.addEvidence(buildRule, at, "has CuPy compile with nvcc")
		case isSetup && nvccName().MatchString(line) && s.hasFramework(): // it may only ask which build to install
			s.addEvidence(anyExtension, at, "looks for nvcc")
		case isSetup && nvccName().MatchString(line):
			s.addEvidence(toolkitUse, at, "looks for nvcc")
		}
		// The flags of such a script mostly stand under conditions, which the scan does not follow.
		libraries := captures(linkFlag, line)
		for _, list := range captures(libraryList, line) {
			libraries = append(libraries, captures(quotedWord, list)...)
		}
		for _, library := range libraries {
			s.addUse("-l"+library, file.line(number, unknown))
		}
	}
}

// condaCompilers are the conda packages that bring nvcc.
func condaCompilers() []string {
	return []string{
		"cuda", "cuda-compiler", "cuda-nvcc", "cuda-nvcc-linux-64", "cuda-toolkit", "cudatoolkit-dev", "nvcc-linux-64",
	}
}

func (s *scan) readDependencies() {
	// An export or a lock of the whole toolkit lists every library, whether or not the project uses it.
	listsAll := slices.ContainsFunc(s.Packages, func(p frameworks.Package) bool {
		return p.Name == "cuda-libraries-dev"
	})
	for _, p := range s.Packages {
		at := place{Position: p.At}
		switch {
		case p.Constraint:
		case p.Foreign == frameworks.Conda && slices.Contains(condaCompilers(), p.Name) && !s.needsPTXAssembler():
			s.addEvidence(requiredPackage, at, "requires conda's "+p.Name)
			if pin, isPinned := strings.CutPrefix(p.Specifier.String(), "=="); isPinned {
				minor := version.Within(version.Leading(pin).Prefix(2))
				s.release = Need{Component: "nvcc", Versions: minor, At: p.At, Why: "requires conda's " + p.Name}
			}
		case p.Foreign == frameworks.Conda && strings.HasSuffix(p.Name, "-dev") && !listsAll:
			if component, ok := nvidia.Lookup(strings.TrimSuffix(p.Name, "-dev")); ok {
				need := Need{Component: component.Name, At: p.At, Why: "requires conda's " + p.Name}
				s.add(use{Need: need, name: p.Name}, at)
			}
		default:
			if c, ok := frameworks.Compiles(p.Name); ok && !c.IsPrebuilt(p, s.Packages) {
				s.requirePackage(c, at)
			}
		}
	}
	for _, name := range s.Dependencies {
		if slices.Contains([]string{".txt", ".in", ".yml", ".yaml"}, path.Ext(name)) {
			s.readRequirements(entry{path: name}, s.walk.read(name))
		}
	}
}

func (s *scan) requirePackage(c frameworks.Compiling, at place) {
	why := "requires " + c.Package + ", which is built from source"
	if c.OnFirstUse {
		why = "requires " + c.Package + ", which compiles on first use"
	}
	s.addEvidence(requiredPackage, at, why)
	for _, library := range c.Libraries {
		s.add(use{Need: Need{Component: library, At: at.Position, Why: "requires " + c.Package}, name: c.Package}, at)
	}
}

var (
	localFolder  = pattern(`^(?:- +)?(?:(?:-e|--editable)[ =]+)?([\w.-]+(?:/[\w.-]+)+)/?(?:\[.*\])?$`)
	condaToolkit = pattern(`^- +["']?(?:\S+::)?cuda-toolkit\b`)
)

// readRequirements finds what a list of Python packages leaves out: folders of the project, and conda's whole toolkit.
func (s *scan) readRequirements(file entry, text string) {
	inPip := path.Ext(file.path) == ".txt"
	for number, line := range codeLines(text, "#") {
		inPip = inPip || line == "- pip:"
		if !inPip && condaToolkit().MatchString(line) && !s.needsPTXAssembler() {
			s.addEvidence(requiredPackage, file.line(number, on), "requires conda's cuda-toolkit")
		}
		for _, folder := range captures(localFolder, line) {
			s.walk.require(entry{path: path.Clean(folder)})
			// A submodule is empty until it is fetched, but is usually named for its package.
			if c, ok := frameworks.Compiles(pypi.Normalize(path.Base(folder))); ok {
				s.requirePackage(c, file.line(number, on))
			}
		}
	}
}
