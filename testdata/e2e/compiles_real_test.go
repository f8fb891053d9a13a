package e2e

import "testing"

const profiledProject = `cmake_minimum_required(VERSION 3.25)
project(dice LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)
add_executable(dice src/dice.cu)
target_link_libraries(dice CUDA::curand CUDA::nvToolsExt)
`

const profiledProgram = `#include <cstdio>
#include <cuda_profiler_api.h>
#include <curand.h>
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else // an index that is made from conda-forge's packages may have only NVTX's library
extern "C" int nvtxRangePushA(const char *);
#endif
__global__ void roll(int *face) { *face = 4; }
int main() {
	int curand = 0;
	nvtxRangePushA("dice");
	cudaProfilerStart();
	curandGetVersion(&curand);
	printf("curand %d for %d\n", curand, __CUDA_ARCH_LIST__);
}
`

func TestRealCMakeProjectBuildsAfterLockAlone(t *testing.T) {
	needTools(t, "g++", "cmake", "make")
	w := worldOnRealIndex(t, "cuda_nvcc-*-12.4*", "libcurand-*", "cuda_nvtx-*", "cuda_profiler_api-*")
	w.write("CMakeLists.txt", profiledProject)
	w.write("src/dice.cu", profiledProgram)
	w.match(w.exits(0, "gpuenv", "lock").stderr, `Adding nvcc, curand, nvtx, profiler-api, as CMakeLists.txt:2 enables`)
	w.write("gpuenv.toml", w.read("gpuenv.toml")+"gpus = [\"L4\"]\n")
	w.run("gpuenv", "run", "sh", "-ec", "cmake -B build; cmake --build build")
	w.match(w.run(w.path("build/dice")), `^curand 10305 for 890$`)
}
