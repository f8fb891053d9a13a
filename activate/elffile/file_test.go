package elffile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gpuenv/testdata/standin"
)

func read(t *testing.T, name string, object standin.Object) *File {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	object.Write(t, path)
	f, err := Read(path)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

const deviceCode = `__attribute__((section(".nv_fatbin"), aligned(8))) const unsigned code[] = {
	0xba55ed50, 0x100001, 72, 0,  2, 32, 8, 0, 0, 0, 0, 90, 7, 7,  1, 32, 0, 0, 0, 0, 0x80004, 90,
	0, 0,  0xba55ed50, 0x100001, 32, 0,  2, 32, 0, 0, 0, 0, 0, 80};`

func sample(t testing.TB, flags ...string) standin.Object {
	provider := filepath.Join(t.TempDir(), "libp.so")
	standin.Object{Soname: "libp.so", Source: "int f(void) { return 1; } int data = 1;", SymbolVersion: "P_2"}.Write(t, provider)
	return standin.Object{
		Soname: "libcufft.so.11", Links: []string{provider}, RunPath: "$ORIGIN:/b", SymbolVersion: "MINE", Flags: flags,
		Source: deviceCode + `int f(void); extern int data; const char *late = "libnvrtc.so.12", *prose = "cannot load libcuda.so";
			int cufftGetVersion(int *v) { *v = 11201; return f() + data; }`,
	}
}

func TestFacts(t *testing.T) {
	for _, flags := range [][]string{{"-Wl,--hash-style=gnu", "-O2"}, {"-Wl,--hash-style=sysv"}} {
		f := read(t, "lib.so", sample(t, flags...))
		if !f.Native() || f.Soname != "libcufft.so.11" || f.Needed[0] != "libp.so" || f.RPath != nil || !slices.Equal(f.RunPath, []string{"$ORIGIN", "/b"}) {
			t.Errorf("%+v", f)
		}
		if code, err := f.GPUCode(); fmt.Sprint(code) != "{[sm_80 sm_90] [sm_90] 8.4}" || err != nil {
			t.Errorf("device code: %v, %v", code, err)
		}
		if names, err := f.LibraryNames(); !slices.Equal(names, []string{"libnvrtc.so.12"}) || err != nil {
			t.Errorf("names: %q, %v", names, err)
		}
		f.sections = sectionTable{} // as after sstrip
		symbols, err := f.Symbols()
		if err != nil {
			t.Fatal(err)
		}
		imports := slices.DeleteFunc(symbols.Imports(), func(i Import) bool { return i.Version != "P_2" || i.From != "libp.so" })
		if err := f.SortAsBound(imports); err != nil || len(imports) != 2 || imports[0].Name != "data" {
			t.Errorf("imports: %+v, %v", imports, err)
		}
		if !symbols.Defines("cufftGetVersion", "MINE") || !symbols.Defines("late", "") || symbols.Defines("late", "OTHER") || symbols.Defines("f", "") {
			t.Error("wrong definitions")
		}
	}
}

func TestVersion(t *testing.T) {
	for _, test := range []struct{ name, soname, source, want string }{
		{"libcudnn.so.8", "", "long cudnnGetVersion(void) { return 8907; }", "8.9.7"},
		{"libcudnn.so.9", "", "long cudnnGetVersion(void) { return 91002; }", "9.10.2"},
		{"libcudnn_cnn_infer.so.8", "", "const char cudnn_cnn_infer_version[4] = {1, 4, 8};", "8.4.1"},
		{"libcudnn.so.8", "", "long cudnnGetVersion(void) { return 8192; }", ""},
		{"libcudart.so.12", "", "static int real(int *v) { return *v = 12040, 0; } int cudaRuntimeGetVersion(int *v) { return real(v); }", "12.4"},
		{"libnccl.so.2", "", "int ncclGetVersion(int *v) { return *v = 22105, 0; }", "2.21.5"},
		{"libcublasLt.so.12.4.5.8", "libcublasLt.so.12", "long cublasLtGetVersion(void) { return 120405; }", "12.4.5.8"},
		{"libcublasLt.so.12.4.5.8", "libcublasLt.so.12", "long cublasLtGetVersion(void) { return 120103; }", "12.1.3"},
		{"libcublas.so.12", "", "", ""},
		{"libcudnn.so.8.0.0", "libcudnn.so.8", "", "8.0.0"},
		{"libcupti.so.2024.1.1", "libcupti.so.12", "", ""},
		{"libnvvm.so.4.0.0", "libnvvm.so.4", "", ""},
		{"libcuda.so.535.54.03", "libcuda.so.1", "", "535.54.03"},
		{"libcuda.so.1.1", "libcuda.so.1", "", ""},
	} {
		if test.soname == "" {
			test.soname = test.name
		}
		if got := read(t, test.name, standin.Object{Soname: test.soname, Source: test.source}).Version().String(); got != test.want {
			t.Errorf("%s with %q: got %q, want %q", test.name, test.source, got, test.want)
		}
	}
}

func TestStubsAndPrograms(t *testing.T) {
	driver := func(status string) standin.Object {
		return standin.Object{Soname: "libcuda.so.1", Source: "int cuInit(int flags) { return " + status + "; }"}
	}
	if !read(t, "a", driver("34")).IsStub() || !read(t, "a", driver("-1")).IsStub() || !read(t, "stubs/a", driver("0")).IsStub() || read(t, "a", driver("100")).IsStub() {
		t.Error("a stub is told by its status or its folder")
	}
	const main = "int main(void) { return 0; }"
	if !read(t, "a", standin.Object{Source: main, Flags: []string{"-static-pie"}}).StaticPIE() || read(t, "a", standin.Object{Source: main}).StaticPIE() {
		t.Error("static-pie")
	}
	tool := read(t, "ptxas", standin.Object{Source: `const char *banner = "Cuda compilation tools, release 12.4, V12.4.131";` + main})
	if got := ToolVersion(tool.Path).String(); got != "12.4.131" {
		t.Errorf("tool version %q", got)
	}
}

func TestOpenCV(t *testing.T) {
	const text = `\nGeneral configuration for OpenCV 4.9.0-dev ===\n  NVIDIA CUDA:   YES (ver 11.8, CUFFT CUBLAS FAST_MATH)\n    NVIDIA GPU arch:  86 75\n    NVIDIA PTX archs: 86\n\n  cuDNN:  YES (ver 8.9.6)\n`
	// The padding puts the marker across two reads.
	padding := strings.Repeat("x", scanStep-60)
	core := read(t, "libopencv_core.so.409", standin.Object{Soname: "libopencv_core.so.409", Source: `const char *text = "` + padding + text + `";`})
	for _, f := range []*File{core, read(t, "dnn", standin.Object{Soname: "libopencv_dnn.so.409", RPath: filepath.Dir(core.Path)})} {
		build, err := f.OpenCV()
		if want := "&{" + core.Path + " 4.9.0 11.8 8.9.6 {[sm_75 sm_86] [sm_86] }}"; fmt.Sprint(build) != want || err != nil {
			t.Errorf("got %v, %v", build, err)
		}
	}
	if build := parseOpenCV("", openCVMarker+"4.10.0 ==\n  NVIDIA CUDA: NO\n"); !build.CUDA.IsZero() || build.Version.String() != "4.10.0" {
		t.Errorf("a CPU build: %v", build)
	}
	if build, err := read(t, "a", standin.Object{Soname: "a"}).OpenCV(); build != nil || err != nil {
		t.Errorf("another library: %v, %v", build, err)
	}
}

func TestOtherFiles(t *testing.T) {
	dir := t.TempDir()
	standin.Tree{"empty": {}, "script": standin.Text("INPUT(libc.so.6)"), "folder/x": {}}.Write(t, dir)
	if err := syscall.Mkfifo(dir+"/pipe", 0o644); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"empty", "script", "folder", "pipe"} {
		if _, err := Read(dir + "/" + name); !errors.Is(err, ErrNotELF) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// readAll calls everything, and wants any error to name the file.
func readAll(t *testing.T, path string, data []byte) error {
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	f, err := Read(path)
	if err == nil {
		f.Version()
		f.IsStub()
		_, codeErr := f.GPUCode()
		_, namesErr := f.LibraryNames()
		symbols, symbolsErr := f.Symbols()
		if symbolsErr == nil {
			symbols.Defines("f", "")
			symbolsErr = f.SortAsBound(symbols.Imports())
		}
		err = errors.Join(codeErr, namesErr, symbolsErr)
	}
	if _, named := errors.AsType[*fs.PathError](err); err != nil && !named {
		t.Errorf("the error does not name the file: %v", err)
	}
	return err
}

func TestDamage(t *testing.T) {
	whole, path := sample(t, "-Wl,-z,noseparate-code,-z,norelro").File(t).Data, filepath.Join(t.TempDir(), "lib.so")
	for size := 0; size < len(whole)/2; size += 37 {
		if readAll(t, path, whole[:size]) == nil {
			t.Errorf("cut to %d bytes, it gives no error", size)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 1500 {
		data := bytes.Clone(whole)
		for range 1 + random.IntN(20) {
			data[random.IntN(len(data))] = byte(random.IntN(2) * random.IntN(256))
		}
		_ = readAll(t, path, data)
	}
}

func FuzzRead(f *testing.F) {
	f.Add(sample(f, "-Wl,-z,noseparate-code,-z,norelro").File(f).Data)
	path := filepath.Join(f.TempDir(), "lib.so")
	f.Fuzz(func(t *testing.T, data []byte) { _ = readAll(t, path, data) })
}
