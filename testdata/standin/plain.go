package standin

import (
	"fmt"
	"strings"
)

// plainFiles is what a component holds besides its shared libraries.
func (c component) plainFiles() Tree {
	tree := Tree{"LICENSE": Text("A stand-in for " + c.Title + " " + c.version.String() + ". It holds no code of NVIDIA's.\n")}
	emptyArchive := Text("!<arch>\n")
	switch c.Name {
	case "cudart":
		tree["include/cuda.h"] = Text(fmt.Sprintf("#define CUDA_VERSION %d\nint cuInit(unsigned);\n", c.version.Major()*1000+c.version.Minor()*10))
		tree["include/cuda_runtime.h"] = Text("int cudaRuntimeGetVersion(int *);\nint cudaGetDeviceCount(int *);\n")
		tree["lib/libcudart_static.a"], tree["lib/libcudadevrt.a"] = emptyArchive, emptyArchive
	case "cudnn":
		tree["include/cudnn.h"] = Text("#include <cudnn_version.h>\nlong cudnnGetVersion(void);\nint cudnnConvolutionForward(void);\n")
		tree["include/cudnn_version.h"] = Text(fmt.Sprintf("#define CUDNN_MAJOR %s\n#define CUDNN_MINOR %s\n#define CUDNN_PATCHLEVEL %s\n", c.number(0), c.number(1), c.number(2)))
	case "cccl":
		tree["include/thrust/version.h"] = Text("/* " + c.version.String() + " */\n")
	case "profiler-api":
		tree["include/cuda_profiler_api.h"] = Text("int cudaProfilerStart(void);\n")
	case "nvcc":
		tree["bin/nvcc"] = script(c.banner("nvcc: NVIDIA (R) Cuda compiler driver") + source("nvcc.sh"))
		tree["bin/ptxas"] = script(c.banner("ptxas: NVIDIA (R) Ptx optimizing assembler"))
		tree["bin/nvlink"] = script(c.banner("nvlink: NVIDIA (R) Cuda linker"))
		tree["bin/nvcc.profile"] = Text("TOP = $(_HERE_)/..\n")
	case "cublas", "cufft", "curand", "cusolver", "cusparse", "nvjpeg", "nvrtc":
		tree["include/"+c.Name+".h"] = Text(fmt.Sprintf("int %sGetProperty(int, int *);\nint %[1]sCreate(void);\n", c.Name))
		tree["lib/lib"+c.Name+"_static.a"] = emptyArchive
	}
	inOldNvcc := c.Name == "nvcc" && c.cuda() < 13
	if inOldNvcc || c.Name == "nvvm" {
		tree["nvvm/libdevice/libdevice.10.bc"] = Text("libdevice " + c.version.String() + "\n")
		tree["nvvm/bin/cicc"] = script(c.banner("cicc"))
	}
	if inOldNvcc || c.Name == "crt" {
		tree["include/crt/host_config.h"] = Text(c.hostConfig())
	}
	if c.InToolkit() && c.Sonames(c.cuda(), c.version) != nil {
		tree[fmt.Sprintf("pkg-config/%s-%s.pc", c.Name, c.toolkit.Prefix(2))] = Text(c.pkgConfig())
	}
	return tree
}

func (c component) banner(title string) string {
	return fmt.Sprintf("case $1 in --version | -V)\n\techo '%s'\n\techo 'Cuda compilation tools, release %s, V%s'\n\texit\nesac\n", title, c.version.Prefix(2), c.version)
}

func (c component) hostConfig() string {
	newest := 15
	switch {
	case c.cuda() <= 11:
		newest = 11
	case c.cuda() == 12 && c.toolkit.Minor() < 4:
		newest = 12
	case c.cuda() == 12:
		newest = 13
	}
	return fmt.Sprintf("#if __GNUC__ > %d\n#error -- unsupported GNU version! gcc versions later than %[1]d are not supported!\n#endif\n", newest)
}

func (c component) pkgConfig() string {
	return fmt.Sprintf(`cudaroot=/usr/local/cuda-%s
libdir=${cudaroot}/targets/x86_64-linux/lib
includedir=${cudaroot}/targets/x86_64-linux/include

Name: %s
Description: a stand-in
Version: %[1]s
Libs: -L${libdir} -l%[3]s
Cflags: -I${includedir}
`, c.toolkit.Prefix(2), c.Name, strings.TrimPrefix(stemOf(c.Sonames(c.cuda(), c.version)[0]), "lib"))
}
