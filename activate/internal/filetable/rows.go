package main

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"gpuenv/resolver/nvidia"
)

// row is the names that one package gives a build.
type row struct {
	component string
	cuda      nvidia.Major
	source    string
	names     []string
}

// rowsOf gives a row of headers and one of libraries, where a package has any.
func rowsOf(component string, cuda nvidia.Major, source string, paths []string) []row {
	var headers, libraries []string
	for _, name := range paths {
		if header := headerName(name); header != "" {
			headers = append(headers, header)
		} else if library := libraryName(name); library != "" {
			libraries = append(libraries, library)
		}
	}
	var rows []row
	for _, names := range [][]string{headers, libraries} {
		if slices.Sort(names); len(names) > 0 {
			rows = append(rows, row{component, cuda, source, slices.Compact(names)})
		}
	}
	return rows
}

// headerName gives a header as #include names it. A folder at the second level stands for all that is in it.
func headerName(file string) string {
	_, name, _ := strings.Cut("/"+file, "/include/")
	name = strings.TrimPrefix(name, "cccl/") // from CUDA 13, nvcc puts that folder on the search path
	if !slices.Contains([]string{"", ".h", ".hpp", ".cuh"}, path.Ext(name)) || strings.HasSuffix(name, "/") {
		return ""
	}
	if parts := strings.SplitAfterN(name, "/", 3); len(parts) == 3 {
		return parts[0] + parts[1]
	}
	return name
}

// libraryName gives a library as the linker's flag names it.
func libraryName(file string) string {
	match := regexp.MustCompile(`/(?:lib|lib64|stubs)/lib([\w-]+)\.(?:a|so[.\d]*)$`).FindStringSubmatch("/" + file)
	if match == nil {
		return ""
	}
	return "-l" + match[1]
}

// targetRows gives each target of FindCUDAToolkit to the components that have the file that it looks for.
func targetRows(module, source string, files []row) (rows []row, unknown []string) {
	targets := regexp.MustCompile(`CUDA::\w+`).FindAllString(module, -1)
	for _, target := range slices.Compact(slices.Sorted(slices.Values(targets))) {
		if strings.Contains(target, "_static") {
			continue // nvidia.SupplierOf goes by the shared library's name
		}
		wanted, isKnown := filesOfTarget(module, strings.TrimPrefix(target, "CUDA::")), false
		for _, r := range files {
			if !slices.ContainsFunc(r.names, func(name string) bool { return slices.Contains(wanted, name) }) {
				continue
			}
			i := slices.IndexFunc(rows, func(other row) bool {
				return other.component == r.component && other.cuda == r.cuda
			})
			if i < 0 {
				i, rows = len(rows), append(rows, row{component: r.component, cuda: r.cuda, source: source})
			}
			rows[i].names, isKnown = slices.Compact(append(rows[i].names, target)), true
		}
		if !isKnown {
			unknown = append(unknown, target)
		}
	}
	return rows, unknown
}

// filesOfTarget lists the libraries that the module takes for a target or, for one that is only headers, its header.
func filesOfTarget(module, target string) []string {
	wanted := []string{"-l" + target, "-l" + target + "_static"}
	alternative := regexp.MustCompile(`import_lib\(` + target + ` ALT ([a-z][\w-]*)`)
	if others := alternative.FindStringSubmatch(module); others != nil {
		wanted = append(wanted, "-l"+others[1])
	}
	return append(wanted, regexp.MustCompile(`\b`+target+`/\w+\.h\b`).FindAllString(module, -1)...)
}

func encode(rows []row) string {
	// Where several components have a name, the first counts, and the toolkit's core comes first.
	order := func(r row) int {
		return slices.IndexFunc(nvidia.Components(), func(c nvidia.Component) bool { return c.Name == r.component })
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Or(order(a)-order(b), cmp.Compare(a.cuda, b.cuda)) })
	var text strings.Builder
	text.WriteString("# Generated from NVIDIA's packages and CMake's by `make files`. Do not edit.\n" +
		"# The headers, linker flags and CMake targets of each component, in the CUDA major that was read.\n" +
		"# A name that ends in / stands for all the headers in that folder.\n" +
		"component\tcuda\tsource\tnames\n")
	for _, r := range rows {
		fmt.Fprintf(&text, "%s\t%s\t%s\t%s\n", r.component, r.cuda, r.source, strings.Join(r.names, " "))
	}
	return text.String()
}
