package compiles

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/rogpeppe/go-internal/txtar"

	"gpuenv/resolver/artifact"
	"gpuenv/resolver/frameworks"
	"gpuenv/resolver/pydeps"
)

// scanned reads a tree as a first lock does, and gives one line for each need.
func scanned(t *testing.T, files fs.FS) string {
	t.Helper()
	python, _, err := pydeps.Discover(files)
	if err != nil {
		t.Fatal(err)
	}
	read, err := pydeps.Read(files, python, artifact.X86_64)
	if err != nil {
		t.Fatal(err)
	}
	found, err := frameworks.Find(read.Packages, nil, artifact.X86_64)
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for _, need := range Scan(Project{files, read.Packages, read.Files, found.Uses}) {
		text.WriteString(need.Component)
		if !need.Versions.IsAny() {
			text.WriteString(" " + need.Versions.String())
		}
		if need.Static {
			text.WriteString(" static")
		}
		text.WriteString(": " + need.String() + "\n")
	}
	return text.String()
}

// In testdata/trees.txtar each top folder is a project, and its file "want" is the answer.
func trees(t testing.TB) map[string]fstest.MapFS {
	archive, err := txtar.ParseFile("testdata/trees.txtar")
	if err != nil {
		t.Fatal(err)
	}
	all := map[string]fstest.MapFS{}
	for _, file := range archive.Files {
		tree, name, _ := strings.Cut(file.Name, "/")
		if all[tree] == nil {
			all[tree] = fstest.MapFS{}
		}
		all[tree][name] = &fstest.MapFile{Data: file.Data}
	}
	return all
}

func TestTrees(t *testing.T) {
	for name, files := range trees(t) {
		if got, want := scanned(t, files), string(files["want"].Data); got != want {
			t.Errorf("%s gives\n%swant\n%s", name, got, want)
		}
	}
}

func TestLinksAndPipesAreNotOpened(t *testing.T) {
	outside, project := t.TempDir(), t.TempDir()
	for _, err := range []error{
		os.WriteFile(filepath.Join(outside, "k.cu"), []byte("int main() {}"), 0o644),
		os.WriteFile(filepath.Join(project, "CMakeLists.txt"), []byte("add_subdirectory(src)\nadd_subdirectory(pipe.cu)\nadd_subdirectory(../"+filepath.Base(outside)+")\n"), 0o644),
		os.Symlink(outside, filepath.Join(project, "src")),
		os.Symlink(filepath.Join(outside, "k.cu"), filepath.Join(project, "k.cu")),
		os.Symlink(".", filepath.Join(project, "loop")),
		syscall.Mkfifo(filepath.Join(project, "pipe.cu"), 0o644),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if needs := Scan(Project{Files: os.DirFS(project)}); needs != nil {
		t.Error(needs)
	}
}

// endless is a tree in which every folder has the same files and folders.
type endless struct {
	each   fstest.MapFS
	opened *int
}

func (e endless) Open(name string) (fs.File, error) {
	*e.opened++
	if filepath.Ext(name) == "" || name == "." {
		return e.each.Open(".")
	}
	return e.each.Open(filepath.Base(name))
}

func TestAnEndlessTreeIsCutOff(t *testing.T) {
	for name, c := range map[string]struct{ folders, size, mostOpened int }{
		"deep":  {1, 1, 2 * (maxDepth + 1)},
		"wide":  {500, 1, maxNames / 200},
		"heavy": {5, 2 * maxFileBytes, 2*maxBytes/maxFileBytes + 2},
	} {
		tree := endless{fstest.MapFS{"k.cu": {Data: []byte(strings.Repeat("x", c.size))}}, new(int)}
		for i := range c.folders {
			tree.each[fmt.Sprint("d", i)] = &fstest.MapFile{Mode: fs.ModeDir}
		}
		if needs := Scan(Project{Files: tree}); len(needs) != 1 || needs[0].At.File != "k.cu" || *tree.opened > c.mostOpened {
			t.Errorf("%s: %v after %d opens", name, needs, *tree.opened)
		}
	}
}

func FuzzScan(f *testing.F) {
	for _, files := range trees(f) {
		for name, file := range files {
			f.Add(filepath.Base(name), file.Data)
		}
	}
	f.Fuzz(func(t *testing.T, name string, text []byte) {
		if !fs.ValidPath(name) || name == "." {
			return
		}
		needs := Scan(Project{Files: fstest.MapFS{name: {Data: text}}, Dependencies: []string{name}})
		for i, need := range needs {
			if (need.Component == "nvcc") != (i == 0) || need.At.File != name || need.At.Line > strings.Count(string(text), "\n")+1 {
				t.Fatal(needs)
			}
		}
	})
}

func BenchmarkScan(b *testing.B) {
	folder := b.TempDir()
	python := strings.Repeat("def forward(self, x):\n    return self.layer(x)\n", 400)
	for i := range 5000 {
		name := filepath.Join(folder, fmt.Sprint("p", i%100), fmt.Sprint("m", i, ".py"))
		os.MkdirAll(filepath.Dir(name), 0o755)
		if err := os.WriteFile(name, []byte(python), 0o644); err != nil {
			b.Fatal(err)
		}
	}
	for b.Loop() {
		Scan(Project{Files: os.DirFS(folder)})
	}
}
