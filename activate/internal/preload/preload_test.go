package preload

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gpuenv/activate/elffile"
)

func TestPreloadersLinkEveryNameAndNeed(t *testing.T) {
	top := t.TempDir()
	lib, host := filepath.Join(top, "views/v/lib"), filepath.Join(top, "host")
	write := func(path string, data []byte) {
		if os.MkdirAll(filepath.Dir(path), 0o777) != nil || os.WriteFile(path, data, 0o666) != nil {
			t.Fatalf("%s cannot be written", path)
		}
	}
	for name, needs := range map[string][]string{
		"liba.so.1": {"libb.so.2", "libc.so.6"}, "libb.so.2": {"libnvblas.so.12", "liba.so.1"}, "libnvblas.so.12": nil, "plugin.so.3": nil,
	} {
		write(filepath.Join(lib, name), emptyLibrary("/nowhere", needs))
	}
	if err := os.Symlink("liba.so.1", filepath.Join(lib, "liba.so")); err != nil {
		t.Fatal(err)
	}
	write(filepath.Join(host, "liba_part.so.1"), []byte("a mask"))
	write(filepath.Join(host, "libb.so.2"), []byte("too late on the path"))

	found := Search([]string{lib, host})
	texts := found.Preloaders().Texts
	if names := slices.Sorted(maps.Keys(texts)); !slices.Equal(names, []string{"for-liba.so", "for-libb.so.2"}) {
		t.Errorf("the preloaders are %q", names)
	}
	if !slices.Equal(found.Masks, []string{"liba_part.so.1"}) {
		t.Errorf("the masks are %q", found.Masks)
	}
	path := filepath.Join(top, LayerKind+"-0", "for-liba.so")
	write(path, []byte(texts["for-liba.so"]))
	file, err := elffile.Read(path)
	if err != nil || !file.Native() || !slices.Equal(file.Needed, []string{"liba.so", "liba.so.1", "libb.so.2", "libnvblas.so.12"}) {
		t.Fatalf("read %+v, %v", file, err)
	}
	if view, folders := Origin(path); view != filepath.Dir(lib) || !slices.Equal(folders, []string{lib, host}) {
		t.Errorf("its origin is %s, %q", view, folders)
	}
}
