package view

import (
	"path"
	"slices"
	"strings"
	"testing"

	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
	"gpuenv/store"
)

// source takes files as PATH or PATH>TARGET.
func source(name, release string, cuda nvidia.Major, files string) Source {
	s := Source{Component: lockfile.Component{Name: name, Version: version.MustParse(release), CUDA: cuda}}
	for _, file := range strings.Fields(files) {
		name, link, _ := strings.Cut(file, ">")
		s.Files = append(s.Files, store.File{Path: name, Link: link})
	}
	return s
}

// follow says where a name leads: "VERSION PATH" in an archive, an absolute path, "text", or "".
func follow(l *Layout, name string) string {
	for _, share := range append(l.Shares, Share{Entries: l.Common}) {
		for _, e := range share.Entries {
			rest, below := strings.CutPrefix(name+"/", e.Path+"/")
			switch {
			case !below:
			case e.File != nil:
				return share.Component.Version.String() + " " + e.File.Path
			case e.Text != "":
				return "text"
			case path.IsAbs(e.Link):
				return e.Link
			default:
				return follow(l, path.Join(path.Dir(e.Path), e.Link, rest))
			}
		}
	}
	return ""
}

func check(t *testing.T, l *Layout, want map[string]string) {
	t.Helper()
	for name, target := range want {
		if got := follow(l, name); got != target {
			t.Errorf("%s leads to %q, want %q", name, got, target)
		}
	}
	for _, e := range l.Entries() {
		if e.Link != "" && follow(l, e.Path) == "" && e.Path != "lib64" && !strings.HasPrefix(e.Path, "extras/") && !l.tree.folders[path.Join(path.Dir(e.Path), e.Link)] {
			t.Errorf("%s is a link to nothing", e.Path)
		}
	}
	if _, _, err := store.Open(t.TempDir(), nil).FindView(l.Entries()); err != nil {
		t.Error(err)
	}
}

func TestEveryNameOfALibrary(t *testing.T) {
	l := Lay(11, []Source{
		source("cudnn", "9.10.2.21", 11, "LICENSE lib/libcudnn.so.9.10.2 lib/libcudnn.so.9>libcudnn.so.9.10.2 lib/libcudnn_static.a>libcudnn_static_v9.a"),
		source("cupti", "11.8.87", 11, "LICENSE extras/CUPTI/include/cupti.h extras/CUPTI/lib64/libcupti.so.2022.3.0 extras/CUPTI/lib64/libcupti.so.11.8>libcupti.so.2022.3.0"),
		source("cudart", "11.8.89", 11, "version.txt include/cuda.h lib64/libcudart.so.11.8.89 lib64/stubs/libcuda.so pkg-config/cudart-11.8.pc pkg-config/cuda-11.8.pc"),
	})
	const cudnn = "9.10.2.21 lib/libcudnn.so.9.10.2"
	check(t, l, map[string]string{
		"lib/libcudnn.so": cudnn, "lib/libcudnn.so.9.10": cudnn, "lib64/libcudnn.so.9.10.2.21": cudnn, "lib/libcudnn_static.a": "",
		"lib/libcudart.so.11.0": "11.8.89 lib64/libcudart.so.11.8.89", "lib/libcuda.so": "", "lib64/stubs/libcuda.so": "11.8.89 lib64/stubs/libcuda.so",
		"extras/CUPTI/lib64/libcupti.so": "11.8.87 extras/CUPTI/lib64/libcupti.so.2022.3.0", "extras/CUPTI/include/cupti.h": "11.8.87 extras/CUPTI/include/cupti.h",
		"licenses/cudnn-9.10.2.21/LICENSE": "9.10.2.21 LICENSE", "licenses/cupti-11.8.87/LICENSE": "11.8.87 LICENSE",
		"lib/pkgconfig/cudart-11.8.pc": "text", "lib/pkgconfig/cudnn.pc": "text", "lib/pkgconfig/cuda-11.8.pc": "text", "version.txt": "",
	})
	if text := l.PkgConfig("/p", "-Wl,x")["cuda.pc"]; !strings.Contains(text, "Libs: -L${libdir}/stubs -lcuda -Wl,x\n") {
		t.Errorf("cuda.pc:\n%s", text)
	}
}

func TestSeveralMajors(t *testing.T) {
	eleven := source("cublas", "11.11.3.6", 11, "include/cublas.h include/old.h lib/libcublas.so.11 lib/libcublas.so>libcublas.so.11")
	twelve := source("cublas", "12.4.5.8", 12, "include/cublas.h lib/libcublas.so.12 lib/libcublas.so>libcublas.so.12")
	const tools = "bin/nvcc bin/ptxas include/crt/host_config.h nvvm/libdevice/libdevice.10.bc nvvm/lib64/libnvvm.so.4"
	jit := source("nvcc", "11.8.89", 11, tools)
	jit.JITOnly, eleven.Unversioned = true, true

	l := Lay(12, []Source{eleven, twelve, jit, source("nvcc", "12.4.131", 12, tools)})
	check(t, l, map[string]string{
		"lib/libcublas.so": "11.11.3.6 lib/libcublas.so.11", "lib64/libcublas.so": "12.4.5.8 lib/libcublas.so.12", "lib64/libcublas.so.11": "11.11.3.6 lib/libcublas.so.11",
		"include/cublas.h": "12.4.5.8 include/cublas.h", "include/old.h": "",
		"bin/ptxas": "12.4.131 bin/ptxas", "cuda-11/bin/ptxas": "11.8.89 bin/ptxas", "cuda-11/bin/nvcc": "",
	})
	if l.JITRoot != "cuda-11" {
		t.Errorf("run-time compilers get %q", l.JITRoot)
	}

	l = Lay(11, []Source{eleven, twelve, jit})
	check(t, l, map[string]string{
		"lib64/libcublas.so": "11.11.3.6 lib/libcublas.so.11", "include/cublas.h": "11.11.3.6 include/cublas.h",
		"bin/nvcc": "", "include/crt/host_config.h": "11.8.89 include/crt/host_config.h",
		"bin/ptxas": "11.8.89 bin/ptxas", "lib/libnvvm.so.4": "11.8.89 nvvm/lib64/libnvvm.so.4",
	})
}

func TestFoldersForEachCUDA(t *testing.T) {
	const files = "lib/10.2/libcutensor.so.1 lib/11.0/libcutensor.so.1 lib/11/libcutensor.so.1 lib/11/libcutensor.so>libcutensor.so.1 lib/12/libcutensor.so.1"
	for cuda, folder := range map[nvidia.Major]string{11: "11", 12: "12", 13: "12"} {
		check(t, Lay(13, []Source{source("cutensor", "1.7.0.1", cuda, files)}), map[string]string{
			"lib/libcutensor.so": "1.7.0.1 lib/" + folder + "/libcutensor.so.1", "lib/11.0/libcutensor.so.1": "",
		})
	}
}

func TestArchivesOfOtherShapes(t *testing.T) {
	const target = "targets/x86_64-linux-gnu/"
	check(t, Lay(12, []Source{
		source("tensorrt", "10.3.0", 0, "bin>"+target+"bin lib>"+target+"lib include/NvInfer.h python/tensorrt.whl "+target+"include>../../include "+
			target+"bin/trtexec "+target+"lib/libnvinfer.so.10.3.0 "+target+"lib/libnvinfer.so.10>libnvinfer.so.10.3.0 "+target+"lib/stubs/libnvinfer.so"),
		source("flat", "2.1.0", 0, "libflat.so.2.1.0 EULA.txt"),
		source("hostile", "1", 0, "lib/stubs>../python include/NvInfer.h/x loop/a>b loop/b>a python/x"),
	}), map[string]string{
		"lib/libnvinfer.so": "10.3.0 " + target + "lib/libnvinfer.so.10.3.0", "bin/trtexec": "10.3.0 " + target + "bin/trtexec",
		"include/NvInfer.h": "10.3.0 include/NvInfer.h", "python/tensorrt.whl": "10.3.0 python/tensorrt.whl",
		"lib/libflat.so.2": "2.1.0 libflat.so.2.1.0", "licenses/flat-2.1.0/EULA.txt": "2.1.0 EULA.txt", "loop/a": "",
	})
}

func TestWheelsReplaceOnlyTheArchivesLibraries(t *testing.T) {
	cudart := source("cudart", "12.4.127", 12, "include/cuda.h lib/libcudart.so.12.4.127 lib/libcudart.so.12>libcudart.so.12.4.127 lib/libcudart_static.a")
	cudart.InPlace = map[string]string{"lib/libcudart.so.12": "/venv/libcudart.so.12", "include/cuda.h": "/venv/cuda.h"}
	check(t, Lay(12, []Source{cudart}), map[string]string{
		"lib/libcudart.so": "/venv/libcudart.so.12", "lib/libcudart.so.12.4.127": "/venv/libcudart.so.12",
		"include/cuda.h": "12.4.127 include/cuda.h", "lib/libcudart_static.a": "12.4.127 lib/libcudart_static.a",
	})
}

func TestMasksAreOnlyMissingPartsOfWhatIsThere(t *testing.T) {
	var parts string
	for _, part := range strings.Fields("graph ops cnn adv heuristic engines_precompiled engines_runtime_compiled") {
		parts += " lib/libcudnn_" + part + ".so.9"
	}
	l := Lay(12, []Source{
		source("cudnn", "9.20.0", 12, "lib/libcudnn.so.9"+parts),
		source("cublas", "12.4.5.8", 12, "lib/libcublas.so.12 lib/libcublasLt.so.12"),
		source("nccl", "2.21.5", 12, ""),
	})
	var want []string
	for _, stem := range []string{"libcudnn_engines_tensor_ir", "libcudnn_new"} {
		want = append(want, stem+".so", stem+".so.9", stem+".so.9.20", stem+".so.9.20.0")
	}
	if got := l.Masks([]string{"libcudnn_new.so.9", "libcudnn_ops_infer.so.8", "libcudnn_ops.so.9", "libnvblas.so.12", "libnccl.so.2"}); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
