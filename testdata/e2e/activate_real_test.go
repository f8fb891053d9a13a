package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gpuenv/testdata/standin"
)

// worldOnRealIndex serves GPUENV_TEST_INDEX on loopback, and skips unless it has an archive for each pattern.
func worldOnRealIndex(t *testing.T, archives ...string) *world {
	for _, pattern := range append(archives, "cuda_cudart-*") {
		realArchivePath(t, pattern)
	}
	w := newWorld(t)
	index, _ := filepath.Abs(os.Getenv("GPUENV_TEST_INDEX"))
	w.setenv("GPUENV_INDEX", w.serve(index))
	return w
}

func realArchivePath(t *testing.T, pattern string) string {
	index := os.Getenv("GPUENV_TEST_INDEX")
	found, _ := filepath.Glob(filepath.Join(index, "*/redist/*/*", pattern+".tar.xz"))
	if index == "" || len(found) == 0 {
		t.Skipf("GPUENV_TEST_INDEX has no %s", pattern)
	}
	path, _ := filepath.Abs(found[0])
	return path
}

func (w *world) unpackReal(pattern, dir string) {
	w.check(os.MkdirAll(w.path(dir), 0o755))
	w.run("tar", "-C", dir, "--strip-components=1", "-xf", realArchivePath(w.t, pattern))
}

const nvjpegProgram = `#include <cuda_runtime.h>
#include <nvjpeg.h>
#include <stdio.h>
#ifdef __CUDACC__
__global__ void kernel(int *x) { *x = 1; }
#endif
int main() {
	int runtime = 0, major = 0;
	cudaRuntimeGetVersion(&runtime);
	nvjpegGetProperty(MAJOR_VERSION, &major);
	printf("cudart %d nvjpeg %d\n", runtime, major);
	FILE *maps = fopen("/proc/self/maps", "r");
	for (int c; (c = fgetc(maps)) != EOF;) putchar(c);
}
`

const cmakeProject = `cmake_minimum_required(VERSION 3.21)
project(demo C CXX)
set(CMAKE_CUDA_ARCHITECTURES 80)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
find_package(CUDAToolkit 12.4 REQUIRED)
add_executable(device k.cu)
target_link_libraries(device CUDA::nvjpeg)
set_property(TARGET device PROPERTY CUDA_SEPARABLE_COMPILATION ON)
install(TARGETS device)
add_subdirectory(host)
add_library(shared SHARED empty.c)
add_executable(pie empty.c)
target_link_options(pie PRIVATE -static-pie)
`

func TestRealToolkitBuildsProgramsThatRunOutside(t *testing.T) {
	needTools(t, "g++", "cmake", "make", "pkg-config", "readelf")
	for name, folders := range map[string][2]string{"plain": {"project", "store"}, "spaces": {"my project", "the store"}, "quotes": {`it's my, "project"`, "it's a store"}} {
		t.Run(name, func(t *testing.T) {
			w := worldOnRealIndex(t, "cuda_nvcc-*-12.4*", "libnvjpeg-*-12.3*")
			source := w.path("../source")
			w.dir = w.path("../" + folders[0])
			w.setenv("GPUENV_HOME", w.path("../"+folders[1]))
			w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\nnvcc = \"*\"\nnvjpeg = \"*\"\n")
			for file, text := range map[string]string{
				"k.cu": nvjpegProgram, "host/k.cpp": nvjpegProgram, "empty.c": "int main(void) { return 0; }\n", "CMakeLists.txt": cmakeProject,
				"host/CMakeLists.txt": "add_executable(host k.cpp)\ntarget_link_libraries(host CUDA::cudart CUDA::nvjpeg CUDA::cuda_driver -Wl,--as-needed)\n",
			} {
				w.write(filepath.Join(source, file), text)
			}

			w.run("gpuenv", "run", "--", "nvcc", source+"/k.cu", "-cudart", "shared", "-lnvjpeg", "-o", "by-nvcc")
			w.run("gpuenv", "run", "--", "nvcc", source+"/k.cu", "-lnvjpeg", "-o", "static-runtime")
			w.run("gpuenv", "run", "sh", "-c", `eval "g++ ../source/host/k.cpp $(pkg-config --cflags --libs nvjpeg cudart-12.4) -o by-pkg-config"`)
			w.run("gpuenv", "run", "cmake", "-S", source, "-B", "../build", "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed")
			w.run("gpuenv", "run", "cmake", "--build", "../build")
			w.run("cmake", "--install", "../build", "--prefix", "../installed")

			fromStore := regexp.QuoteMeta(w.getenv("GPUENV_HOME")) + "/store/.*/"
			loaded := []string{"^cudart 12040 nvjpeg 12$", fromStore + "libcudart.so.12.4.127$", fromStore + "libnvjpeg.so.12.3.1.117$"}
			w.match(w.run("gpuenv", "run", "./by-nvcc"), loaded...)
			w.match(w.run("./static-runtime"), loaded[0])
			// A later lock makes another view, and gc takes the first.
			w.run("gpuenv", "add", "nvtx")
			w.run("gpuenv", "sync")
			w.run("gpuenv", "store", "gc")
			for _, program := range []string{"./by-nvcc", "./by-pkg-config", "../build/device", "../installed/bin/device", "../build/host/host"} {
				w.match(w.run(program), loaded...)
				w.match(w.run("readelf", "-d", program), `\(RPATH\) .*\[`+regexp.QuoteMeta(w.path(".gpuenv/default/lib"))+`:?\]`, "!RUNPATH")
			}
			w.run("../build/pie")
			w.match(w.run("readelf", "-d", "../build/libshared.so"), "!PATH")
		})
	}
}

func TestRealCMakeBuildFolderOutlivesItsLock(t *testing.T) {
	needTools(t, "g++", "cmake", "make")
	w := worldOnRealIndex(t, "cuda_nvcc-*-12.4*", "libnvjpeg-*-12.3*", "libcurand-*")
	w.dir = w.path("../my project")
	w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\nnvcc = \"*\"\nnvjpeg = \"*\"\n")
	w.write("k.cu", nvjpegProgram)
	lists := `cmake_minimum_required(VERSION 3.21)
set(CMAKE_CUDA_ARCHITECTURES 80)
project(demo CXX CUDA)
find_package(CUDAToolkit REQUIRED)
find_program(ASSEMBLER ptxas REQUIRED)
set(HOME_OF_CUDA "$ENV{CUDA_HOME}" CACHE PATH "")
add_executable(device k.cu)
target_link_libraries(device CUDA::nvjpeg)
`
	w.write("CMakeLists.txt", lists)
	w.run("gpuenv", "run", "sh", "-c", "cmake -B build . && cmake --build build")
	w.match(w.read("build/CMakeCache.txt"), "!/store/v1/")

	w.run("gpuenv", "add", "curand")
	w.run("gpuenv", "sync")
	w.match(w.run("gpuenv", "store", "gc"), "1 view")
	w.write("k.cu", "#include <curand.h>\n"+nvjpegProgram)
	w.write("CMakeLists.txt", lists+"target_link_libraries(device CUDA::curand)\n")
	w.run("gpuenv", "run", "cmake", "--build", "build")
	w.match(w.run("build/device"), "^cudart 12040 nvjpeg 12$")
}

func TestRealCuDNNBeatsTheCallersCopy(t *testing.T) {
	needTools(t, "tar", "xz")
	w := worldOnRealIndex(t, "cudnn-*-8.9.7.29_cuda12*", "libcublas-*-12.4*")
	w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\ncudnn = \"8.9.7\"\n")
	standin.Files(t, "cudnn=8.7.0.84@12").Write(t, w.path("other"))
	w.setenv("LD_LIBRARY_PATH", w.path("other/lib"))
	check := []string{"probe", "libcudnn.so", "call:cudnnGetVersion", "call:cudnnCnnInferVersionCheck"}
	w.match(w.run(check[0], check[1:]...), "cudnnGetVersion = 8700")
	w.match(w.run("gpuenv", append([]string{"run"}, check...)...), "cudnnGetVersion = 8907\ncudnnCnnInferVersionCheck = 0", "/store/.*libcudnn_ops_infer.so.8.9.7", "!/other/")

	t.Run("beside cuDNN 9", func(t *testing.T) {
		realArchivePath(t, "cudnn-*-9.10.2*")
		w.write("gpuenv.toml", "[libraries]\ncuda = \"12.4\"\ncudnn = [\"8\", \"9\"]\n")
		eight, nine := "libcudnn.so.8 call:cudnnGetVersion call:cudnnCnnInferVersionCheck ", "libcudnn.so.9 call:cudnnGetVersion call:cudnnCnnVersionCheck "
		for _, order := range []string{eight + nine, nine + eight} {
			w.match(w.run("gpuenv", strings.Fields("run probe "+order)...),
				"= 8907\ncudnnCnnInferVersionCheck = 0", "= 91002\ncudnnCnnVersionCheck = 0", "libcudnn_cnn.so.9.10.2", "!/other/")
		}
	})
}

// installRealTorch gives a conda prefix's PyTorch the shape of a wheel, with cuDNN 8.4.1 as nvidia-cudnn-cu11.
func (w *world) installRealTorch(prefix string) {
	python := "python3.11"
	if sites, _ := filepath.Glob(prefix + "/lib/python3.??/site-packages/torch"); len(sites) > 0 {
		python = filepath.Base(filepath.Dir(filepath.Dir(sites[0])))
	}
	needTools(w.t, python, "patchelf", "tar", "xz")
	w.unpackReal("cudnn-*-8.4.1*", "../cudnn")
	w.run(python, "-m", "venv", "--without-pip", ".venv")
	w.run("sh", "-ec", fmt.Sprintf(`
		from=$0/lib/%[1]s/site-packages; cudnn=$PWD/../cudnn; cd .venv/lib/%[1]s/site-packages
		cp -rL "$from"/torch "$from"/torchgen "$from"/torch-*-info "$from"/typing_extensions.py .
		for library in "$0"/lib/*.so*; do
			case ${library##*/} in libcudnn* | libpython*) continue ;; esac
			[ -e "torch/lib/${library##*/}" ] || ln -s "$library" torch/lib/
		done
		for library in libtorch_cuda libtorch_python; do
			patchelf --force-rpath --set-rpath '$ORIGIN/../../nvidia/cudnn/lib:$ORIGIN' torch/lib/$library.so
		done
		info=nvidia_cudnn_cu11-8.4.1.50.dist-info
		mkdir -p nvidia/cudnn/lib $info
		cp -L "$cudnn"/lib/*.so.8 nvidia/cudnn/lib; rm -r "$cudnn"
		printf 'Name: nvidia-cudnn-cu11\nVersion: 8.4.1.50\n' > $info/METADATA
		for file in nvidia/cudnn/lib/*; do echo "$file,,$(wc -c < $file)"; done > $info/RECORD`, python), prefix)
}

func TestRealPyTorchGetsTheLockedCuDNN(t *testing.T) {
	prefix := os.Getenv("GPUENV_TEST_TORCH")
	if prefix == "" {
		t.Skip("GPUENV_TEST_TORCH is not set")
	}
	w := worldOnRealIndex(t, "cudnn-*-8.9.7.29_cuda11*", "libcublas-*-11.11*")
	w.installRealTorch(prefix)
	w.setenv("PYTHONDONTWRITEBYTECODE", "1")
	w.write("gpuenv.toml", "[frameworks]\ntorch = \"2.3.1+cu118\"\n[libraries]\ncudnn = \"8.9.7\"\n")
	w.write("check.py", `import ctypes, torch
print("cudnn", torch.backends.cudnn.version(), "check", ctypes.CDLL("libcudnn.so.8").cudnnAdvTrainVersionCheck())
print(*sorted({line.split()[-1] for line in open("/proc/self/maps") if "libcu" in line}), sep="\n")
`)
	describe := func() string {
		return w.run("sh", "-c", `find .venv -printf '%p %y %m %l\n' | sort; find .venv -type f | sort | xargs -d '\n' cksum`)
	}
	installed := describe()
	const refusal = `cuDNN version incompatibility: PyTorch was compiled\s+against \(8, 9, 7\) but found runtime version \(8, 4, 1\)`
	w.match(w.exits(1, ".venv/bin/python", "check.py").stderr, refusal)

	got := w.exits(0, "gpuenv", "run", "python", "check.py")
	t.Log(got.stderr, got.stdout)
	w.match(got.stdout, "^cudnn 8907 check 0$", "/store/.*libcudnn_adv_train.so.8.9.7$", "!/.venv/.*libcudnn")

	w.run("gpuenv", "restore")
	if describe() != installed {
		t.Error("restore did not give the virtualenv back as it was")
	}
	w.match(w.exits(1, ".venv/bin/python", "check.py").stderr, refusal)
	if isolated := w.finish(w.command("gpuenv", "run", "--isolate", "python", "check.py")); !strings.Contains(isolated.stderr, "namespace") {
		w.match(isolated.stdout+isolated.stderr, "^cudnn 8907 check 0$")
	}
}
