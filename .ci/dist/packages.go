package main

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"strings"
)

const manPage = "man/man1/gpuenv.1"

func (r release) packages() files {
	top := fmt.Sprintf("gpuenv-%s-%s-%s", r.version, r.os, r.arch)
	made := files{
		top + ".tar.gz": tarball(r.prefix().under(top)),
		fmt.Sprintf("gpuenv-%s-py3-none-%s.whl", r.version, r.wheelTag): r.wheel(),
	}
	if r.os == "linux" {
		made[fmt.Sprintf("gpuenv_%s_%s.deb", r.version, r.arch)] = r.deb()
	}
	return made
}

// prefix is the layout of /usr, or of ~/.local.
func (r release) prefix() files {
	all := r.shared.under("share")
	all["bin/gpuenv"] = r.binary
	return all
}

func (r release) deb() []byte {
	data := files{}
	for name, content := range r.prefix().under("./usr") {
		if strings.HasSuffix(name, manPage) {
			name, content = name+".gz", compress(content)
		}
		data[strings.Replace(name, "zsh/site-functions", "zsh/vendor-completions", 1)] = content
	}
	var size int
	var sums []byte
	for _, name := range data.names() {
		size += len(data[name])
		sums = fmt.Appendf(sums, "%x  %s\n", md5.Sum(data[name]), strings.TrimPrefix(name, "./"))
	}
	control := fmt.Appendf(nil, `Package: gpuenv
Version: %s
Architecture: %s
Maintainer: The gpuenv project
Installed-Size: %d
Suggests: patchelf
Section: devel
Priority: optional
Description: %s
 gpuenv locks one set of CUDA libraries that suits a project's frameworks,
 driver and GPUs, and makes that set the one that loads, without root.
`, r.version, r.arch, size/1024+1, summary)
	// dpkg wants the members in this order.
	return []byte("!<arch>\n" + arMember("debian-binary", []byte("2.0\n")) +
		arMember("control.tar.gz", tarball(files{"./control": control, "./md5sums": sums})) +
		arMember("data.tar.gz", tarball(data)))
}

// wheel carries the binary as a script, so that no Python starts before it. That works with any Python, so the wheel requires none.
func (r release) wheel() []byte {
	stem := "gpuenv-" + r.version
	about := "Wheel-Version: 1.0\nGenerator: gpuenv\nRoot-Is-Purelib: false\n"
	for tag := range strings.SplitSeq(r.wheelTag, ".") {
		about += "Tag: py3-none-" + tag + "\n"
	}
	all := r.shared.under(stem + ".data/data/share")
	maps.Copy(all, r.python)
	all[stem+".data/scripts/gpuenv"] = r.binary
	all[stem+".dist-info/WHEEL"] = []byte(about)
	all[stem+".dist-info/METADATA"] = fmt.Appendf(nil, "Metadata-Version: 2.1\nName: gpuenv\nVersion: %s\nSummary: %s\nDescription-Content-Type: text/markdown\n\n%s",
		r.version, summary, r.shared["doc/gpuenv/README.md"])
	var record []byte
	for _, name := range all.names() {
		sum := sha256.Sum256(all[name])
		record = fmt.Appendf(record, "%s,sha256=%s,%d\n", name, base64.RawURLEncoding.EncodeToString(sum[:]), len(all[name]))
	}
	all[stem+".dist-info/RECORD"] = append(record, stem+".dist-info/RECORD,,\n"...)
	return zipFile(all)
}
