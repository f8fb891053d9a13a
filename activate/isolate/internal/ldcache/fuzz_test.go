package ldcache

import (
	"maps"
	"testing"
)

func FuzzRewriteCache(f *testing.F) {
	f.Add(Format([]Entry{NativeEntry("liba.so.1", "/lib/liba.so.1"), NativeEntry("liba.so.10", "/a"), NativeEntry("liba.so.1", "/b")}))
	count := func(entries []Entry) map[Entry]int {
		counts := map[Entry]int{}
		for _, entry := range entries {
			counts[entry]++
		}
		return counts
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		entries, err := Parse(data)
		if err != nil {
			return
		}
		if again, err := Parse(Format(entries)); err != nil || !maps.Equal(count(again), count(entries)) {
			t.Errorf("%v is written as %v: %v", entries, again, err)
		}
	})
}
