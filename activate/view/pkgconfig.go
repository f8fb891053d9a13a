package view

import (
	"fmt"
	"path"
	"strings"

	"gpuenv/resolver/version"
	"gpuenv/store"
)

// pkgConfig describes one library to pkg-config. NVIDIA's own files name /usr/local/cuda, so gpuenv writes its own.
type pkgConfig struct {
	library string // as after -l
	release version.Version
	stub    bool // the driver supplies it at run time
}

func isPkgConfig(name string) bool {
	return strings.HasPrefix(name, "lib/pkgconfig/") && path.Ext(name) == ".pc"
}

// addPkgConfig describes each library as cublas and as cublas-12.4, and under any name that its archive uses.
func (l *Layout) addPkgConfig(linkNames map[string]string, fileSets []fileSet) {
	l.packages = map[string]pkgConfig{}
	release := l.cudaRelease()
	for _, share := range l.Shares {
		for _, entry := range share.Entries {
			folder, file := path.Split(entry.Path)
			p := pkgConfig{library: strings.TrimPrefix(stemOf(file), "lib"), release: share.Component.Version}
			p.stub = folder == "lib/stubs/" && strings.HasSuffix(file, ".so") && !l.has("lib/"+file)
			isLinkTarget := folder == "lib/" && linkNames[unversionedOf(file)] == file
			if strings.HasPrefix(file, "lib") && (p.stub || isLinkTarget) {
				l.packages[strings.ToLower(p.library)] = p
				if !release.IsZero() {
					l.packages[strings.ToLower(p.library)+"-"+release.String()] = p
				}
			}
		}
	}
	for i, files := range fileSets {
		for name, entry := range files {
			if !isPkgConfig(name) {
				continue
			}
			c := l.Shares[i].Component
			// An [[archive]] of the manifest keeps its own file for a library that gpuenv has not described.
			if !l.addPkgConfigAlias(strings.TrimSuffix(path.Base(name), ".pc"), c.Version) && c.IsCustom() {
				l.add(i, entry)
			}
		}
	}
	for name, text := range l.PkgConfig("${pcfiledir}/../..", "") {
		l.addCommon(store.Entry{Path: "lib/pkgconfig/" + name, Text: text})
	}
}

// addPkgConfigAlias makes a name such as cublas-12.4 or libcublas stand for its library, if the view links to that
// release. It reports whether the view has the library at all.
func (l *Layout) addPkgConfigAlias(name string, release version.Version) bool {
	library := name
	if i := strings.LastIndex(name, "-"); i > 0 && strings.Trim(name[i+1:], "0123456789.") == "" {
		library = name[:i]
	}
	p, known := l.packages[strings.ToLower(strings.TrimPrefix(library, "lib"))]
	if known && p.release.Compare(release) == 0 {
		l.packages[name] = p
	}
	return known
}

// PkgConfig gives the pkg-config files, by name, for the view at prefix. flags are added to each link.
// Both must be in pkg-config's syntax.
func (l *Layout) PkgConfig(prefix, flags string) map[string]string {
	files := map[string]string{}
	for name, p := range l.packages {
		libs := "-L${libdir} -l" + p.library
		if p.stub {
			libs = "-L${libdir}/stubs -l" + p.library
		}
		files[name+".pc"] = fmt.Sprintf(`prefix=%s
cudaroot=${prefix}
libdir=${prefix}/lib64
includedir=${prefix}/include

Name: %s
Description: lib%[2]s, as locked by gpuenv
Version: %s
Libs: %s
Cflags: -I${includedir}
`, prefix, p.library, p.release, strings.TrimSpace(libs+" "+flags))
	}
	return files
}
