package doctor

import (
	"os"
	"slices"
	"strings"

	"gpuenv/activate/host"
	"gpuenv/activate/internal/sh"
)

// systemRemedy installs libraries that are neither NVIDIA's nor a Python package's.
func (p *picture) systemRemedy(sonames []string) remedy {
	var titles, debian, rpm []string
	for _, soname := range sonames {
		row := first(systemPackages(), func(row systemPackage) bool { return matchesAny(row.stems, stemOf(soname)) })
		if row.title == "" {
			row.title, row.debian = soname, debianName(soname)
		}
		if titles = appendOnce(titles, row.title); row.debian != "" {
			debian, rpm = appendOnce(debian, row.debian), append(rpm, sh.Word(soname+"()(64bit)"))
		}
	}
	if len(debian) == 0 {
		return advise("install " + list(titles) + ", or put its folder on LD_LIBRARY_PATH; no lock can supply it")
	}
	sentence := "install " + list(titles) + " from the system's packages; no lock can supply it"
	return p.installSystemPackage(sentence, strings.Join(debian, " "), strings.Join(rpm[:min(len(rpm), 3)], " "))
}

// debianName follows Debian's policy: libnuma.so.1 is in libnuma1, and libpng16.so.16 in libpng16-16.
// It is "" for a name without a version, which is rarely the system's.
func debianName(soname string) string {
	stem, number, _ := strings.Cut(strings.ToLower(strings.ReplaceAll(soname, "_", "-")), ".so.")
	switch {
	case number == "" || sh.Word(soname) != soname:
		return ""
	case strings.ContainsAny(stem[len(stem)-1:], "0123456789"):
		return stem + "-" + number
	}
	return stem + number
}

// installSystemPackage gives the command of this machine's package manager, or both where that is unknown.
func (p *picture) installSystemPackage(sentence, debian, rpm string) remedy {
	release, _ := os.ReadFile(host.Path("/etc/os-release")) // some images have none
	var ids []string
	for line := range strings.Lines(string(release)) {
		if name, value, _ := strings.Cut(line, "="); name == "ID" || name == "ID_LIKE" {
			ids = append(ids, strings.Fields(strings.ReplaceAll(value, `"`, ""))...)
		}
	}
	apt, dnf := "apt-get install "+debian, "dnf install "+rpm
	switch {
	case slices.Contains(ids, "debian"):
		return advise(sentence, apt)
	case slices.Contains(ids, "fedora") || slices.Contains(ids, "rhel"):
		return advise(sentence, dnf)
	}
	return advise(sentence + " (" + apt + " on Debian and Ubuntu)")
}
