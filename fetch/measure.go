package fetch

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"path"

	"gpuenv/resolver/artifact"
)

// Measure reads a file whose digest is not known, and gives its name, digest and size.
// The bytes also go to sink, unless that is nil. A limit of 0 means the limit for any archive.
//
// Nothing vouches for the bytes, so Measure is only for making a lock.
// It makes one attempt, since without a digest a resumed download could not be checked.
func (c *Client) Measure(
	ctx context.Context, location artifact.Address, limit artifact.Size, sink io.Writer,
) (artifact.Archive, error) {
	name := path.Base(location.String())
	stream := &hashedStream{ctx: ctx, hash: sha256.New(), limit: cmp.Or(limit, maxUnpacked)}
	file, err := c.open(ctx, location)
	if err == nil {
		defer file.Close()
		stream.file = file
		if sink == nil {
			sink = io.Discard
		}
		_, err = io.Copy(sink, stream)
	}
	if err != nil {
		var missed misses
		missed.add(location, err)
		return artifact.Archive{}, missed.problem(name)
	}
	return artifact.Archive{Path: name, Digest: artifact.Digest(stream.hash.Sum(nil)), Size: stream.size}, nil
}

func (c *Client) open(ctx context.Context, location artifact.Address) (io.ReadCloser, error) {
	switch {
	case !location.IsURL():
		return openFile(location)
	case c.Offline:
		return nil, errOffline
	}
	c.prepare()
	return c.getter.get(ctx, query{location: location, stall: cmp.Or(c.Stall, defaultStall)})
}
