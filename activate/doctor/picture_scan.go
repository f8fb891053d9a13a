package doctor

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sync"

	"gpuenv/activate/elffile"
	"gpuenv/activate/pyenv"
)

// maxScannedSize keeps the search for library names out of the largest files. Those are compilers such as LLVM,
// and reading their strings would take longer than all the rest of the examination.
const maxScannedSize = 64 << 20

// scan is what the files of one package tell of its use of a GPU.
type scan struct {
	files   []string // those that link a GPU library or a base, hold device code, or open a GPU library by name
	links   []string // all that those files link
	damaged []damagedFile
}

func scanPackage(d pyenv.Distribution) (result scan) {
	for _, path := range binariesOf(d) {
		if isGPU(path) {
			continue
		}
		f, err := elffile.Read(path)
		switch {
		case errors.Is(err, elffile.ErrNotELF), errors.Is(err, fs.ErrNotExist):
		case err != nil:
			result.damaged = append(result.damaged, damagedFile{path: path, err: err})
		case f.Native() && usesGPU(f):
			result.files, result.links = append(result.files, path), appendOnce(result.links, f.Needed...)
		}
	}
	return result
}

func usesGPU(f *elffile.File) bool {
	if slices.ContainsFunc(f.Needed, isGPUOrBase) || f.HasGPUCode() {
		return true
	}
	if stat, err := os.Stat(f.Path); err != nil || stat.Size() > maxScannedSize {
		return false
	}
	names, _ := f.LibraryNames() // a file that was just read has at worst no names
	return slices.ContainsFunc(names, isVersionedComponent)
}

// isVersionedComponent leaves out the driver and names without a version.
// Many packages name those for a feature that they rarely use.
func isVersionedComponent(name string) bool {
	return componentName(name) != "" && !isDriver(name) && !suffixOf(name).IsZero()
}

// findOtherPackages finds the GPU users that have no profile, by what their files hold.
func (p *picture) findOtherPackages() []*subject {
	candidates := filter(p.python.installed, func(d pyenv.Distribution) bool {
		_, hasProfile := profileOf(d)
		return !hasProfile && !isNVIDIAWheel(d.Name) && p.python.isImported(d)
	})
	var all []*subject
	for i, found := range scanInParallel(candidates) {
		p.damaged = append(p.damaged, found.damaged...)
		if len(found.files) > 0 && !slices.ContainsFunc(found.files, p.isFrameworkFile) {
			all = append(all, p.otherPackage(candidates[i], found))
		}
	}
	return all
}

// isFrameworkFile reports whether a profile names the file. Its distribution is then a part of that framework.
func (p *picture) isFrameworkFile(path string) bool {
	return slices.ContainsFunc(p.frameworks, func(s *subject) bool { return slices.Contains(s.files, path) })
}

func scanInParallel(distributions []pyenv.Distribution) []scan {
	results := make([]scan, len(distributions))
	workers := min(runtime.GOMAXPROCS(0), 4)
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			for i := worker; i < len(distributions); i += workers {
				results[i] = scanPackage(distributions[i])
			}
		})
	}
	running.Wait()
	return results
}

func (p *picture) otherPackage(d pyenv.Distribution, found scan) *subject {
	s := &subject{role: other, title: d.String(), dist: d, files: found.files, isScanned: true}
	s.base = p.baseLinkedBy(found.links)
	dependencies := p.python.dependencies(d)
	for _, b := range bases() {
		if s.base == nil && slices.Contains(dependencies, b.name) {
			s.base = p.frameworkNamed(b.name)
		}
	}
	// Nothing tells how it loads the wheels that it asks for, so it is trusted to. Those of its base are not its own.
	isOwn := func(name string) bool { return s.base == nil || p.python.requirement(d, name).Name != "" }
	if slices.ContainsFunc(filter(dependencies, isOwn), bringsWheels) {
		s.profile.preloads = []string{everyLibrary, "libnvrtc-builtins"}
	}
	return s
}

// bringsWheels reports whether a package is one of NVIDIA's wheels, or is there to install or to find them.
func bringsWheels(name string) bool {
	return isNVIDIAWheel(name) || name == "cuda-toolkit" || name == "cuda-pathfinder"
}
