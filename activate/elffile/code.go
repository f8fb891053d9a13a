package elffile

import "debug/elf"

const (
	maxFunction = 2048
	maxCallee   = 32
	maxCallees  = 16
)

// constants lists, in order, the numbers that a function's code moves into registers or memory.
// It matches instruction patterns at every position, so some of the numbers are false.
func (f *File) constants(code []byte) []uint32 {
	if f.machine == elf.EM_AARCH64 {
		return armConstants(code)
	}
	var all []uint32
	for i := range code {
		if code[i]&0xf8 == 0xb8 && i+5 <= len(code) { // mov $n, register
			all = append(all, le.Uint32(code[i+1:]))
		} else if value, ok := storedAt(code[i:]); ok {
			all = append(all, value)
		}
	}
	return all
}

// storedAt decodes x86's "movl $n, memory".
func storedAt(code []byte) (uint32, bool) {
	if len(code) < 2 {
		return 0, false
	}
	isMove, isToRegister := code[0] == 0xc7 && code[1]&0x38 == 0, code[1]>>6 == 3
	if !isMove || isToRegister {
		return 0, false
	}
	start := 2 + [3]int{0, 1, 4}[code[1]>>6]
	if code[1]&7 == 4 {
		start++
	}
	if start+4 > len(code) {
		return 0, false
	}
	return le.Uint32(code[start:]), true
}

// stores lists the numbers that x86 code writes through pointers.
func stores(code []byte) []uint32 {
	var all []uint32
	for i := range code {
		if value, ok := storedAt(code[i:]); ok && code[i+1]>>6 == 0 {
			all = append(all, value)
		}
	}
	return all
}

func armConstants(code []byte) []uint32 {
	var all []uint32
	var low [32]uint32
	for ; len(code) >= 4; code = code[4:] {
		word := le.Uint32(code)
		register, value := word&31, word>>5&0xffff
		switch word & 0x7fe00000 {
		case 0x52800000: // movz
			low[register] = value
			all = append(all, value)
		case 0x72a00000: // movk, lsl 16
			all = append(all, value<<16|low[register])
		case 0x12800000: // movn
			all = append(all, ^value)
		}
	}
	return all
}

// callees lists the addresses that the code at address calls directly.
func (f *File) callees(address uint64, code []byte) []uint64 {
	var all []uint64
	for i := 0; i+4 <= len(code) && len(all) < maxCallees; i++ {
		switch word := le.Uint32(code[i:]); {
		case f.machine == elf.EM_AARCH64 && i%4 == 0 && word>>26 == 0x25: // bl
			all = append(all, address+uint64(i)+uint64(int32(word<<6)>>4))
		case f.machine == elf.EM_X86_64 && code[i] == 0xe8 && i+5 <= len(code):
			all = append(all, address+uint64(i+5)+uint64(int32(le.Uint32(code[i+1:]))))
		}
	}
	return all
}
