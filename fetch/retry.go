package fetch

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// patience counts the failures of one location.
type patience struct {
	left    int // a timeout costs two
	pause   time.Duration
	longest time.Duration // the longest Retry-After that is honoured
}

// patienceFor gives more to the last location, as nothing comes after it.
func (c *Client) patienceFor(last bool) patience {
	if last {
		return patience{left: 6, pause: c.pause, longest: 2 * time.Minute}
	}
	return patience{left: 3, pause: c.pause, longest: 5 * time.Second}
}

// retry waits and returns nil if the failure is worth another try, and else the error to report.
func (p *patience) retry(ctx context.Context, err error) error {
	cause, heals := errors.AsType[transient](err)
	if p.left--; cause.silent {
		p.left--
	}
	if !heals || p.left <= 0 || cause.after > p.longest {
		return err
	}
	// The jitter keeps the nodes of a cluster from coming back all at once.
	timer := time.NewTimer(max(cause.after, p.pause+rand.N(p.pause/4+1)))
	defer timer.Stop()
	p.pause *= 2
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-timer.C:
		return nil
	}
}
