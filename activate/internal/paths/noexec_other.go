//go:build !linux

package paths

// IsNoExec is known only on Linux.
func IsNoExec(string) bool { return false }
