package doctor

import (
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/paths"
	"gpuenv/activate/internal/sh"
	"gpuenv/activate/pyenv"
	"gpuenv/resolver/version"
)

const (
	dataDirFlag = "--xla_gpu_cuda_data_dir="
	libdevice   = "libdevice.10.bc"
)

// checkXLA looks for ptxas and libdevice where XLA does, which is not where the loader looks.
func checkXLA(p *picture, d pyenv.Distribution, row lateCompiler) (all []observation) {
	s := first(p.frameworks, func(s *subject) bool { return s.dist.Info == d.Info })
	if s == nil || s.build.Package == "" || p.isCPUMachine() {
		return nil // XLA compiles for the CPU alone
	}
	chosen := p.values(row.variables...)
	for _, flag := range slices.Backward(strings.Fields(p.env["XLA_FLAGS"])) {
		if dir, ok := strings.CutPrefix(flag, dataDirFlag); ok {
			chosen = append(chosen, strings.Trim(dir, `"'`))
			break
		}
	}
	usual := slices.Concat([]string{host.Path("/usr/local/cuda"), host.Path("/opt/cuda")}, p.compilerWheels(),
		[]string{p.python.Prefix})
	roots := filter(slices.Concat(chosen, usual), func(root string) bool { return root != "" })
	j := judgement{kind: jitToolchain, severity: failure, file: s.place(), about: "nvcc"}
	if len(inRoots("nvvm/libdevice/"+libdevice, roots...)) == 0 && !paths.Exists(filepath.Join(p.dir, libdevice)) {
		o := noLibdevice{j, s, roots, ""}
		libraryFolders := append(searchFolders(p.env), filepath.Join(p.python.Prefix, "lib"))
		if stray := inRoots(libdevice, libraryFolders...); len(stray) > 0 {
			o.file, o.stray = stray[0], stray[0]
		}
		o.topic = s.title + " libdevice"
		all = append(all, o)
	}
	candidates := appendOnce(inRoots("bin/ptxas", chosen...),
		slices.Concat(p.onPath("ptxas"), inRoots("bin/ptxas", usual...))...)
	j.severity, j.topic = warning, s.title+" ptxas"
	if len(candidates) == 0 {
		return append(all, noPtxas{j, s})
	}
	// XLA passes over a ptxas before CUDA 11.8 if it can.
	isUsable := func(path string) bool { return !olderMinor(p.toolRelease(path), version.New(11, 8)) }
	j.file, j.severity = candidates[max(0, slices.IndexFunc(candidates, isUsable))], failureIf(row.isStrict)
	own := inRoots("bin/ptxas", p.compilerWheels()...)
	if len(own) > 0 && !p.inView(j.file) && olderMinor(p.toolRelease(j.file), p.toolRelease(own[0])) {
		all = append(all, foreignPtxas{j, s, own[0], candidates})
	}
	return all
}

type noLibdevice struct {
	judgement
	subject *subject
	roots   []string
	stray   string // a copy in a place where XLA does not look, or ""
}

func (o noLibdevice) describe(p *picture) description {
	d := summarise("%s compiles with XLA, which will not find libdevice", o.subject.title)
	d.say("no nvvm/libdevice/libdevice.10.bc in %s", strings.Join(o.roots, ", "))
	if o.stray != "" {
		d.say("%s is not in a toolkit's layout, and XLA does not use the loader's path", o.stray)
	}
	toolkits := append(p.values("CUDA_HOME", "CUDA_PATH"), host.Path("/usr/lib/cuda"))
	if found := inRoots("nvvm/libdevice", toolkits...); len(found) > 0 {
		flag := dataDirFlag + filepath.Dir(filepath.Dir(found[0]))
		return d.fix(advise("point XLA at the toolkit", `export XLA_FLAGS="$XLA_FLAGS "`+sh.Word(flag)))
	}
	return d.fix(p.lockNeedsOf("lock ptxas and libdevice; activation points XLA at them and keeps your other XLA_FLAGS",
		o.subject),
		advise("install a CUDA toolkit, and add "+dataDirFlag+"FOLDER to XLA_FLAGS"))
}

type noPtxas struct {
	judgement
	subject *subject
}

func (o noPtxas) describe(p *picture) description {
	d := summarise("%s compiles with XLA, which finds no ptxas and must leave that to the driver", o.subject.title)
	d.say("no ptxas on PATH, in a toolkit or in a wheel")
	return d.fix(p.lockNeedsOf("lock ptxas; activation makes XLA take it", o.subject),
		advise("put a toolkit's ptxas on PATH"))
}

// foreignPtxas is an older ptxas that XLA takes in place of the one that was installed for it.
type foreignPtxas struct {
	judgement
	subject    *subject
	own        string
	candidates []string
}

func (o foreignPtxas) describe(p *picture) description {
	d := summarise("%s may run ptxas %s in place of its own %s", o.subject.title, p.toolRelease(o.file),
		p.toolRelease(o.own))
	for _, path := range o.candidates {
		verb := "loses"
		if path == o.file {
			verb = "runs"
		}
		d.say("%s: %s (%s)", verb, path, p.toolRelease(path))
	}
	return d.fix(advise("put its own first", "export PATH="+sh.Word(filepath.Dir(o.own))+`:"$PATH"`))
}
