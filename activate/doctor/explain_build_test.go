package doctor

import (
	"strings"
	"testing"

	"gpuenv/resolver/lockfile"
	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

func TestBuildLogsLeadToTheAddThatMendsThem(t *testing.T) {
	const cmake325, cmake316 = "  Target \"k\" links to:\n\n    CUDA::curand\n\n  but the target was not found.", `links to target "CUDA::nvtx3" but the`
	for _, c := range []struct{ log, locked, want string }{
		{"k.c:1:10: fatal error: cudnn.h: No such file or directory", "", "gpuenv add cudnn nvcc &&"},
		{"k.c:1:10: fatal error: 'cudnn.h' file not found", "nvcc=12.4", "gpuenv add cudnn &&"},
		{"fatal error: cudnn.h: No such file", "cudnn=9.1", "gpuenv add nvcc &&"},
		{"fatal error: cudnn.h: No such file", "cudnn=9.1 nvcc=12.4", "the lock has cudnn"},
		{"fatal error: cudnn.h: No such file", "cudart=10.2", "move to CUDA 11"},
		{"fatal error: thrust/system/cuda/vector.h: No such file", "", "gpuenv add nvcc &&"},
		{`mma.h(55): catastrophic error: cannot open source file "crt/mma.h"`, "cudart=13.0", "gpuenv add nvcc &&"},
		{"/usr/bin/ld: cannot find -lcublas: No such file or directory", "", "gpuenv add cublas &&"},
		{"ld.lld: error: unable to find library -lcufft_static", "cufft=11.2 nvcc=12.4", "gpuenv add --static cufft &&"},
		{"ld: cannot find -lnvToolsExt", "nvcc=12.9 nvtx=12.9", "gpuenv add 'nvtx<12.9' &&"},
		{cmake325, "nvcc=12.4", "`cmake --fresh`:\ngpuenv add curand &&"},
		{cmake316, "nvcc=12.4", "gpuenv add nvtx &&"},
		{"fatal error: zlib.h: No such file or directory", "", ""},
		{"ld: cannot find -lOpenCL", "", ""},
	} {
		stack := &lockfile.Stack{}
		for spec := range strings.FieldsSeq(c.locked) {
			name, number, _ := strings.Cut(spec, "=")
			locked := lockfile.Component{Name: name, Version: version.MustParse(number), CUDA: 12}
			if nvidia.Named(name).ToolkitVersion {
				locked.CUDA = nvidia.Major(locked.Version.Major())
			}
			stack.Components = append(stack.Components, locked)
		}
		log, _ := readLog(strings.NewReader(c.log))
		clues := log.clues
		if len(clues) != 1 {
			t.Errorf("%q has %d clues", c.log, len(clues))
			continue
		}
		_, r, ok := inputRemedy(clues[0].groups["input"], stack)
		if r.lock != nil {
			r.commands = []string{r.lock.command(nil) + " &&"}
		}
		if fix := r.String(); ok != (c.want != "") || !strings.Contains(fix, c.want) {
			t.Errorf("%q with %q gives %q, want %q", c.log, c.locked, fix, c.want)
		}
	}
}
