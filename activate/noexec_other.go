//go:build !linux

package activate

func isNoExec(string) bool { return false }
