package pydeps

import (
	"cmp"
	"net/url"
	"path"
	"strconv"
	"strings"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/catalog"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/internal/tomltree"
	"gpuenv/resolver/problem"
	"gpuenv/resolver/version"
)

// Hash is a digest that the project's files give for a pinned wheel of NVIDIA's.
type Hash struct {
	Project string
	Version version.Version
	// Its Path is the wheel's file name. A requirements file does not say which file a digest is of, and leaves it "".
	artifact.Archive
	At problem.Position
}

func isNVIDIAs(project string) bool {
	_, ok := catalog.ProjectNamed(project)
	return ok
}

// addHash records a digest if it is the sha256 of an exact release of NVIDIA's. The installer checks any other.
func (r *reader) addHash(p frameworks.Package, digest string, file artifact.Archive) {
	exact, isExact := p.Specifier.Exact()
	var err error
	file.Digest, err = artifact.ParseDigest(strings.TrimPrefix(digest, "sha256:"))
	if err == nil && isExact && isNVIDIAs(p.Name) {
		r.Hashes = append(r.Hashes, Hash{p.Name, version.Leading(exact.String()), file, p.At})
	}
}

// readHashes reads the files of a lockfile's packages, as uv, Poetry and PEP 751 list them.
func (r *reader) readHashes(g *graph) {
	for _, l := range g.all {
		if !l.reached || !isNVIDIAs(l.Name) {
			continue
		}
		for _, list := range []value{l.entry.get("wheels"), l.entry.get("files")} {
			if !list.isList() {
				continue
			}
			for _, file := range list.items() {
				r.readHash(l.Package, file)
			}
		}
	}
}

func (r *reader) readHash(p frameworks.Package, file value) {
	name := cmp.Or(file.scalar("name"), file.scalar("file"), file.scalar("filename"))
	location, _ := url.Parse(cmp.Or(name, file.scalar("url"), file.scalar("path")))
	if location == nil {
		return
	}
	size, _ := strconv.ParseUint(file.scalar("size"), 0, 63)
	wheel := artifact.Archive{Path: path.Base(location.Path), Size: artifact.Size(size)}
	if name, err := artifact.ParseWheelName(wheel.Path); err == nil && name.Project == p.Name {
		r.addHash(p, cmp.Or(file.scalar("hash"), file.scalar("hashes", "sha256")), wheel)
	}
}

// scalar gives the text of a string or a number below some keys.
// Unlike get, it records no mistake for a value of another shape.
func (v value) scalar(keys ...string) string {
	for _, key := range keys {
		if !v.is(tomltree.Table) {
			return ""
		}
		v = v.get(key)
	}
	if !v.isText() && !v.is(tomltree.Integer) {
		return ""
	}
	return v.node.Text
}
