"""PyTorch, and the extensions that are built against it."""

from __future__ import annotations

import ctypes
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .arithmetic import FILTERS, IMAGES, LEFT, RIGHT, check, check_both
from .recipe import Recipe, Skip


def tensor(values: Any, on_gpu: bool) -> Any:
    return import_module("torch").tensor(values, device="cuda" if on_gpu else "cpu")


def load_torch(torch: Any, on_gpu: bool) -> str:
    if getattr(torch.version, "hip", None):
        return "built for ROCm"
    if not torch.version.cuda:
        return "built without CUDA"
    torch.backends.cudnn.version()  # it raises if the cuDNN that loaded does not suit the build
    # PyTorch opens these beside itself at the first factorisation and the first kernel that it compiles.
    # The second links the driver.
    late = ["libtorch_cuda_linalg.so", "libcaffe2_nvrtc.so"] if on_gpu else ["libtorch_cuda_linalg.so"]
    for name in late:
        library = Path(torch.__file__).parent / "lib" / name
        if library.exists():
            ctypes.CDLL(str(library))
    return f"built for CUDA {torch.version.cuda}"


def torch_device(_: Any) -> str:
    torch = import_module("torch")
    torch.cuda.init()  # it raises with the reason, where is_available only says no
    major, minor = torch.cuda.get_device_capability(0)
    return f"{torch.cuda.get_device_name(0)} (sm_{major}{minor})"


def compute_torch(torch: Any, on_gpu: bool) -> str:
    # cuDNN and cuBLAS have their own device code. The negation runs a kernel of PyTorch's.
    convolution = torch.nn.functional.conv2d(-tensor(IMAGES, on_gpu), -tensor(FILTERS, on_gpu))
    return check_both(convolution, tensor(LEFT, on_gpu) @ tensor(RIGHT, on_gpu))


def load_torchvision(torchvision: Any, on_gpu: bool) -> str:
    import_module("torchvision.extension")._assert_has_ops()  # the import hides a failure to load them
    return "its operators"


def compute_torchvision(torchvision: Any, on_gpu: bool) -> str:
    boxes = tensor([[0.0, 0.0, 10.0, 10.0], [1.0, 1.0, 10.0, 10.0], [20.0, 20.0, 30.0, 30.0]], on_gpu)
    kept = torchvision.ops.nms(boxes, tensor([0.9, 0.8, 0.7], on_gpu), 0.5)
    return check("a non-maximum suppression", kept, [0, 2])


def compute_torchaudio(torchaudio: Any, on_gpu: bool) -> str:
    impulse, feedback, gain = (tensor(values, on_gpu) for values in ([1.0, 0.0, 0.0], [1.0, -0.5], [1.0, 0.0]))
    return check("a filter", torchaudio.functional.lfilter(impulse, feedback, gain), [1.0, 0.5, 0.25])


def load_torchcodec(torchcodec: Any, on_gpu: bool) -> str:
    """Newer releases decode images without FFmpeg, and raise at the first call that needs it."""
    if find_spec("torchcodec._core") is None:
        return ""  # an early release, which loaded everything at the import
    try:
        return f"FFmpeg {import_module('torchcodec._core').get_ffmpeg_library_versions()['ffmpeg_version']}"
    except RuntimeError as error:
        # It tries a library for each release of FFmpeg, and reports every failure.
        missing = re.findall(r"(lib[\w.+-]+): cannot open shared object", str(error))
        lacks_only_ffmpeg = bool(missing) and all(name.startswith(("libav", "libsw")) for name in missing)
        if lacks_only_ffmpeg and not re.search("undefined symbol|version `", str(error)):
            raise Skip("it finds no FFmpeg, which it needs for video and audio") from error
        raise


def load_bitsandbytes(bitsandbytes: Any, on_gpu: bool) -> str:
    if on_gpu:
        return ""  # the import has chosen a library, and the operation raises if that did not load
    # It has loaded its library for the CPU. This is the one that it would take with a GPU.
    cuda = import_module("torch").version.cuda or ""
    library = Path(bitsandbytes.__file__).parent / f"libbitsandbytes_cuda{cuda.replace('.', '')}.so"
    if not library.exists():
        raise Skip("it chooses its library only when it sees a GPU")
    ctypes.CDLL(str(library))
    return library.name


def compute_bitsandbytes(bitsandbytes: Any, on_gpu: bool) -> str:
    functional = import_module("bitsandbytes.functional")
    quantized, state = functional.quantize_blockwise(tensor(LEFT, on_gpu))
    return check("an 8-bit quantisation", functional.dequantize_blockwise(quantized, state), LEFT, tolerance=0.1)


def load_vllm(vllm: Any, on_gpu: bool) -> str:
    """vLLM imports its kernels when it first meets a GPU, and only logs some failures."""
    files = Path(vllm.__file__).parent.glob("_*.so")
    names = sorted(file.name.partition(".")[0] for file in files if file.name.startswith(("_C", "_moe_C")))
    for name in names:
        import_module("vllm." + name)
    return ", ".join(names)


def compute_vllm(vllm: Any, on_gpu: bool) -> str:
    torch = import_module("torch")
    values, weights = tensor(LEFT, on_gpu), tensor(RIGHT[0], on_gpu)
    normalized = torch.empty_like(values)
    import_module("vllm._custom_ops").rms_norm(normalized, values, weights, 1e-6)
    want = values.cpu() * torch.rsqrt(values.cpu().pow(2).mean(-1, keepdim=True) + 1e-6) * weights.cpu()
    return check("an RMS norm", normalized, want)


def check_attention(attend: Any, on_gpu: bool) -> str:
    """`attend` takes half-precision queries, keys and values, each as batch, position, head and channel."""
    rows = tensor([row * 4 for row in LEFT], on_gpu=False) / 4
    want = (rows @ rows.T / rows.shape[1] ** 0.5).softmax(-1) @ rows
    batch = tensor(rows.tolist(), on_gpu).half()[None, :, None, :]
    return check("an attention", attend(batch, batch, batch), want)


def load_xformers(xformers: Any, on_gpu: bool) -> str:
    import_module("xformers.ops")
    # The import only warns that its extension was built for another PyTorch.
    failure = getattr(import_module("xformers._cpp_lib"), "_cpp_library_load_exception", None)
    if failure is not None:
        raise failure
    return "its operators"


def compute_xformers(xformers: Any, on_gpu: bool) -> str:
    return check_attention(import_module("xformers.ops").memory_efficient_attention, on_gpu)


def compute_flash_attn(flash_attn: Any, on_gpu: bool) -> str:
    if not hasattr(flash_attn, "flash_attn_func"):
        raise Skip("only FlashAttention 2 is tried")
    return check_attention(flash_attn.flash_attn_func, on_gpu)


def extension(**steps: Any) -> Recipe:
    return Recipe(import_first=("torch",), device=torch_device, **steps)


RECIPES = {
    "torch": Recipe(load=load_torch, device=torch_device, compute=compute_torch),
    "torchvision": extension(load=load_torchvision, compute=compute_torchvision),
    "torchaudio": extension(compute=compute_torchaudio),
    "torchcodec": Recipe(import_first=("torch",), load=load_torchcodec),
    "bitsandbytes": extension(load=load_bitsandbytes, compute=compute_bitsandbytes),
    "vllm": extension(load=load_vllm, compute=compute_vllm),
    "xformers": extension(load=load_xformers, compute=compute_xformers),
    "flash_attn": extension(compute=compute_flash_attn),
}
