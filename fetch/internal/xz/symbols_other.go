//go:build !amd64 || purego

package xz

func decodeSymbols(m *model, window []byte, from, to int) bool {
	return decodePortably(m, window, from, to)
}
