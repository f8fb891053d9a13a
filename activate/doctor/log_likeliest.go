package doctor

import (
	"regexp"
	"slices"
	"sync"

	"gpuenv/resolver/table"
)

// failureRank is how much a line looks like the failure itself.
type failureRank int

const (
	rankNone      failureRank = iota
	rankMention               // it has a word such as "failed"
	rankEcho                  // it reports that something else failed
	rankTagged                // a logger marked it as an error
	rankKnown                 // a rule knows it, and it may not have been fatal
	rankSignal                // the process was killed
	rankException             // the program gave up, and said why
	rankCompiler              // a build's first error, which the exceptions after it only repeat
)

// failureShape is a row of data/failure-shapes.tsv.
type failureShape struct {
	cues    []string
	pattern func() *regexp.Regexp
	rank    failureRank
}

var failureShapes = sync.OnceValue(func() []failureShape {
	names := []string{"none", "mention", "echo", "tagged", "known", "signal", "exception", "compiler"}
	return table.Read(logTable("failure-shapes.tsv"), func(row table.Row) failureShape {
		return failureShape{cuesOf(row), logPattern(row.Text("pattern")),
			failureRank(slices.Index(names, row.Text("rank")))}
	})
})

// likeliestLine is the first line of the highest rank so far.
type likeliestLine struct {
	rank failureRank
	text string
}

// consider ranks a line. The clue is nil where no rule knows the line.
func (l *likeliestLine) consider(line logLine, known *clue) {
	isNoise := known != nil && known.role == noise
	isFragment := line.place == inQuotedSource || line.isContinuation
	if isNoise || known == nil && isFragment {
		return
	}
	rank, at := shapeOf(line, l.rank)
	switch {
	case known == nil:
	case known.role == symptom:
		rank = min(max(rank, rankTagged), rankKnown)
	case known.gravity() == failure:
		rank = max(rank, rankException)
	default:
		rank = max(rank, rankKnown)
	}
	if rank <= l.rank {
		return
	}
	if l.rank = rank; known != nil {
		l.text = known.line
	} else {
		l.text = excerpt(line.text, at, at)
	}
}

// shapeOf gives the rank of the first shape that a line has, and where it has it.
// It spares itself the patterns where no answer could be higher than toBeat.
func shapeOf(line logLine, toBeat failureRank) (rank failureRank, at int) {
	if line.place == afterFrames {
		rank = rankException
	}
	var cued []int
	highest := rank
	for _, owner := range line.cued {
		if i := owner - len(rules()); i >= 0 {
			cued, highest = append(cued, i), max(highest, failureShapes()[i].rank)
		}
	}
	if highest <= toBeat {
		return rankNone, 0
	}
	slices.Sort(cued)
	lower := lowerASCII(line.text)
	for _, i := range slices.Compact(cued) {
		shape := failureShapes()[i]
		if match := shape.pattern().FindStringIndex(lower); match != nil {
			isVague := shape.rank == rankMention || shape.rank == rankTagged
			if isVague {
				return max(rank, shape.rank), match[0]
			}
			return shape.rank, match[0]
		}
	}
	return rank, 0
}
