package fetch

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

// retryBudget is what one location may still cost before it is given up.
type retryBudget struct {
	left    int // attempts; a timeout costs two
	pause   time.Duration
	longest time.Duration // the longest Retry-After that is honoured
}

// retryBudgetFor gives a larger budget to the last location, as nothing can be tried after it.
func (c *Client) retryBudgetFor(last bool) retryBudget {
	if last {
		return retryBudget{left: 6, pause: c.pause, longest: 2 * time.Minute}
	}
	return retryBudget{left: 3, pause: c.pause, longest: 5 * time.Second}
}

// retry waits and returns nil if the failure is worth another try, and else the error to report.
func (p *retryBudget) retry(ctx context.Context, err error) error {
	cause, isTransient := errors.AsType[transient](err)
	if p.left--; cause.timedOut {
		p.left--
	}
	if !isTransient || p.left <= 0 || cause.after > p.longest {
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
