package ldcache

import (
	"os"
	"slices"
	"testing"
)

func hostCache(t testing.TB) []byte {
	data, err := os.ReadFile("/etc/ld.so.cache")
	if err != nil {
		t.Skip("this host has no ld.so.cache")
	}
	return data
}

// ldconfig wrote the host's cache, so its order is the one that the loader expects.
func TestFormatKeepsLdconfigsOrder(t *testing.T) {
	want, err := Parse(hostCache(t))
	if err != nil || !slices.ContainsFunc(want, func(e Entry) bool { return e.Name == "libc.so.6" && e.Native() }) {
		t.Fatalf("no libc among %d entries: %v", len(want), err)
	}
	reversed := slices.Clone(want)
	slices.Reverse(reversed)
	got, err := Parse(Format(reversed))
	if err != nil || !slices.EqualFunc(got, want, func(a, b Entry) bool { return a.Name == b.Name }) {
		t.Errorf("the order changed: %v", err)
	}
}

func TestNumbersSortByValue(t *testing.T) {
	names := []string{"libcudnn.so", "libcudnn.so.9", "libcudnn.so.9.2", "libcudnn.so.9.10.2", "libcudnn.so.10", "libcudnn_ops.so", "libcudnn8.so"}
	if !slices.IsSortedFunc(names, compareNames) {
		t.Error("not in the loader's order:", names)
	}
}

func TestCutCacheNeverPanics(t *testing.T) {
	whole := Format([]Entry{NativeEntry("liba.so.1", "/lib/liba.so.1"), NativeEntry("libb.so", "/lib/libb.so")})
	for size := range len(whole) {
		if _, err := Parse(whole[:size]); err == nil && size < headerSize+2*entrySize {
			t.Errorf("a cache cut to %d bytes was taken", size)
		}
	}
}
