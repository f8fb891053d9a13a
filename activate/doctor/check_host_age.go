package doctor

import (
	"fmt"
	"strings"

	"gpuenv/activate/internal/sh"
	"gpuenv/activate/loader"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/version"
)

// hostRuntime is a library of the system that every compiled file needs in at least the release that it was built on.
type hostRuntime string

const (
	glibc     hostRuntime = "glibc"
	gccOwnLib hostRuntime = "GCC's run-time library"
)

// runtimeOfVersion says whose symbol version a name such as GLIBC_2.32 is. It is "" for any other library's.
func runtimeOfVersion(name string) hostRuntime {
	switch prefix, _, _ := strings.Cut(name, "_"); prefix {
	case "GLIBC":
		return glibc
	case "GLIBCXX", "CXXABI", "GCC", "GOMP", "GFORTRAN":
		return gccOwnLib
	}
	return ""
}

// oldHost is a file that was built on a newer system than this one, where no other copy of the library would do.
type oldHost struct {
	judgement
	subject *subject
	wanted  string
	library *loader.Object
}

func (o oldHost) describe(p *picture) description {
	d := summarise("%s was built on a newer system: it needs %s, which %s lacks here", o.subject.title, o.wanted,
		sonameOf(o.library))
	d.say("loads: %s", p.account(o.library))
	if symbols, err := p.system.Symbols(o.library.Name); err == nil {
		d.say("its newest version is %s", newestLike(o.wanted, symbols.Versions))
	}
	return d.fix(p.oldHostRemedy(o.wanted, o.subject))
}

// newestLike picks the newest of the symbol versions that have the same prefix as wanted.
func newestLike(wanted string, offered []string) string {
	prefix, _, _ := strings.Cut(wanted, "_")
	var newest version.Version
	for _, name := range offered {
		if number, ok := strings.CutPrefix(name, prefix+"_"); ok && newest.Less(version.Leading(number)) {
			newest = version.Leading(number)
		}
	}
	return prefix + "_" + newest.String()
}

// oldHostRemedy is for a symbol version of glibc or of GCC's libraries. The subject may be no package.
func (p *picture) oldHostRemedy(wanted string, s *subject) remedy {
	_, release, _ := strings.Cut(wanted, "_")
	newer := "move to a system or an image with glibc " + release + " or later; never replace glibc itself"
	if runtimeOfVersion(wanted) == gccOwnLib {
		if p.python.exists() && p.python.Kind == pyenv.Conda {
			return advise("give the environment newer run-time libraries of GCC",
				"conda install -p "+sh.Word(p.python.Prefix)+" -c conda-forge libstdcxx libgomp")
		}
		newer = "install the run-time libraries of a newer GCC, as conda-forge's libstdcxx has them"
	}
	sentence := fmt.Sprintf("use a release of it that was built for older systems, or compile it here, or %s", newer)
	return advise(sentence, p.compileCommands(s.dist)...)
}
