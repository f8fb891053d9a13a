package doctor

import (
	"slices"
	"strings"
	"sync"
)

// longestCue bounds a cue's length. Only that much of a longer one is looked for.
const longestCue = 32

// cueIndex finds every cue in one pass over a line, by the method of Aho and Corasick.
// It disregards letter case, white space and underscores.
type cueIndex struct {
	classOf [256]uint8 // bytes that the cues do not tell apart share a class
	classes int32
	next    []int32 // by state and class
	ends    [][]int // by state: the owners of the cues that end there
}

const (
	skippedClass = iota
	inNoCueClass
	firstCueClass
)

var logCues = sync.OnceValue(func() *cueIndex {
	var cues [][]string
	for _, r := range rules() {
		cues = append(cues, r.cues)
	}
	for _, shape := range failureShapes() {
		cues = append(cues, shape.cues)
	}
	return newCueIndex(cues)
})

// newCueIndex takes the cues of each owner, in lower case.
func newCueIndex(cuesByOwner [][]string) *cueIndex {
	x := &cueIndex{}
	all := slices.Concat(cuesByOwner...)
	x.classify(all)
	mostStates := 1 + len(strings.Join(all, ""))
	x.next, x.ends = make([]int32, 0, mostStates*int(x.classes)), make([][]int, 0, mostStates)
	x.addState()
	for owner, cues := range cuesByOwner {
		for _, cue := range cues {
			x.add(cue[:min(len(cue), longestCue)], owner)
		}
	}
	x.link()
	return x
}

func (x *cueIndex) classify(cues []string) {
	for b := range x.classOf {
		x.classOf[b] = inNoCueClass
	}
	x.classOf[' '], x.classOf['\t'], x.classOf['_'] = skippedClass, skippedClass, skippedClass
	x.classes = firstCueClass
	for _, cue := range cues {
		for _, b := range []byte(cue) {
			if x.classOf[b] == inNoCueClass {
				x.classOf[b] = uint8(x.classes)
				x.classes++
			}
		}
	}
	copy(x.classOf['A':'Z'+1], x.classOf['a':])
}

func (x *cueIndex) addState() int32 {
	x.next = x.next[:len(x.next)+int(x.classes)]
	x.ends = append(x.ends, nil)
	return int32(len(x.ends) - 1)
}

func (x *cueIndex) add(cue string, owner int) {
	var state int32
	for _, b := range []byte(cue) {
		if x.classOf[b] == skippedClass {
			continue
		}
		edge := state*x.classes + int32(x.classOf[b])
		if x.next[edge] == 0 {
			added := x.addState()
			x.next[edge] = added
		}
		state = x.next[edge]
	}
	x.ends[state] = append(x.ends[state], owner)
}

// link gives each state the edges that it lacks. They are those of its fallback: the state of its longest suffix.
// States are taken by length, so a fallback is complete before it is used.
func (x *cueIndex) link() {
	fallback := make([]int32, len(x.ends))
	for queue := []int32{0}; len(queue) > 0; queue = queue[1:] {
		state := queue[0]
		edges, inherited := x.next[state*x.classes:][:x.classes], x.next[fallback[state]*x.classes:]
		for class, child := range edges {
			if child == 0 {
				edges[class] = inherited[class]
				continue
			}
			if state != 0 {
				fallback[child] = inherited[class]
			}
			x.ends[child] = append(x.ends[child], x.ends[fallback[child]]...)
			queue = append(queue, child)
		}
	}
}

// find adds the owners of the cues in a text. It starts in a state that it returned earlier, or in 0.
func (x *cueIndex) find(text string, state int32, owners []int) ([]int, int32) {
	for i := range len(text) {
		if class := x.classOf[text[i]]; class != skippedClass {
			state = x.next[state*x.classes+int32(class)]
			if ends := x.ends[state]; len(ends) > 0 {
				owners = append(owners, ends...)
			}
		}
	}
	return owners, state
}
