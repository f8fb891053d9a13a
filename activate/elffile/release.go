package elffile

import (
	"cmp"
	_ "embed"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/table"
	"gpuenv/resolver/version"
)

const maxLinks = 8

// probe is one place where a library states its version.
type probe struct {
	stem, symbol, how string
	major, minor      uint32 // the factors of the encoded number
}

//go:embed data/versions.tsv
var probeTable string

var probes = sync.OnceValue(func() []probe {
	return table.Read(probeTable, func(row table.Row) probe {
		major, _ := strconv.Atoi(row.Text("major"))
		minor, _ := strconv.Atoi(row.Text("minor"))
		return probe{row.Text("stem"), row.Text("symbol"), row.Text("how"), uint32(major), uint32(minor)}
	})
})

// Version is the release of a GPU library, as precisely as the file itself tells: 8.9.7 for cuDNN 8.9.7.29.
// The content counts first; the name that the file has behind any links may add further parts.
// It is zero where neither says more than the soname does, as for libcublas.so.12 in a wheel.
func (f *File) Version() version.Version {
	content, named := f.contentVersion(), f.nameVersion()
	if content.IsZero() || named.Len() > content.Len() && named.HasPrefix(content) {
		return named
	}
	return content
}

func (f *File) realPath() string {
	if real, err := filepath.EvalSymlinks(f.Path); err == nil {
		return real
	}
	return f.Path
}

// nameVersion is the release in the file's name. It looks at the name of each link on the way,
// since in a store the file itself may be named by its digest.
func (f *File) nameVersion() version.Version {
	promised := nvidia.Soname(cmp.Or(f.Soname, filepath.Base(f.Path))).Version()
	var found version.Version
	for path, hops := f.Path, 0; hops < maxLinks; hops++ {
		named := nvidia.Soname(filepath.Base(path)).Version()
		// Some files carry another numbering: libcupti.so.2024.1.1, libnvvm.so.4.0.0, WSL2's libcuda.so.1.1.
		isDriver := promised.Major() == 1 && named.Major() >= 100 && named.Major() < 2000
		isPaddedSoname := promised.Major() <= 4 && named.Compare(promised) == 0
		isRelease := named.Major() == promised.Major() && named.Len() > 2 && !isPaddedSoname
		if isDriver || isRelease {
			found = named
		}
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			dir, _ := filepath.Split(path)
			target = dir + target
		}
		path = target
	}
	return found
}

func (f *File) contentVersion() (found version.Version) {
	stem, promised := nvidia.Soname(f.Soname).Stem(), nvidia.Soname(f.Soname).Version()
	var symbols *Symbols
	for _, p := range probes() {
		if matched, _ := filepath.Match(p.stem, stem); !matched {
			continue
		}
		if symbols == nil {
			var err error
			if symbols, err = f.Symbols(); err != nil {
				return found
			}
		}
		s, ok := symbols.definition(strings.ReplaceAll(p.symbol, "{name}", strings.TrimPrefix(stem, "lib")))
		if !ok {
			continue
		}
		_ = f.with(func(r *reader) error { // an unreadable file has no version
			found = f.probe(r, p, s, uint32(promised.Major()))
			return nil
		})
		if !found.IsZero() {
			break
		}
	}
	return found
}

// probe reads one version, and believes it only if it starts with the soname's major.
func (f *File) probe(r *reader, p probe, s symbol, major uint32) version.Version {
	data, err := f.at(r, s.address, min(s.size, maxFunction))
	if err != nil {
		return version.Version{}
	}
	stored := stores(data)
	hasMajorSecond := len(stored) >= 3 && stored[1] == major && stored[0] != major
	switch {
	case p.how == "variable" && len(data) == 4 && uint32(data[2]) == major:
		return version.New(int(major), int(data[1]), int(data[0]))
	case p.how == "pair" && len(stored) == 2 && stored[0] == major:
		return version.New(int(major), int(stored[1]))
	case p.how == "property" && hasMajorSecond:
		return version.New(int(major), int(stored[2]), int(stored[0]))
	case p.how == "constant":
		candidates := f.constants(data)
		for _, address := range f.callees(s.address, data) {
			code, _ := f.upTo(r, address, maxCallee) // bytes that only look like a call give no code
			candidates = append(candidates, f.constants(code)...)
		}
		return p.decode(candidates, major)
	}
	return version.Version{}
}

func (p probe) decode(candidates []uint32, major uint32) version.Version {
	// A multiple of 1024 is a buffer's size.
	i := slices.IndexFunc(candidates, func(n uint32) bool { return n/p.major == major && n%1024 != 0 })
	if i < 0 {
		return version.Version{}
	}
	rest := candidates[i] % p.major
	if p.minor == 10 {
		return version.New(int(major), int(rest/p.minor))
	}
	return version.New(int(major), int(rest/p.minor), int(rest%p.minor))
}

// IsStub reports whether the file is one of the toolkit's link-time stubs, which do nothing when run.
// Any library counts if it really lies in a folder named stubs; libcuda is also known by its code.
func (f *File) IsStub() bool {
	if filepath.Base(filepath.Dir(f.realPath())) == "stubs" {
		return true
	}
	if nvidia.Soname(f.Soname).Stem() != "libcuda" {
		return false
	}
	symbols, err := f.Symbols()
	if err != nil {
		return false
	}
	s, ok := symbols.definition("cuInit")
	if !ok || s.size > maxCallee {
		return false
	}
	var code []byte
	err = f.with(func(r *reader) (err error) {
		code, err = f.at(r, s.address, s.size)
		return err
	})
	const stubLibrary, oldStubStatus = 34, 0xffffffff // CUDA_ERROR_STUB_LIBRARY; -1 before it existed
	isStubStatus := func(n uint32) bool { return n == stubLibrary || n == oldStubStatus }
	return err == nil && slices.ContainsFunc(f.constants(code), isStubStatus)
}
