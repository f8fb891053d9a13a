package loader

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// The program takes pairs of a caller and a name, opens each name from inside its caller, and lists what is loaded.
const programSource = `#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
static int show(struct dl_phdr_info *info, size_t size, void *data) { if (strchr(info->dlpi_name, '/') || strstr(info->dlpi_name, "lib")) puts(info->dlpi_name); return 0; }
int main(int argc, char **argv) {
	void *last = NULL;
	for (int i = 1; i + 1 < argc; i += 2) {
		int flags = RTLD_NOW | (strstr(argv[i], "global") ? RTLD_GLOBAL : 0);
		void *(*from)(const char *, int) = last && strstr(argv[i], "library") ? dlsym(last, "open_from") : NULL;
		last = from ? from(argv[i + 1], flags) : dlopen(argv[i + 1], flags);
		if (!last) { printf("failed at step %d\n", i / 2); return 0; }
	}
	return dl_iterate_phdr(show, NULL);
}`

const librarySource = `void *dlopen(const char *, int);
void *open_from(const char *name, int flags) { void *volatile handle = dlopen(name, flags); return handle; }
`

// blanks are compiled once, with placeholders in their dynamic sections that each tree fills in.
type blanks struct {
	program, plain, user []byte
	providers            [][]byte
}

var (
	neededBlanks = []string{"libNEEDED_______0", "libNEEDED_______1", "libNEEDED_______2"}
	sonameBlank  = "libSONAME________"
	pathBlank    = strings.Repeat("P", 900)
)

func compileBlanks(t *testing.T) blanks {
	library := func(source, symbolVersion string, links ...string) []byte {
		return standin.Object{Soname: sonameBlank, Source: librarySource + source, Needs: neededBlanks, RPath: pathBlank, SymbolVersion: symbolVersion, Links: links}.File(t).Data
	}
	const old, recent = "int f(void) { return 1; }\n", "int f(void) { return 1; }\nint g(void) { return 2; }\n"
	linked := filepath.Join(t.TempDir(), "libv.so")
	standin.Object{Soname: "libv.so", Source: recent, SymbolVersion: "V2"}.Write(t, linked)
	return blanks{
		program:   standin.Object{Source: programSource, Needs: neededBlanks, RPath: pathBlank}.File(t).Data,
		plain:     library("", ""),
		user:      library("int g(void);\nint use(void) { return g(); }\n", "", linked),
		providers: [][]byte{library(recent, "V2"), library(recent, "V2"), library(recent, "V2"), library(old, "V2"), library(recent, "V1")},
	}
}

type dynamic struct {
	soname   string
	needed   []string
	path     string
	pathTag  elf.DynTag
	noSystem bool
}

// fill returns a copy of a blank with its placeholders replaced, and the entries that are left over disabled.
func fill(t *testing.T, blank []byte, d dynamic) []byte {
	data := bytes.Clone(blank)
	file, err := elf.NewFile(bytes.NewReader(blank))
	if err != nil {
		t.Fatal(err)
	}
	names := data[file.Section(".dynstr").Offset:]
	const ignored = 0x6000_0042
	section := file.Section(".dynamic")
	for entry := range slices.Chunk(data[section.Offset:][:section.Size], 16) {
		tag, value := elf.DynTag(binary.LittleEndian.Uint64(entry)), binary.LittleEndian.Uint64(entry[8:])
		var text string
		switch tag {
		case elf.DT_FLAGS_1:
			if d.noSystem {
				binary.LittleEndian.PutUint64(entry[8:], value|uint64(elf.DF_1_NODEFLIB))
			}
			continue
		case elf.DT_SONAME:
			text = d.soname
		case elf.DT_RPATH:
			text, tag = d.path, d.pathTag
		case elf.DT_NEEDED:
			if !bytes.HasPrefix(names[value:], []byte("libNEEDED")) {
				continue
			}
			if len(d.needed) > 0 {
				text, d.needed = d.needed[0], d.needed[1:]
			}
		default:
			continue
		}
		if text == "" {
			tag = ignored
		}
		copy(names[value:], text+"\x00")
		binary.LittleEndian.PutUint64(entry, uint64(tag))
	}
	return data
}

// tree is one random set of folders, a program and a way to run it.
type tree struct {
	*rand.Rand
	root   string
	launch Launch
	steps  []string
}

var (
	folders = []string{"a", "b", "c", "d/deep", "e"}
	// libm.so.6 also comes from the machine's own cache.
	names = []string{"liba.so", "libb.so.1", "libc2.so", "libd.so.8", "libv.so", "libm.so.6"}
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func (r *tree) searchPath(origin bool) string {
	var entries []string
	for range 1 + r.IntN(4) {
		folder := pick(r.Rand, append(folders, "link", "link/..", "absent")...)
		choices := []string{r.root + "/" + folder, r.root + "/" + folder + "/", "../" + folder, ""}
		if origin {
			choices = append(choices, "$ORIGIN", "$ORIGIN/../"+folder, "${ORIGIN}/../"+folder)
		}
		entries = append(entries, pick(r.Rand, choices...))
	}
	return strings.Join(entries, ":")
}

func (r *tree) dynamic(soname string, needs int) dynamic {
	d := dynamic{soname: pick(r.Rand, soname, soname, soname, soname, soname, "", pick(r.Rand, names[:4]...)), pathTag: pick(r.Rand, elf.DT_RPATH, elf.DT_RUNPATH), noSystem: r.IntN(10) == 0}
	for range r.IntN(needs + 1) {
		d.needed = append(d.needed, pick(r.Rand, names...))
	}
	if r.IntN(4) > 0 {
		d.path = r.searchPath(true)
	}
	return d
}

func (r *tree) library(t *testing.T, b blanks, name string) standin.File {
	blank := pick(r.Rand, b.plain, b.plain, b.plain, b.user)
	if name == "libv.so" {
		blank = pick(r.Rand, b.providers...)
	}
	data := fill(t, blank, r.dynamic(name, 2))
	switch r.IntN(60) {
	case 0:
		return standin.Text(strings.Repeat("not a library\n", 9))
	case 1, 2:
		return standin.File{Link: name} // a loop
	case 3, 4, 5, 6, 7, 8:
		if name != "libv.so" {
			return standin.File{Link: r.root + "/" + pick(r.Rand, folders...) + "/" + pick(r.Rand, name, name, "liba.so")}
		}
	case 9, 10, 11:
		data[elf.EI_CLASS] = byte(elf.ELFCLASS32)
	case 12, 13, 14:
		binary.LittleEndian.PutUint16(data[18:], uint16(elf.EM_RISCV))
	}
	return standin.File{Data: data}
}

func plant(t *testing.T, b blanks, root string, seed uint64) *tree {
	r := &tree{Rand: rand.New(rand.NewPCG(seed, 1)), root: root}
	files := standin.Tree{"link": {Link: "d/deep"}, "run/program": {Link: "../a/program"}}
	files["a/program"] = standin.File{Data: fill(t, b.program, dynamic{needed: r.dynamic("", 1).needed, path: pick(r.Rand, "", r.searchPath(true)), pathTag: pick(r.Rand, elf.DT_RPATH, elf.DT_RUNPATH)}), Executable: true}
	for _, folder := range folders {
		files[folder+"/keep"] = standin.Text("")
		for _, name := range names {
			if r.IntN(10) < 7 {
				files[folder+"/"+name] = r.library(t, b, name)
			}
		}
	}
	files.Write(t, root)
	r.launch = Launch{Program: root + "/run/program", Dir: root + "/e"}
	if r.IntN(8) > 0 {
		r.launch.LibraryPath = r.searchPath(r.IntN(4) == 0) + pick(r.Rand, ":", ";") + r.searchPath(false)
	}
	if r.IntN(6) == 0 {
		r.launch.Preload = pick(r.Rand, "", root+"/b/") + pick(r.Rand, names[:4]...)
	}
	for range 1 + r.IntN(3) {
		name := pick(r.Rand, "", "", root+"/"+pick(r.Rand, folders...)+"/") + pick(r.Rand, names[:5]...)
		r.steps = append(r.steps, pick(r.Rand, "program", "library", "library")+pick(r.Rand, "", "", " global"), name)
	}
	return r
}

func (r *tree) real() []string {
	cmd := exec.Command(r.launch.Program, r.steps...)
	cmd.Dir, cmd.Env = r.launch.Dir, []string{"LD_BIND_NOW=1", "LD_LIBRARY_PATH=" + r.launch.LibraryPath, "LD_PRELOAD=" + r.launch.Preload}
	output, err := cmd.Output()
	if err != nil {
		return []string{"failed at the start"}
	}
	return r.identify(strings.Split(strings.TrimSpace(string(output)), "\n"))
}

func (r *tree) modelled(t *testing.T, rules map[Rule]int) []string {
	p := NewSystem().Start(r.launch)
	if !sound(t, p) {
		return []string{"failed at the start"}
	}
	var last *Object
	for i, step := range slices.Collect(slices.Chunk(r.steps, 2)) {
		if !strings.Contains(step[0], "library") || last != nil && !strings.HasPrefix(r.identify([]string{last.Name})[0], r.root) {
			last = nil
		}
		if last = p.Open(step[1], last, strings.Contains(step[0], "global")).Winner; last == nil || !sound(t, p) {
			return []string{fmt.Sprint("failed at step ", i)}
		}
	}
	var paths []string
	for _, o := range p.Objects[2:] { // after the program and its interpreter
		paths = append(paths, o.Name)
		rules[o.Found.Decider.Rule]++
	}
	return r.identify(paths)
}

func sound(t *testing.T, p *Process) bool {
	for _, o := range p.Objects {
		undefined, err := p.Undefined(o)
		if err != nil {
			t.Fatal(err)
		}
		if _, whole := o.Closure(); !whole || len(undefined) > 0 {
			return false
		}
	}
	return true
}

// identify names each file by its real folder and the name that it was opened under.
func (r *tree) identify(paths []string) (all []string) {
	for _, path := range paths {
		if strings.HasPrefix(path, "failed") {
			return paths
		}
		if !filepath.IsAbs(path) {
			path = r.launch.Dir + "/" + path
		}
		dir, name := filepath.Split(path)
		if dir, _ = filepath.EvalSymlinks(dir); !strings.HasPrefix(name, "ld-linux") {
			all = append(all, filepath.Join(dir, name))
		}
	}
	return all
}

func TestModelAgreesWithTheLoader(t *testing.T) {
	t.Setenv("GPUENV_SYSROOT", "")
	const trees = 600
	b, rules, loaded := compileBlanks(t), map[Rule]int{}, 0
	base, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for seed := range uint64(trees) {
		r := plant(t, b, filepath.Join(base, "t"), seed)
		want, got := r.real(), r.modelled(t, rules)
		if !slices.Equal(got, want) {
			t.Errorf("seed %d: %+v %q\nld.so: %q\nmodel: %q", seed, r.launch, r.steps, want, got)
		}
		if !strings.HasPrefix(want[0], "failed") {
			loaded++
		}
		if err := os.RemoveAll(r.root); err != nil {
			t.Fatal(err)
		}
	}
	t.Logf("%d of %d trees loaded in full; files by rule: %v", loaded, trees, rules)
	if loaded < 150 || loaded > trees-50 {
		t.Errorf("%d trees loaded in full: too few successes or failures were compared", loaded)
	}
	for _, rule := range []Rule{ByPath, RPath, LibraryPath, RunPath, Cache} {
		if rules[rule] < 10 {
			t.Errorf("%s decided only %d times", rule, rules[rule])
		}
	}
}
