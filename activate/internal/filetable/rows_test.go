package main

import (
	"slices"
	"strings"
	"testing"
)

func TestRowsNameFilesAsBuildsDo(t *testing.T) {
	rows := slices.Concat(
		rowsOf("nvtx", 13, "wheel", []string{"nvidia/cu13/include/nvtx3/nvToolsExt.h", "nvidia/cu13/include/__init__.py", "nvidia/cu13/include/"}),
		rowsOf("cccl", 13, "wheel", []string{"nvidia/cu13/include/cccl/cuda/std/array", "nvidia/cu13/include/cccl/cuda/std/bit"}),
		rowsOf("cudart", 12, "conda", []string{"lib/stubs/libcuda.so", "lib/libcudart.so.12.4", "lib/libcudart_static.a", "lib/pkgconfig/libx.pc"}),
	)
	const module = "CUDA::cudart CUDA::cudart_static CUDA::cuda_driver CUDA::nvtx3 CUDA::gone\nimport_lib(cuda_driver ALT cuda)\n<nvtx3/nvToolsExt.h>"
	targets, unknown := targetRows(module, "cmake", rows)
	_, got, _ := strings.Cut(encode(append(rows, targets...)), "names\n")
	const want = "cudart\t12\tconda\t-lcuda -lcudart -lcudart_static\n" +
		"cudart\t12\tcmake\tCUDA::cuda_driver CUDA::cudart\n" +
		"cccl\t13\twheel\tcuda/std/\n" +
		"nvtx\t13\twheel\tnvtx3/nvToolsExt.h\n" +
		"nvtx\t13\tcmake\tCUDA::nvtx3\n"
	if got != want || !slices.Equal(unknown, []string{"CUDA::gone"}) {
		t.Errorf("unknown %s, and\n%s", unknown, got)
	}
}
