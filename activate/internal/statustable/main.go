// Command statustable writes the table of the statuses that NVIDIA's libraries return: number, name and message.
//
// Names and numbers come from the headers. Messages come from the libraries' own functions, which python3 calls,
// and which need no GPU. It opens no connection itself. pip downloads the wheels, about 3 GB in all and one at
// a time, and micromamba the driver's library.
package main

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// api says where one library's statuses are.
type api struct {
	name     string
	wheel    string // as pip takes it
	header   string
	success  string // the first name of the enumeration
	messages messageSource
}

// messageSource gives the message of each status. The folder holds the unpacked wheel.
type messageSource func(folder string, statuses []status) (map[int]string, error)

const driverPackage = "cuda-compat-impl=595.45.04"

// A library with no source of messages prints its statuses' names.
var apis = []api{
	{"runtime", "nvidia-cuda-runtime", "driver_types.h", "cudaSuccess", from("libcudart.so.*", "cudaGetErrorString")},
	{"driver", "nvidia-cuda-runtime", "cuda.h", "CUDA_SUCCESS", fromDriver},
	{"nvml", "nvidia-nvml-dev", "nvml.h", "NVML_SUCCESS", fromNVMLBindings},
	{"nccl", "nvidia-nccl-cu13", "nccl.h", "ncclSuccess", from("libnccl.so.*", "ncclGetErrorString")},
	{"cublas", "nvidia-cublas", "cublas_api.h", "CUBLAS_STATUS_SUCCESS",
		from("libcublas.so.*", "cublasGetStatusString")},
	{"cudnn", "nvidia-cudnn-cu13", "cudnn_graph.h", "CUDNN_STATUS_SUCCESS", nil},
	{"cudnn", "nvidia-cudnn-cu12==8.9.7.29", "cudnn_ops_infer.h", "CUDNN_STATUS_SUCCESS", nil},
	{"cufft", "nvidia-cufft", "cufft.h", "CUFFT_SUCCESS", nil},
	{"curand", "nvidia-curand", "curand.h", "CURAND_STATUS_SUCCESS", nil},
	{"cusolver", "nvidia-cusolver", "cusolver_common.h", "CUSOLVER_STATUS_SUCCESS", nil},
	{"cusparse", "nvidia-cusparse", "cusparse.h", "CUSPARSE_STATUS_SUCCESS", nil},
	{"nvrtc", "nvidia-cuda-nvrtc", "nvrtc.h", "NVRTC_SUCCESS", nil},
	{"nvjitlink", "nvidia-nvjitlink", "nvJitLink.h", "NVJITLINK_SUCCESS", nil},
	{"nvjpeg", "nvidia-nvjpeg", "nvjpeg.h", "NVJPEG_STATUS_SUCCESS", nil},
}

const heading = `# The statuses of NVIDIA's libraries, but for success. Written by "make statuses"; do not edit.
# The driver's messages are those of conda-forge's ` + driverPackage + `, and NVML's those of nvidia-ml-py.
api	number	name	message	source
`

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: statustable OUTPUT-FILE")
		os.Exit(2)
	}
	if err := generate(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "statustable:", err)
		os.Exit(1)
	}
}

func generate(output string) error {
	text := heading
	for _, a := range apis {
		rows, err := rowsOf(a)
		if err != nil {
			return fmt.Errorf("%s: %w", a.name, err)
		}
		text += rows
	}
	return os.WriteFile(output, []byte(text), 0o666)
}

func rowsOf(a api) (string, error) {
	folder, err := os.MkdirTemp("", "statustable")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(folder)
	release, err := unpack(a.wheel, folder)
	if err != nil {
		return "", err
	}
	header, err := readFile(folder, a.header)
	if err != nil {
		return "", err
	}
	statuses, err := enumeration(header, a.success)
	if err != nil {
		return "", fmt.Errorf("%s of %s: %w", a.header, release, err)
	}
	var messages map[int]string
	if a.messages != nil {
		if messages, err = a.messages(folder, statuses); err != nil {
			return "", err
		}
	}
	return encode(a.name, statuses, messages, release), nil
}

// unpack puts a wheel's files in a folder, and returns its project and version.
func unpack(requirement, folder string) (release string, err error) {
	downloads, err := os.MkdirTemp(folder, "download")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(downloads)
	_, err = run("pip", "download", "--no-cache-dir", "--no-deps", "--only-binary", ":all:",
		"-d", downloads, requirement)
	if err != nil {
		return "", err
	}
	files, _ := filepath.Glob(filepath.Join(downloads, "*-*-*.whl"))
	if len(files) != 1 {
		return "", fmt.Errorf("pip gave %d wheels for %s", len(files), requirement)
	}
	wheel, err := zip.OpenReader(files[0])
	if err != nil {
		return "", fmt.Errorf("%s: %w", filepath.Base(files[0]), err)
	}
	defer wheel.Close()
	parts := strings.Split(filepath.Base(files[0]), "-")
	return strings.ReplaceAll(parts[0], "_", "-") + " " + parts[1], os.CopyFS(folder, wheel)
}

// find returns the first file below a folder whose name fits a pattern.
func find(folder, pattern string) (found string, err error) {
	err = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if fits, _ := filepath.Match(pattern, filepath.Base(path)); fits && err == nil && !entry.IsDir() {
			found = path
			return fs.SkipAll
		}
		return err
	})
	if err == nil && found == "" {
		err = fmt.Errorf("the package has no %s; see where it has moved, and change the list of APIs", pattern)
	}
	return found, err
}

func readFile(folder, name string) (string, error) {
	path, err := find(folder, name)
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(path)
	return string(text), err
}

// callScript prints, as JSON, what a library's function says of each number.
// The driver's function has an argument for the text, where the others return it.
const callScript = `
import ctypes, json, sys
function, messages = getattr(ctypes.CDLL(sys.argv[1]), sys.argv[2]), {}
for number in map(int, sys.argv[3:]):
    text = ctypes.c_char_p()
    if sys.argv[2] == "cuGetErrorString":
        function(number, ctypes.byref(text))
    else:
        function.restype = ctypes.c_char_p
        text.value = function(number)
    messages[number] = (text.value or b"").decode()
print(json.dumps(messages))
`

// from asks a function of a library for the messages.
func from(library, function string) messageSource {
	return func(folder string, statuses []status) (messages map[int]string, err error) {
		path, err := find(folder, library)
		if err != nil {
			return nil, err
		}
		args := []string{"-c", callScript, path, function, fmt.Sprint(noStatus)}
		for _, s := range statuses {
			args = append(args, fmt.Sprint(s.number))
		}
		output, err := run("python3", args...)
		if err != nil {
			return nil, err
		}
		err = json.Unmarshal(output, &messages)
		return messages, err
	}
}

// fromDriver asks the forward-compatibility driver, since no wheel has libcuda.
func fromDriver(folder string, statuses []status) (map[int]string, error) {
	env := filepath.Join(folder, "driver")
	_, err := run("micromamba", "create", "-y", "-q", "--override-channels", "-c", "conda-forge", "--no-deps",
		"-p", env, driverPackage)
	if err != nil {
		return nil, err
	}
	return from("libcuda.so.1", "cuGetErrorString")(env, statuses)
}

// fromNVMLBindings reads NVIDIA's Python bindings, since only a driver's installer has libnvidia-ml.
func fromNVMLBindings(folder string, statuses []status) (map[int]string, error) {
	if _, err := unpack("nvidia-ml-py", folder); err != nil {
		return nil, err
	}
	source, err := readFile(folder, "pynvml.py")
	return messagesInBindings(source, statuses), err
}

func run(program string, args ...string) ([]byte, error) {
	var complaints strings.Builder
	command := exec.Command(program, args...)
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s failed: %w\n%s", command, err, &complaints)
	}
	return output, nil
}
