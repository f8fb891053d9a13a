package host

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strings"
)

// CacheEntry is one library of ld.so.cache.
type CacheEntry struct{ Name, Path string }

// The layout is that of glibc's dl-cache.h. Before glibc 2.32 a table of an older format comes first.
const (
	oldCacheMagic      = "ld.so-1.7.0"
	oldCacheHeaderSize = 16
	oldCacheEntrySize  = 12
	cacheMagic         = "glibc-ld.so.cache1.1"
	cacheHeaderSize    = 48
	cacheEntrySize     = 24
	x86CacheFlags      = 0x0303
	armCacheFlags      = 0x0a03
)

// Cache lists this processor's libraries in /etc/ld.so.cache, in the loader's order of preference.
// A machine without the file has none. Entries for glibc-hwcaps folders are left out.
func Cache() ([]CacheEntry, error) {
	path := Path("/etc/ld.so.cache")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	entries, ok := parseCache(data)
	if !ok {
		return nil, fmt.Errorf("%s is damaged or of an unknown format", path)
	}
	if root := sysroot(); root != "" {
		for i, entry := range entries {
			if !strings.HasPrefix(entry.Path, root+"/") {
				entries[i].Path = root + entry.Path
			}
		}
	}
	return entries, nil
}

func parseCache(data []byte) ([]CacheEntry, bool) {
	le := binary.LittleEndian
	if bytes.HasPrefix(data, []byte(oldCacheMagic)) && len(data) >= oldCacheHeaderSize {
		start := (oldCacheHeaderSize + oldCacheEntrySize*int(le.Uint32(data[12:])) + 7) &^ 7
		data = data[min(start, len(data)):]
	}
	if !bytes.HasPrefix(data, []byte(cacheMagic)) || len(data) < cacheHeaderSize {
		return nil, false
	}
	count := int(le.Uint32(data[20:]))
	if cacheHeaderSize+count*cacheEntrySize > len(data) {
		return nil, false
	}
	native := uint32(x86CacheFlags)
	if runtime.GOARCH == "arm64" {
		native = armCacheFlags
	}
	text := string(data)
	entries := make([]CacheEntry, 0, count)
	for i := range count {
		entry := data[cacheHeaderSize+i*cacheEntrySize:]
		name, path := int(le.Uint32(entry[4:])), int(le.Uint32(entry[8:]))
		if name >= len(text) || path >= len(text) {
			return nil, false
		}
		if le.Uint32(entry) == native && le.Uint64(entry[16:]) == 0 {
			entries = append(entries, CacheEntry{untilNUL(text[name:]), untilNUL(text[path:])})
		}
	}
	return entries, true
}

func untilNUL(text string) string {
	text, _, _ = strings.Cut(text, "\x00")
	return text
}
