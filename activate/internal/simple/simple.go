// Package simple reads a Python package index: one that follows PEP 503, or a plain folder of wheels, on a disk or a server.
//
// It relies on nothing but HTML and the sha256 in a link, as those are all that every index has.
package simple

import (
	"context"
	"errors"
	"html"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"sync"

	"gpuenv/activate/internal/paths"
	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

const maxPage = artifact.Size(16e6)

// Wheel is one file that an index lists.
type Wheel struct {
	artifact.WheelName
	File    string
	Digest  artifact.Digest // zero if the index gives no sha256
	Address artifact.Address
	Yanked  bool
}

// Wheels lists a project's wheels. The error is fetch.ErrNotFound where the index has no such project.
func Wheels(ctx context.Context, client *fetch.Client, index artifact.Address, project string) ([]Wheel, error) {
	if !index.IsURL() {
		return inFolder(ctx, client, index, project)
	}
	wheels, err := onPage(ctx, client, index, project+"/", project)
	// The top page of a real index lists every project, and no file.
	if errors.Is(err, fetch.ErrNotFound) && !strings.HasSuffix(index.String(), "simple") {
		if flat, _ := onPage(ctx, client, index, "", project); len(flat) > 0 {
			return flat, nil
		}
	}
	return wheels, err
}

// Find gives the address of the wheel with that file name.
func Find(ctx context.Context, client *fetch.Client, index artifact.Address, file string) (artifact.Address, error) {
	name, err := artifact.ParseWheelName(file)
	if err != nil {
		return artifact.Address{}, err
	}
	wheels, err := Wheels(ctx, client, index, name.Project)
	for _, wheel := range wheels {
		if wheel.File == file {
			return wheel.Address, nil
		}
	}
	if err == nil || errors.Is(err, fetch.ErrNotFound) {
		err = problem.Failed("%v does not list %s: %w", index, file, fetch.ErrNotFound).
			Hint("name an index that has it in GPUENV_PYPI, or a folder that `gpuenv mirror` wrote in GPUENV_MIRROR").
			Hint("if it was withdrawn, `gpuenv lock --upgrade` chooses another release")
	}
	return artifact.Address{}, err
}

func inFolder(ctx context.Context, client *fetch.Client, index artifact.Address, project string) ([]Wheel, error) {
	if paths.Exists(index.Join(project + "/index.html").String()) {
		return onPage(ctx, client, index, project+"/index.html", project)
	}
	if _, err := os.ReadDir(index.String()); err != nil {
		return nil, problem.Failed("the folder of wheels cannot be read: %w", err).Hint("correct GPUENV_PYPI, or [source] pypi")
	}
	var wheels []Wheel
	for _, folder := range []artifact.Address{index.Join(project), index} {
		for _, file := range paths.NamesIn(folder.String()) {
			if name, err := artifact.ParseWheelName(file); err == nil && name.Project == project {
				wheels = append(wheels, Wheel{WheelName: name, File: file, Address: folder.Join(file)})
			}
		}
	}
	if len(wheels) == 0 {
		return nil, fetch.ErrNotFound
	}
	return wheels, nil
}

func onPage(ctx context.Context, client *fetch.Client, index artifact.Address, page, project string) ([]Wheel, error) {
	got, err := client.ReadPage(ctx, fetch.PageRequest{Sources: []artifact.Address{index}, Path: page, Limit: maxPage})
	if err != nil {
		return nil, err
	}
	base := index.Join(page)
	if moved, ok := base.Follow(got.MovedTo); ok && got.MovedTo != "" {
		base = moved
	}
	return parse(string(got.Data), base, project), nil
}

var (
	// A quoted attribute may hold a >, as data-requires-python=">=3" does.
	tag       = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)<(a|base)\s((?:"[^"]*"|'[^']*'|[^>"'])*)>`) })
	attribute = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`([\w-]+)(?:\s*=\s*("[^"]*"|'[^']*'|\S+))?`) })
)

// parse passes over every link that is not a wheel of the project.
func parse(page string, base artifact.Address, project string) []Wheel {
	var wheels []Wheel
	for _, match := range tag().FindAllStringSubmatch(page, -1) {
		attributes := map[string]string{}
		for _, pair := range attribute().FindAllStringSubmatch(match[2], -1) {
			attributes[strings.ToLower(pair[1])] = html.UnescapeString(strings.Trim(pair[2], `"'`))
		}
		link, err := url.Parse(attributes["href"])
		address, ok := base.Follow(attributes["href"])
		if err != nil || !ok {
			continue
		}
		if strings.EqualFold(match[1], "base") {
			base = address
			continue
		}
		wheel := Wheel{File: path.Base(link.Path), Address: address}
		if wheel.WheelName, err = artifact.ParseWheelName(wheel.File); err != nil || wheel.Project != project || artifact.CheckPath(wheel.File) != nil {
			continue
		}
		if digest, ok := strings.CutPrefix(link.Fragment, "sha256="); ok {
			wheel.Digest, _ = artifact.ParseDigest(digest)
		}
		_, wheel.Yanked = attributes["data-yanked"]
		wheels = append(wheels, wheel)
	}
	return wheels
}
