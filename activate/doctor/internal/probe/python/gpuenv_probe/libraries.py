"""Makes NVIDIA's libraries in this process load their late parts. None of this needs a GPU."""

from __future__ import annotations

import ctypes
import mmap
import os
import re
from pathlib import Path

from .recipe import ProbeError

# Each makes cuDNN open one part, and compare that part's version with its own. cuDNN 8 has the first six.
CUDNN_CHECKS = ["OpsInfer", "OpsTrain", "CnnInfer", "CnnTrain", "AdvInfer", "AdvTrain", "Graph", "Ops", "Cnn", "Adv"]


def loaded(stem: str) -> list[str]:
    """Gives the path of each loaded copy of a library such as "libcudnn", even one that auditwheel has renamed."""
    name = re.compile(re.escape(stem) + r"(-[0-9a-f]{8})*\.so[.\d]*")
    rows = (line.split(maxsplit=5) for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines())
    return sorted({row[5] for row in rows if len(row) == 6 and name.fullmatch(os.path.basename(row[5]))})


def load_one_of_each(sonames: list[str]) -> None:
    """A file may name a library in several majors, and take whichever it finds."""
    for stem in sorted({name.split(".")[0] for name in sonames}):
        *others, last = (name for name in sonames if name.split(".")[0] == stem)
        if not any(loads(name) for name in others):
            ctypes.CDLL(last)


def sonames_in(library: str, stems: str) -> list[str]:
    """Gives the sonames that a library links or opens, of those whose stem after "lib" the pattern matches."""
    with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return sorted({name.decode() for name in re.findall(rf"lib(?:{stems})\.so\.\d+".encode(), content)})


def load_late_parts() -> list[str]:
    """Returns the name and version of each library that it found loaded. cuDNN goes first, as it loads the others."""
    # A renamed copy goes before a whole cuDNN, whose parts would hide that it cannot find its own.
    copies = sorted(loaded("libcudnn"), key=lambda path: "libcudnn-" not in path)
    found = [load_cudnn_parts(ctypes.CDLL(path)) for path in copies]
    found += ["cuBLAS " + version_of(ctypes.CDLL(path).cublasGetProperty) for path in loaded("libcublas")]
    found += [load_nvrtc_builtins(ctypes.CDLL(path)) for path in loaded("libnvrtc")]
    return found


def version_of(get_property: ctypes._NamedFuncPointer) -> str:
    parts = [ctypes.c_int() for _ in range(3)]
    for index, part in enumerate(parts):  # the major, the minor and the patch
        get_property(index, ctypes.byref(part))
    return ".".join(str(part.value) for part in parts)


def load_cudnn_parts(cudnn: ctypes.CDLL) -> str:
    """cuDNN aborts the process when a part is missing, after it has printed the part's name."""
    version = version_of(cudnn.cudnnGetProperty)
    # Before 8.9 the convolutions' parts open the driver at once.
    needs_driver = [int(number) for number in version.split(".")] < [8, 9]
    for part in CUDNN_CHECKS:
        if needs_driver and part.startswith("Cnn") and not loads("libcuda.so.1"):
            continue
        name = f"cudnn{part}VersionCheck"
        status = cudnn[name]() if hasattr(cudnn, name) else 0
        if status != 0:
            cudnn.cudnnGetErrorString.restype = ctypes.c_char_p
            raise ProbeError(f"{name} gives {cudnn.cudnnGetErrorString(status).decode()}")
    return "cuDNN " + version


def loads(soname: str) -> bool:
    try:
        ctypes.CDLL(soname)
    except OSError:
        return False
    return True


def load_nvrtc_builtins(nvrtc: ctypes.CDLL) -> str:
    """NVRTC opens libnvrtc-builtins at its first compilation."""
    program = ctypes.c_void_p()
    status = nvrtc.nvrtcCreateProgram(ctypes.byref(program), b"__global__ void k() {}", b"probe.cu", 0, None, None)
    status = status or nvrtc.nvrtcCompileProgram(program, 0, None)
    if status != 0:
        size = ctypes.c_size_t()
        nvrtc.nvrtcGetProgramLogSize(program, ctypes.byref(size))
        log = ctypes.create_string_buffer(size.value + 1)
        nvrtc.nvrtcGetProgramLog(program, log)
        nvrtc.nvrtcGetErrorString.restype = ctypes.c_char_p
        raise ProbeError(f"{nvrtc.nvrtcGetErrorString(status).decode()}: {log.value.decode(errors='replace')}")
    major, minor = ctypes.c_int(), ctypes.c_int()
    nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
    return f"NVRTC {major.value}.{minor.value}"


def first_gpu() -> str:
    """Asks the driver for the GPU's name, for a framework that cannot tell it."""
    driver = ctypes.CDLL("libcuda.so.1")
    device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
    status = driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0)
    status = status or driver.cuDeviceGetName(name, len(name), device)
    if status != 0:
        error = ctypes.c_char_p()
        driver.cuGetErrorName(status, ctypes.byref(error))
        raise ProbeError(f"the driver offers no GPU: {(error.value or b'').decode()} ({status})")
    return name.value.decode()
