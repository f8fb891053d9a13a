package transfer

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"gpuenv/activate/report"
	"gpuenv/resolver/artifact"
	"gpuenv/resolver/lockfile"
)

const (
	redrawEvery = 100 * time.Millisecond
	logEvery    = 15 * time.Second // keeps a CI job from being taken for hung
)

// progress draws a bar for each archive on a terminal, and writes a line now and then elsewhere.
type progress struct {
	report *report.Reporter

	mu          sync.Mutex
	bars        []*bar
	done, total artifact.Size // done counts finished archives
	drawn       int           // lines
}

type bar struct {
	job    *Job
	stream io.Reader
	read   atomic.Int64
}

func (b *bar) Read(p []byte) (int, error) {
	n, err := b.stream.Read(p)
	b.read.Add(int64(n))
	return n, err
}

// follow adds a bar for a job, and returns a reader of stream that moves it.
func (p *progress) follow(job *Job, stream io.Reader) io.Reader {
	p.mu.Lock()
	defer p.mu.Unlock()
	added := &bar{job: job, stream: stream}
	p.bars = append(p.without(job), added)
	return added
}

func (p *progress) finish(job *Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bars, p.done = p.without(job), p.done+Size(job.Component)
}

func (p *progress) without(job *Job) []*bar {
	return slices.DeleteFunc(p.bars, func(b *bar) bool { return b.job == job })
}

// withoutBars erases the bars and calls say. The next frame draws them again.
func (p *progress) withoutBars(say func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.draw(nil)
	say()
}

func (p *progress) animate(components []lockfile.Component) (stop func()) {
	if p.report == nil || p.report.Level == report.Quiet {
		return func() {}
	}
	for _, c := range components {
		p.total += Size(c)
	}
	period, frame := logEvery, p.log
	if p.report.Terminal && os.Getenv("TERM") != "dumb" {
		period, frame = redrawEvery, func() { p.draw(p.lines(p.width())) }
	}
	stopped := make(chan struct{})
	var animating sync.WaitGroup
	animating.Go(func() {
		for {
			select {
			case <-stopped:
				p.withoutBars(func() {})
				return
			case <-time.After(period):
				p.mu.Lock()
				frame()
				p.mu.Unlock()
			}
		}
	})
	return func() {
		close(stopped)
		animating.Wait()
	}
}

func (p *progress) sum() artifact.Size {
	sum := p.done
	for _, b := range p.bars {
		sum += artifact.Size(b.read.Load())
	}
	return sum
}

func (p *progress) log() {
	if len(p.bars) > 0 {
		p.report.Info("  ... %s", amount(p.sum(), p.total))
	}
}

func (p *progress) lines(width int) []string {
	var lines []string
	for _, b := range p.bars {
		done := artifact.Size(b.read.Load())
		lines = append(lines, barLine(report.Line(b.job.String()), done, Size(b.job.Component), width))
	}
	if len(lines) > 0 {
		lines = append(lines, barLine("total", p.sum(), p.total, width))
	}
	return lines
}

// barLine stays narrower than the terminal, since a wrapped line could not be erased.
func barLine(label string, done, total artifact.Size, width int) string {
	const labelWidth, amountWidth = 22, 26
	var gauge string
	if room := min(width-labelWidth-amountWidth-3, 40); room >= 5 && total > 0 {
		filled := int(float64(room) * min(float64(done)/float64(total), 1))
		gauge = "[" + strings.Repeat("=", filled) + strings.Repeat(" ", room-filled) + "] "
	}
	line := fmt.Sprintf("  %-*.*s %s%s", labelWidth, labelWidth, label, gauge, amount(done, total))
	return fmt.Sprintf("%.*s", max(width-1, 1), line)
}

func amount(done, total artifact.Size) string {
	if done > total {
		return done.String()
	}
	return fmt.Sprintf("%v of %v", done, total)
}

func (p *progress) width() int {
	if file, ok := p.report.Out.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
			return width
		}
	}
	return 80
}

func (p *progress) draw(lines []string) {
	var frame strings.Builder
	if p.drawn > 0 {
		fmt.Fprintf(&frame, "\r\x1b[%dA\x1b[J", p.drawn)
	}
	for _, line := range lines {
		frame.WriteString(line + "\n")
	}
	if p.drawn = len(lines); frame.Len() > 0 {
		io.WriteString(p.report.Out, frame.String())
	}
}
