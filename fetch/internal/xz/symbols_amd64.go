//go:build !purego

package xz

// decodeSymbols is decodePortably with the coder's state kept in registers.
//
//go:noescape
func decodeSymbols(m *model, window []byte, from, to int) bool
