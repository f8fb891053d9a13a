package standin

import (
	"maps"
	"path"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// CondaPackage returns a package of that file name, shaped like conda-forge's cudatoolkit, cudnn or nccl, that holds the components.
// A .tar.bz2 is left uncompressed, as Go cannot write bzip2 and gpuenv goes by a file's first bytes.
func CondaPackage(t T, file string, specs ...string) []byte {
	isToolkit := strings.HasPrefix(file, "cudatoolkit-")
	files := Tree{"bin/.post-link.sh": script("")}
	for name, content := range Files(t, specs...) {
		if path.Dir(name) == "lib" && strings.Contains(name, ".so") || path.Dir(name) == "include" && !isToolkit {
			files[name] = content
		}
	}
	if isToolkit {
		nvvm, err := Object{Soname: "libnvvm.so.3", Version: "3.3.0"}.file()
		check(t, err)
		files["lib/libnvvm.so.3.3.0"], files["lib/libdevice.10.bc"] = nvvm, Text("BC")
		files["lib/libnvvm.so.3"], files["lib/libnvvm.so"] = File{Link: "libnvvm.so.3.3.0"}, File{Link: "libnvvm.so.3.3.0"}
	}
	info := Tree{"info/licenses/NVIDIA_EULA": Text("terms\n"), "info/index.json": Text("{}\n")}
	stem, isZip := strings.CutSuffix(file, ".conda")
	if !isZip {
		maps.Copy(files, info)
		return files.tar(t)
	}
	packer, err := zstd.NewWriter(nil)
	check(t, err)
	return Tree{
		"metadata.json":             Text(`{"conda_pkg_format_version": 2}`),
		"info-" + stem + ".tar.zst": File{Data: packer.EncodeAll(info.tar(t), nil)},
		"pkg-" + stem + ".tar.zst":  File{Data: packer.EncodeAll(files.tar(t), nil)},
	}.zip(t)
}
