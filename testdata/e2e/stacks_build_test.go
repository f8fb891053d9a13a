package e2e

import (
	"encoding/json"
	"fmt"

	"gpuenv/resolver/artifact"
	"gpuenv/testdata/standin"
)

const threeLibrariesProgram = `#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <cudnn.h>
#include <nccl.h>
#include <fstream>
#include <iostream>
__global__ void twice(float *x) { x[threadIdx.x] *= 2; }
int main() {
	int nccl = 0, cublas = 0;
	ncclGetVersion(&nccl);
	cublasGetProperty(MAJOR_VERSION, &cublas);
	std::cout << "nvcc " << __CUDACC_VER_MAJOR__ << "." << __CUDACC_VER_MINOR__ << " nccl " << nccl << " cublas " << cublas
		<< " cudnn " << cudnnGetVersion() << "\n" << std::ifstream("/proc/self/maps").rdbuf();
}
`

// buildsFromWheelsAlone has no Python environment and no archive.
func (r *trial) buildsFromWheelsAlone() {
	r.write("gpuenv.toml", "[libraries]\ncuda = '13.0'\nnvcc = '*'\ncublas = '*'\ncudnn = '9.13.0'\nnccl = '2.27.7'\n")
	r.run("gpuenv", "lock")
	r.serveLockedWheels(func(string) bool { return true })
	r.match(r.buildAndRun(), `^nvcc 13\.0 nccl 22707 cublas 13 cudnn 91300$`)
}

// getsItsOwnNVCC adds the compiler to an installed PyTorch, whose libraries stay in place.
func (r *trial) getsItsOwnNVCC() {
	cuda := r.run(r.interpreter(), "-c", "import torch; print(torch.version.cuda, end='')")
	r.run("gpuenv", "add", "nvcc")
	var plan struct{ Downloads []struct{ Name string } }
	r.check(json.Unmarshal([]byte(r.run("gpuenv", "sync", "--dry-run", "--json")), &plan))
	isMissing := map[string]bool{}
	for _, c := range plan.Downloads {
		isMissing[c.Name] = true
	}
	r.serveLockedWheels(func(name string) bool { return isMissing[name] })
	r.match(r.buildAndRun(), fmt.Sprintf(`^nvcc %s nccl `, cuda))
	r.works("--locked")
}

// buildAndRun runs the program with no activation, and checks that its libraries come through gpuenv.
func (r *trial) buildAndRun() string {
	r.t.Helper()
	r.write("program.cu", threeLibrariesProgram)
	r.run("gpuenv", "run", "--locked", "nvcc", "-arch=sm_80", "-o", "program", "program.cu", "-lnccl", "-lcublas", "-lcudnn")
	output := r.run(r.path("program"))
	for _, name := range []string{"nccl", "cublas", "cudnn"} {
		r.match(output, `(/views/|/site-packages/nvidia/).*/lib`+name+`\.so`)
	}
	return output
}

// serveLockedWheels has pip download the locked wheels of some components, and serves them on loopback.
// An index that has nothing of use stands in for NVIDIA's.
func (r *trial) serveLockedWheels(isWanted func(component string) bool) {
	r.t.Helper()
	download := []string{"-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--dest", r.path("../wheels")}
	for _, locked := range readLock(r.t, r.path("gpuenv.lock")).Stacks[0].Components {
		if !isWanted(locked.Name) {
			continue
		}
		if len(locked.Packages) == 0 {
			r.t.Fatalf("%s has no wheel", locked)
		}
		wheel, err := artifact.ParseWheelName(locked.Packages[0].File())
		r.check(err)
		download = append(download, wheel.Project+"=="+wheel.Version)
	}
	r.outside("python3", download...)
	standin.Index(r.t, r.path("../index"), "cudart@12.4.1")
	r.setenv("GPUENV_INDEX", r.serve("../index"))
	r.setenv("GPUENV_PYPI", r.serve("../wheels"))
	r.unsetenv("GPUENV_OFFLINE")
}
