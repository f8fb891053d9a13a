package elffile

import (
	"path/filepath"
	"slices"
	"strings"

	"gpuenv/resolver/nvidia"
	"gpuenv/resolver/version"
)

// OpenCV is what cv::getBuildInformation says of a build.
type OpenCV struct {
	Path    string // the file that holds the text
	Version version.Version
	CUDA    version.Version // zero for a CPU-only build
	CuDNN   version.Version // zero if built without
	Code    GPUCode         // without ISA
}

const openCVMarker = "General configuration for OpenCV "

// OpenCV reads OpenCV's build information from the file or, for one of OpenCV's modules or a program
// that links them, from the core library beside it or on its run path. It returns nil if there is none.
func (f *File) OpenCV() (*OpenCV, error) {
	text, err := f.text(openCVMarker, 64<<10)
	if text != "" || err != nil {
		return parseOpenCV(f.Path, text), err
	}
	for _, path := range f.openCVCores() {
		if core, err := Read(path); err == nil {
			text, err := core.text(openCVMarker, 64<<10)
			return parseOpenCV(path, text), err
		}
	}
	return nil, nil
}

func (f *File) openCVCores() []string {
	names := append([]string{f.Soname}, f.Needed...)
	i := slices.IndexFunc(names, func(name string) bool { return strings.HasPrefix(name, "libopencv_") })
	if i < 0 {
		return nil
	}
	release := nvidia.Soname(names[i]).Version()
	origin := filepath.Dir(f.realPath())
	expand := strings.NewReplacer("${ORIGIN}", origin, "$ORIGIN", origin)
	var paths []string
	for _, dir := range slices.Concat(f.RunPath, f.RPath, []string{filepath.Dir(f.Path), origin}) {
		for _, module := range []nvidia.Soname{"libopencv_core", "libopencv_world"} {
			paths = append(paths, filepath.Join(expand.Replace(dir), string(module.With(release))))
		}
	}
	return paths
}

func parseOpenCV(path, text string) *OpenCV {
	if text == "" {
		return nil
	}
	build := &OpenCV{Path: path, Version: version.Leading(strings.TrimPrefix(text, openCVMarker))}
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, ":")
		_, details, _ := strings.Cut(value, "YES (ver ")
		switch strings.TrimSpace(key) {
		case "NVIDIA CUDA", "Use Cuda":
			build.CUDA = version.Leading(details)
		case "cuDNN":
			build.CuDNN = version.Leading(details)
		case "NVIDIA GPU arch":
			build.Code.SASS = architectures(value)
		case "NVIDIA PTX archs":
			build.Code.PTX = architectures(value)
		}
	}
	return build
}

func architectures(list string) []nvidia.SM {
	var all []nvidia.SM
	for _, word := range strings.Fields(list) {
		if sm, err := nvidia.ParseGPU(word); err == nil {
			all = append(all, sm)
		}
	}
	slices.Sort(all)
	return all
}
