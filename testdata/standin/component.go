package standin

import (
	"fmt"
	"maps"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"

	"gpuenv/resolver/nvidia"
)

// Files returns what the components' archives hold, merged as in a toolkit: lib/, include/, bin/ and so on.
func Files(t T, specs ...string) Tree {
	merged := Tree{}
	for _, tree := range buildAll(t, parseSpecs(t, specs...)) {
		maps.Copy(merged, tree)
	}
	return merged
}

func buildAll(t T, components []component) []Tree {
	trees := make([]Tree, len(components))
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	for i, c := range components {
		group.Go(func() (err error) {
			trees[i], err = c.files()
			return err
		})
	}
	check(t, group.Wait())
	return trees
}

func (c component) files() (Tree, error) {
	tree := c.plainFiles()
	libraries, err := c.libraries()
	if err != nil {
		return nil, err
	}
	for _, library := range libraries {
		file, err := library.file()
		if err != nil {
			return nil, err
		}
		folder, stem := "lib/", stemOf(library.Soname)
		if stem == "libnvvm" {
			folder = "nvvm/lib64/"
		}
		full := stem + ".so." + c.fileVersion()
		tree[folder+stem+".so"] = File{Link: library.Soname}
		tree[folder+library.Soname] = File{Link: full}
		tree[folder+full] = file
	}
	if c.Name == "cudart" {
		tree["lib/stubs/libcuda.so"], err = driver("stub").file()
	}
	return tree, err
}

func stemOf(soname string) string {
	stem, _, _ := strings.Cut(soname, ".so")
	return stem
}

// fileVersion ends a library's real file name, which need not extend its soname.
func (c component) fileVersion() string {
	switch c.Name {
	case "cudnn":
		return c.threeNumbers()
	case "cupti":
		return fmt.Sprintf("%d.%s.%s", 2012+c.cuda(), c.number(1), c.number(2))
	case "nvvm", "nvcc":
		return "4.0.0"
	}
	return c.version.String()
}

// library is one of the component's libraries. Its source can use c/common.h.
func (c component) library(soname, code string) Object {
	return Object{
		Soname: soname, Version: c.version.String(), SymbolVersion: strings.ReplaceAll(soname, "-", "_"), RunPath: "$ORIGIN",
		Source: fmt.Sprintf("#define MAJOR %s\n#define MINOR %s\n#define PATCH (%s)\n%s\n%s",
			c.number(0), c.number(1), strings.TrimLeft(c.number(2), "0")+"+0", source("common.h"), code),
	}
}

func (c component) libraries() ([]Object, error) {
	switch {
	case c.Name == "cudnn":
		return c.cudnn()
	case c.Name == "nvcc" && c.cuda() < 13:
		return []Object{c.library("libnvvm.so.4", "")}, nil
	}
	sonames := c.Sonames(c.cuda(), c.version)
	var libraries []Object
	for i, soname := range sonames {
		if i > 1 {
			break // two stand for a long list
		}
		libraries = append(libraries, c.library(soname, ""))
	}
	if len(libraries) == 0 {
		return nil, nil
	}
	return libraries, c.giveHabits(&libraries[0], sonames)
}

// giveHabits adds to a main library what the real one links, opens and exports.
// NAMECreate opens what the real library would, and returns 0 if all of it is there.
func (c component) giveHabits(main *Object, sonames []string) error {
	var opens []string
	switch c.Name {
	case "cudart":
		main.Source += source("cudart.c")
	case "cublas":
		main.Needs, opens = sonames[1:2], []string{c.sibling("nvrtc")}
	case "nvrtc":
		opens = sonames[1:2]
	case "nvjitlink":
		for minor := range c.version.Minor() + 1 {
			main.Source += fmt.Sprintf("int __nvJitLinkCreate_%d_%d(void) { return 0; }\n", c.version.Major(), minor)
		}
	case "cufft":
		if c.cuda() >= 12 {
			opens = []string{c.sibling("nvrtc"), c.sibling("nvjitlink")}
		}
	case "cusolver":
		main.Needs = []string{c.sibling("cublas")}
		if c.cuda() >= 12 {
			main.Needs = append(main.Needs, c.sibling("cusparse"), c.sibling("nvjitlink"))
		}
	case "cusparse":
		if c.cuda() >= 13 {
			opens = []string{"libnvJitLink.so"}
		} else if c.cuda() == 12 {
			if err := c.linkNvJitLink(main); err != nil {
				return err
			}
		}
	}
	prefix := strings.TrimPrefix(stemOf(main.Soname), "lib")
	main.Source += fmt.Sprintf("GET_PROPERTY(%s)\nint %[1]sCreate(void) { return 0%s; }\n", prefix, orOpens(opens))
	return nil
}

func orOpens(names []string) (code string) {
	for _, name := range names {
		code += fmt.Sprintf(" || !open_or_say(%q)", name)
	}
	return code
}

// linkNvJitLink makes a library need a symbol that an nvJitLink of an older minor lacks.
func (c component) linkNvJitLink(user *Object) error {
	libraries, err := component{nvidia.Named("nvjitlink"), c.toolkit, c.toolkit}.libraries()
	if err != nil {
		return err
	}
	linked, err := libraries[0].build()
	user.Links = []string{linked}
	user.Source += fmt.Sprintf("int __nvJitLinkCreate_%d_%d(void);\nint link_kernels(void) { return __nvJitLinkCreate_%[1]d_%[2]d(); }\n",
		c.toolkit.Major(), c.toolkit.Minor())
	return err
}

// driver is libcuda.so.1 of a driver version, or the link-time stub.
func driver(release string) Object {
	status := 0
	if release == "stub" {
		status = 34 // CUDA_ERROR_STUB_LIBRARY
	}
	return Object{Soname: "libcuda.so.1", Version: release, Source: fmt.Sprintf("int cuInit(unsigned flags) { return %d; }\n", status)}
}
