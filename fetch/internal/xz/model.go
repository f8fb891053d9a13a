package xz

// Where each group of probabilities starts in model.probs. A binary tree has its root at index 1.
const (
	probIsMatch    = 0                   // by state and position
	probIsLongRep0 = probIsMatch + 12*16 // by state and position
	probIsRep      = probIsLongRep0 + 12*16
	probIsRep0     = probIsRep + 12
	probIsRep1     = probIsRep0 + 12
	probIsRep2     = probIsRep1 + 12
	probSlot       = probIsRep2 + 12  // a tree for each of four lengths
	probNear       = probSlot + 4*64  // a tree for each of the slots 4 to 13
	probAlign      = probNear + 10*32 // the lowest four bits of a far distance
	probMatchLen   = probAlign + 16
	probRepLen     = probMatchLen + lenSize
	probLiteral    = probRepLen + lenSize
	probCount      = probLiteral + 16*0x300

	// A length coder: two choices, then three trees, of which the first two go by position.
	lenLow  = 2
	lenMid  = lenLow + 16*8
	lenHigh = lenMid + 16*8
	lenSize = lenHigh + 256
)

const (
	literalStates = 7 // the states below this follow a literal
	maxPacked     = 1 << 16
	maxChunk      = 1 << 21

	// margin lies before and after the window: the first literal looks at the byte before
	// it, and matches are copied 16 bytes at a time. It is a multiple of every position mask.
	margin = 32
)

// model is the state of an LZMA decoder, with the one chunk that it is working on.
type model struct {
	probs [probCount]uint16
	reps  [4]uint32 // the latest distances, each less one
	state uint32

	contextBits  uint32 // lc
	literalMask  uint32 // from lp
	positionMask uint32 // from pb
	dictionary   uint32

	rng, code uint32
	next, end int // in packed
	// One symbol takes at most 21 bytes, so the end need only be checked between symbols.
	packed [maxPacked + 64]byte
}

func (m *model) setProperties(b byte) bool {
	lc, lp, pb := uint32(b%9), uint32(b/9%5), uint32(b/45)
	m.contextBits, m.literalMask, m.positionMask = lc, 1<<lp-1, 1<<pb-1
	return lc+lp <= 4 && pb <= 4
}

func (m *model) reset() {
	used := m.probs[:probLiteral+0x300*(m.literalMask+1)<<m.contextBits]
	for i := range used {
		used[i] = 1024
	}
	m.reps, m.state = [4]uint32{}, 0
}

// symbolLoop fills window[from:to], where window[margin:from] is the history, and reports whether the data was valid.
type symbolLoop func(m *model, window []byte, from, to int) bool

// decodeChunk decodes packed[:size].
func (m *model) decodeChunk(loop symbolLoop, size int, window []byte, from, to int) bool {
	if size < 5 || m.packed[0] != 0 {
		return false
	}
	m.rng, m.next, m.end = 1<<32-1, 5, size
	m.code = uint32(m.packed[1])<<24 | uint32(m.packed[2])<<16 | uint32(m.packed[3])<<8 | uint32(m.packed[4])
	// The assembly trusts these bounds.
	_, _ = window[margin:from:to], window[to+margin-1]
	if !loop(m, window, from, to) || m.next > m.end {
		return false
	}
	m.normalize()
	return m.next == m.end && m.code == 0
}
