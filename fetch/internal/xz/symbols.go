package xz

import "math/bits"

// decodePortably is the symbolLoop for every processor, and the plain statement of what the assembly does.
func decodePortably(m *model, window []byte, at, to int) bool {
	for at < to {
		if m.next > m.end {
			return false
		}
		position := uint32(at) & m.positionMask
		if m.bit(probIsMatch+m.state*16+position) == 0 {
			window[at] = m.literal(window, at)
			at++
			continue
		}
		length := int(m.match(position))
		if m.reps[0] >= m.dictionary || int(m.reps[0]) >= at-margin || length > to-at {
			return false
		}
		// Where the match overlaps itself, each round doubles what there is to copy.
		for from, end := at-int(m.reps[0])-1, at+length; at < end; {
			at += copy(window[at:end], window[from:at])
		}
	}
	return true
}

func (m *model) literal(window []byte, at int) byte {
	probs := probLiteral + 0x300*((uint32(at)&m.literalMask)<<m.contextBits|uint32(window[at-1])>>(8-m.contextBits))
	node := uint32(1)
	if m.state >= literalStates {
		// After a match, the byte that would have continued it is the context until the two differ.
		for expected := uint32(window[at-int(m.reps[0])-1]); node < 0x100; expected <<= 1 {
			want := expected >> 7 & 1
			got := m.bit(probs + (1+want)<<8 + node)
			if node = node<<1 | got; got != want {
				break
			}
		}
	}
	m.state = uint32("\x00\x00\x00\x00\x01\x02\x03\x04\x05\x06\x04\x05"[m.state])
	return byte(m.descend(probs, node, 0x100))
}

// match leaves the distance in reps[0], and returns the length.
func (m *model) match(position uint32) uint32 {
	state, reps := m.state, &m.reps
	if m.bit(probIsRep+state) == 0 {
		m.advance(7, 10)
		length := m.length(probMatchLen, position)
		*reps = [4]uint32{m.distance(length), reps[0], reps[1], reps[2]}
		return length
	}
	switch {
	case m.bit(probIsRep0+state) == 0:
		if m.bit(probIsLongRep0+state*16+position) == 0 {
			m.advance(9, 11)
			return 1
		}
	case m.bit(probIsRep1+state) == 0:
		reps[0], reps[1] = reps[1], reps[0]
	case m.bit(probIsRep2+state) == 0:
		reps[0], reps[1], reps[2] = reps[2], reps[0], reps[1]
	default:
		*reps = [4]uint32{reps[3], reps[0], reps[1], reps[2]}
	}
	m.advance(8, 11)
	return m.length(probRepLen, position)
}

func (m *model) advance(afterLiteral, afterMatch uint32) {
	if m.state < literalStates {
		afterMatch = afterLiteral
	}
	m.state = afterMatch
}

func (m *model) length(coder, position uint32) uint32 {
	switch {
	case m.bit(coder) == 0:
		return 2 + m.tree(coder+lenLow+position*8, 3)
	case m.bit(coder+1) == 0:
		return 10 + m.tree(coder+lenMid+position*8, 3)
	}
	return 18 + m.tree(coder+lenHigh, 8)
}

func (m *model) distance(length uint32) uint32 {
	slot := m.tree(probSlot+min(length-2, 3)*64, 6)
	if slot < 4 {
		return slot
	}
	distance, count := 2|slot&1, slot/2-1
	if slot < 14 {
		return distance<<count | bits.Reverse32(m.tree(probNear+(slot-4)*32, count))>>(32-count)
	}
	for range count - 4 {
		m.normalize()
		m.rng >>= 1
		one := ^uint32((uint64(m.code) - uint64(m.rng)) >> 32)
		m.code, distance = m.code-m.rng&one, distance<<1-one
	}
	return distance<<4 | bits.Reverse32(m.tree(probAlign, 4))>>28
}

func (m *model) normalize() {
	if m.rng < 1<<24 {
		m.rng, m.code = m.rng<<8, m.code<<8|uint32(m.packed[m.next])
		m.next++
	}
}

func (m *model) bit(prob uint32) uint32 { return m.descend(prob-1, 1, 2) & 1 }

func (m *model) tree(probs, depth uint32) uint32 { return m.descend(probs, 1, 1<<depth) - 1<<depth }

// descend walks a tree from node to a leaf. It does not branch on the bits, which no processor can predict.
func (m *model) descend(probs, node, leaves uint32) uint32 {
	rng, code := m.rng, m.code
	for node < leaves {
		if rng < 1<<24 {
			rng, code = rng<<8, code<<8|uint32(m.packed[m.next])
			m.next++
		}
		prob := &m.probs[probs+node]
		p := uint32(*prob)
		bound := rng >> 11 * p
		zero := uint32((uint64(code) - uint64(bound)) >> 32) // all ones if the bit is 0
		rng, code = bound+(rng-2*bound)&^zero, code-bound&^zero
		*prob = uint16(p - uint32(int32(p-2017&zero)>>5))
		node = 2*node + 1 + zero
	}
	m.rng, m.code = rng, code
	return node
}
