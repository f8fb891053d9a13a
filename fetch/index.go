package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"sync"
	"time"

	"gpuenv/resolver/artifact"
)

const (
	smallStall   = 5 * time.Second
	maxIndexPage = artifact.Size(8e6)
)

var (
	manifestName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^redistrib_[\w.+-]+\.json$`) })
	linkedName   = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i:href)\s*=\s*["']?(?:[^"'\s>]*/)?([^"'\s>/]+)`)
	})
)

// ReadFile reads a small file from the first source that has it. It gives up on a silent host after 5 s.
func (c *Client) ReadFile(ctx context.Context, sources []string, path string, limit artifact.Size) ([]byte, error) {
	return firstOf(ctx, sources, path, func(location string) ([]byte, error) { return c.readSmall(ctx, location, limit) })
}

// Manifests lists the redistrib_*.json names in <product>/redist of the first source that has any, sorted as text.
func (c *Client) Manifests(ctx context.Context, sources []string, product string) ([]string, error) {
	return firstOf(ctx, sources, product+"/redist/", func(location string) ([]string, error) {
		names, err := c.list(ctx, location)
		names = slices.DeleteFunc(names, func(name string) bool { return !manifestName().MatchString(name) })
		if err == nil && len(names) == 0 {
			err = fmt.Errorf("%w: it lists no manifest", ErrNotFound)
		}
		slices.Sort(names)
		return slices.Compact(names), err
	})
}

func firstOf[T any](ctx context.Context, sources []string, path string, read func(location string) (T, error)) (none T, _ error) {
	var missed misses
	for _, source := range sources {
		location := Locate(source, path)
		value, err := read(location)
		if err == nil {
			return value, nil
		}
		if ctx.Err() != nil {
			return none, ctx.Err()
		}
		// A folder that is not there, such as an unmounted disk, says nothing about its files.
		if _, absent := os.Stat(filePath(source)); !isURL(source) && absent != nil {
			location, err = source, errors.New("the folder does not exist or cannot be read")
		}
		missed.add(location, err)
	}
	return none, missed.problem(path)
}

func (c *Client) list(ctx context.Context, folder string) (names []string, _ error) {
	if !isURL(folder) {
		entries, err := os.ReadDir(folder)
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		return names, folderError(err)
	}
	page, err := c.readSmall(ctx, folder, maxIndexPage)
	if errors.Is(err, ErrNotFound) || errors.Is(err, errDenied) { // object stores list no folders
		page, err = c.readSmall(ctx, Locate(folder, "index.html"), maxIndexPage)
	}
	for _, match := range linkedName().FindAllSubmatch(page, -1) {
		names = append(names, string(match[1]))
	}
	return names, err
}

func (c *Client) readSmall(ctx context.Context, location string, limit artifact.Size) ([]byte, error) {
	if !isURL(location) {
		file, err := openFile(location)
		if err != nil {
			return nil, err
		}
		return readAtMost(file, limit)
	}
	if c.Offline {
		return nil, errOffline
	}
	c.prepare()
	if cause, down := c.down.Load(hostOf(location)); down {
		return nil, cause.(error)
	}
	patience := patience{left: 2, pause: c.pause, longest: smallStall}
	for {
		var data []byte
		file, err := c.getter.get(ctx, location, 0, max(c.Stall, smallStall))
		if err == nil {
			if data, err = readAtMost(file, limit); err == nil {
				return data, nil
			}
		}
		if err := patience.retry(ctx, err); err != nil {
			c.noteIfDown(location, err)
			return nil, err
		}
	}
}

func readAtMost(file io.ReadCloser, limit artifact.Size) ([]byte, error) {
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
	if len(data) > int(limit) {
		return nil, fmt.Errorf("larger than the limit of %v", limit)
	}
	return data, err
}
