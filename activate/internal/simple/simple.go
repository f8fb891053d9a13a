// Package simple reads a Python package index, on a disk or a server: one of PEP 503, or a plain folder of wheels.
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
	"slices"
	"strings"
	"sync"

	"gpuenv/activate/internal/paths"
	"gpuenv/fetch"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/problem"
)

const maxPage = artifact.Size(16e6)

// ErrNoFiles is the cause where a page links no package at all. It may be an empty listing, or a login page.
var ErrNoFiles = errors.New("the page lists no file")

// Wheel is one file that an index lists.
type Wheel struct {
	artifact.WheelName
	File    string
	Digest  artifact.Digest // zero if the index gives no sha256
	Address artifact.Address
	Yanked  bool
}

// Index is one index. It may be used from several goroutines.
type Index struct {
	Client  *fetch.Client
	Address artifact.Address

	readTop sync.Once
	top     []Wheel // what the top page links, where the index is a plain folder on a server
	topErr  error
}

// Wheels lists a project's wheels. The error is fetch.ErrNotFound where the index has no such project.
func (x *Index) Wheels(ctx context.Context, project string) ([]Wheel, error) {
	if !x.Address.IsURL() {
		return x.inFolder(ctx, project)
	}
	wheels, err := x.onPage(ctx, project+"/")
	// A plain folder has its wheels on the top page.
	// That page of a real index is huge and links no file, so it is skipped.
	if errors.Is(err, fetch.ErrNotFound) && !strings.HasSuffix(x.Address.String(), "simple") {
		x.readTop.Do(func() { x.top, x.topErr = x.onPage(ctx, "") })
		if flat := ofProject(x.top, project); len(flat) > 0 {
			return flat, nil
		}
		if x.topErr != nil && !errors.Is(x.topErr, fetch.ErrForbidden) && !errors.Is(x.topErr, ErrNoFiles) {
			return nil, x.topErr
		}
	}
	return ofProject(wheels, project), err
}

func ofProject(wheels []Wheel, project string) []Wheel {
	return slices.DeleteFunc(slices.Clone(wheels), func(w Wheel) bool { return w.Project != project })
}

// Find gives the address of the wheel with that file name.
func Find(ctx context.Context, client *fetch.Client, index artifact.Address, file string) (artifact.Address, error) {
	name, err := artifact.ParseWheelName(file)
	if err != nil {
		return artifact.Address{}, err
	}
	wheels, err := (&Index{Client: client, Address: index}).Wheels(ctx, name.Project)
	for _, wheel := range wheels {
		if wheel.File == file {
			return wheel.Address, nil
		}
	}
	if err == nil || errors.Is(err, fetch.ErrNotFound) || errors.Is(err, ErrNoFiles) {
		err = problem.Failed("%v does not list %s: %w", index, file, fetch.ErrNotFound).
			Hint("name an index that has it in GPUENV_PYPI, or a folder that `gpuenv mirror` wrote in GPUENV_MIRROR").
			Hint("if it was withdrawn, `gpuenv lock --upgrade` chooses another release")
	}
	return artifact.Address{}, err
}

func (x *Index) inFolder(ctx context.Context, project string) ([]Wheel, error) {
	index := x.Address
	if paths.Exists(index.Join(project + "/index.html").String()) {
		wheels, err := x.onPage(ctx, project+"/index.html")
		return ofProject(wheels, project), err
	}
	if _, err := os.ReadDir(index.String()); err != nil {
		return nil, problem.Failed("the folder of wheels cannot be read: %w", err).
			Hint("correct GPUENV_PYPI, or [source] pypi")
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

func (x *Index) onPage(ctx context.Context, page string) ([]Wheel, error) {
	got, err := x.Client.ReadPage(ctx, fetch.PageRequest{
		Sources: []artifact.Address{x.Address}, Path: page, Limit: maxPage,
	})
	if err != nil {
		return nil, err
	}
	base := x.Address.Join(page)
	if moved, ok := base.Follow(got.MovedTo); ok && got.MovedTo != "" {
		base = moved
	}
	text := string(got.Data)
	// A page may rightly link no wheel: PyPI has only sdists of TensorRT's libraries.
	if !strings.Contains(text, ".whl") && !strings.Contains(text, ".tar.gz") {
		return nil, problem.Failed("%v: %w", base, ErrNoFiles).
			Hint("check that the address serves a package index, and not a login or error page")
	}
	return parse(text, base), nil
}

var (
	// A quoted attribute may hold a >, as data-requires-python=">=3" does.
	tag = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)<(a|base)\s((?:"[^"]*"|'[^']*'|[^>"'])*)>`)
	})
	attribute = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`([\w-]+)(?:\s*=\s*("[^"]*"|'[^']*'|\S+))?`)
	})
)

// parse passes over every link that is not a wheel.
func parse(page string, base artifact.Address) []Wheel {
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
		wheel.WheelName, err = artifact.ParseWheelName(wheel.File)
		if err != nil || artifact.CheckPath(wheel.File) != nil {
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
