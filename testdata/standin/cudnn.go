package standin

import (
	"fmt"
	"strings"
)

// cudnn returns the dispatcher and its parts.
func (c component) cudnn() ([]Object, error) {
	if c.version.Major() >= 9 {
		return c.cudnn9(), nil
	}
	if c.version.Major() < 8 {
		return []Object{c.library("libcudnn.so."+c.number(0), "long cudnnGetVersion(void) { return RELEASE; }\n")}, nil
	}
	return c.cudnn8()
}

func (c component) cudnn8() ([]Object, error) {
	// The parts share private symbols, which changed in 8.9. Before that NVRTC was opened unversioned.
	private, nvrtc := "_ZN11nvrtcHelper4loadEb", c.sibling("nvrtc")
	if c.version.Minor() < 9 {
		private, nvrtc = "_ZN11nvrtcHelper4loadEv", "libnvrtc.so"
	}
	defines := fmt.Sprintf("#define PRIVATE %s\n#define NVRTC %q\n#define CUBLAS %q\n", private, nvrtc, c.sibling("cublas"))
	part := func(name, code string) Object {
		library := c.library("libcudnn_"+name+".so.8", defines+code)
		library.RunPath = "" // only the dispatcher has one
		return library
	}
	base := part("ops_infer", "long PRIVATE(void) { return RELEASE; }\n"+source("cudnn8_part.c"))
	linked, err := base.build()
	libraries := []Object{c.library("libcudnn.so.8", source("cudnn8.c")), base}
	for name := range strings.FieldsSeq("ops_train cnn_infer cnn_train adv_infer adv_train") {
		library := part(name, source("cudnn8_part.c"))
		library.Links = []string{linked}
		libraries = append(libraries, library)
	}
	return libraries, err
}

func (c component) cudnn9() []Object {
	defines := fmt.Sprintf("#define FULL %q\n#define NVRTC %q\n#define CUBLASLT \"libcublasLt.so.%d\"\n", c.threeNumbers(), c.sibling("nvrtc"), c.cuda())
	libraries := []Object{c.library("libcudnn.so."+c.number(0), defines+source("cudnn9.c"))}
	parts := strings.Fields("graph ops cnn adv heuristic engines_precompiled engines_runtime_compiled")
	if c.version.Minor() > 20 { // 9.20 asks for this part and lacks it
		parts = append(parts, "engines_tensor_ir")
	}
	for _, name := range parts {
		library := c.library("libcudnn_"+name+".so."+c.number(0), "long part_release(void) { return MAJOR * 10000 + MINOR * 100 + PATCH; }\n")
		if name != "graph" {
			library.Needs = []string{"libcudnn_graph.so." + c.number(0)}
		}
		libraries = append(libraries, library)
	}
	return libraries
}
