package nvidia

import (
	"fmt"
	"testing"

	"gpuenv/resolver/version"
)

func TestParseGPU(t *testing.T) {
	for name, want := range map[string]SM{
		"sm_89": 89, "8.6": 86, "SM90a": 90, "12.0": 120, "a100": 80, "NVIDIA A100-SXM4-40GB": 80, "A10": 86, "A10G": 86,
		"Tesla V100-PCIE-16GB": 70, "NVIDIA GeForce RTX 4090": 89, "RTX5090": 120, "GTX 1080 Ti": 61, "rtx3080ti": 86,
		"NVIDIA RTX A6000": 86, "NVIDIA RTX 6000 Ada Generation": 89, "NVIDIA RTX 5000 Ada Generation": 89, "Quadro RTX 5000": 75,
		"RTX PRO 6000 Blackwell": 120, "Tesla T4": 75, "NVIDIA H100 80GB HBM3": 90, "NVIDIA L40S": 89, "Jetson Orin Nano": 87,
		"NVIDIA TITAN Xp": 61, "GTX 1650": 75, "Radeon": 0, "4090": 0, "": 0,
		"RTX 5000": 0, "NVIDIA RTX 4000": 0, "RTX 2000": 0, "A100/H100": 0, "RTX 5050": 120, "RTX 2000 Ada": 89,
		"NVIDIA RTX 4000 SFF Ada Generation": 89, "NVIDIA RTX 2000E Ada Generation": 89, "DGX Spark GB10": 121,
		"NVIDIA RTX PRO 5000 Blackwell": 120, "Quadro RTX 4000 with Max-Q Design": 75, "GTX Titan X": 52,
	} {
		if got, err := ParseGPU(name); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q is %v, %v; want %v", name, got, err, want)
		}
	}
}

func TestNames(t *testing.T) {
	for spelling, want := range map[string]string{
		"cuda_cudart": "cudart", "nvidia-cuda-runtime-cu12": "cudart", "nvidia-cuda-runtime": "cudart", "LibCublas": "cublas",
		"libcusparse_lt": "cusparselt", "cccl": "cccl", "nvidia_cudnn_cu11": "cudnn", "nvidia-cudnn-frontend": "", "nvidia-ml-py": "", "nvidia-cublas-cu116": "",
	} {
		if c, _ := Lookup(spelling); c.Name != want {
			t.Errorf("%s is %q, want %q", spelling, c.Name, want)
		}
	}
	for file, want := range map[string]string{
		"libcudnn_future_part.so.9": "cudnn", "libnvrtc-builtins.alt.so.12.9": "nvrtc", "libcublasLt.so": "cublas",
		"libcusparseLt.so.0": "cusparselt", "libcuda.so.1": "", "libcudnn.sources": "",
	} {
		if c, _ := OfLibrary(file); c.Name != want {
			t.Errorf("%s belongs to %q, want %q", file, c.Name, want)
		}
	}
}

func TestSonames(t *testing.T) {
	for soname, want := range map[string]string{
		"libcudart.so.11.0": "[11]", "libnvrtc.so.11.2": "[11]", "libcufft.so.11": "[12]", "libcusolver.so.11": "[11 12]",
		"libcusparse.so.12": "[12 13]", "libcupti.so.11.7": "[11]", "libcudart.so": "[]",
	} {
		if got := fmt.Sprint(MajorsOfSoname(soname)); got != want {
			t.Errorf("%s is of CUDA %s, want %s", soname, got, want)
		}
	}
	if got := Named("cufft").Soname(14, version.New(13, 0)); got != "libcufft.so.13" {
		t.Errorf("cuFFT of a later major is %s", got)
	}
}

func TestDrivers(t *testing.T) {
	for release, want := range map[string]string{
		"10.2": "440.33 440.33", "11": "450.80.02 450.51.05", "12.2.2": "525.60.13 535.104.05", "12.6.2": "525.60.13 560.35.03", "13.0.3": "580.65.06 580.95.05",
	} {
		v := version.MustParse(release)
		if got := fmt.Sprint(DriverFloor(v), " ", FullDriver(v)); got != want {
			t.Errorf("CUDA %s needs %s, want %s", release, got, want)
		}
	}
}

// The names are those in the ELF data of conda-forge's cudatoolkit and cudnn.
func TestEarlySonames(t *testing.T) {
	for _, c := range []struct {
		name    string
		cuda    Major
		release string
		want    string
	}{
		{"cublas", 9, "9.2.148", "[libcublas.so.9.2 libnvblas.so.9.2]"},
		{"cublas", 10, "10.0.130", "[libcublas.so.10.0 libnvblas.so.10.0]"},
		{"cublas", 10, "10.2.1.243", "[libcublas.so.10 libcublasLt.so.10 libnvblas.so.10]"},
		{"cusolver", 10, "10.3.0.89", "[libcusolver.so.10]"},
		{"cusolver", 11, "10.6.0.245", "[libcusolver.so.10 libcusolverMg.so.10]"},
		{"nvrtc", 11, "11.1.105", "[libnvrtc.so.11.1 libnvrtc-builtins.so.11.1]"},
		{"nvrtc", 11, "11.3.109", "[libnvrtc.so.11.2 libnvrtc-builtins.so.11.3]"},
		{"cudnn", 9, "7.6.5.32", "[libcudnn.so.7]"},
	} {
		if got := fmt.Sprint(Named(c.name).Sonames(c.cuda, version.MustParse(c.release))); got != c.want {
			t.Errorf("%s %s has %s, want %s", c.name, c.release, got, c.want)
		}
	}
	if got := fmt.Sprint(MajorsOfSoname("libcublas.so.10"), MajorsOfSoname("libcublas.so.10.0"), MajorsOfSoname("libcusolver.so.10")); got != "[10] [10] [10 11]" {
		t.Errorf("the majors are %s", got)
	}
}
