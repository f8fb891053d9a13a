//go:build !linux

package child

import (
	"errors"
	"os"
)

func openTerminalLike(*os.File) (reader, writer *os.File, err error) {
	return nil, nil, errors.ErrUnsupported
}
