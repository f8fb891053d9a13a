package host

import (
	"encoding/binary"
	"strings"
	"testing"
)

func FuzzLoaderCache(f *testing.F) {
	const name, textStart = "liba.so.1\x00", cacheHeaderSize + cacheEntrySize
	cache := make([]byte, textStart)
	copy(cache, cacheMagic)
	for offset, value := range map[int]uint32{
		len(cacheMagic): 1, cacheHeaderSize: x86CacheFlags, cacheHeaderSize + 4: textStart, cacheHeaderSize + 8: textStart + uint32(len(name)),
	} {
		binary.LittleEndian.PutUint32(cache[offset:], value)
	}
	cache = append(cache, name+"/lib/"+name...)
	f.Add(cache)
	f.Add(append([]byte(oldCacheMagic+"\x00\x00\x00\x00\x00"), cache...))
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, ok := parseCache(data)
		if !ok && entries != nil || len(entries)*cacheEntrySize > len(data) {
			t.Fatalf("%d entries from %d bytes, sound: %v", len(entries), len(data), ok)
		}
		for _, entry := range entries {
			if strings.ContainsRune(entry.Name+entry.Path, 0) {
				t.Errorf("%q runs past the end of its string", entry)
			}
		}
	})
}

func FuzzSMI(f *testing.F) {
	f.Add("NVIDIA GeForce RTX 4090, 580.82.07, 8.9\nWARNING: infoROM is corrupted\nOrin, [N/A], [N/A]\n")
	f.Fuzz(func(t *testing.T, output string) {
		gpus, driver := parseSMI(output)
		if len(gpus) > strings.Count(output, "\n")+1 || len(gpus) == 0 && !driver.IsZero() {
			t.Errorf("read as the GPUs %v with driver %v", gpus, driver)
		}
	})
}
