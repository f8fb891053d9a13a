"""Triton and Numba, which compile a kernel when it is first called."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from .arithmetic import LEFT, check
from .libraries import first_gpu
from .recipe import Recipe, Skip
from .torch_recipes import tensor, torch_device

DOUBLED = [2 * number for number in LEFT[0]]
# With no GPU, a kernel is compiled for the A100. CUDA 11, 12 and 13 all support it.
A100 = (8, 0)


def triton_device(triton: Any) -> str:
    return torch_device(triton) if find_spec("torch") else first_gpu()


def triton_kernel() -> Any:
    return import_module(".triton_kernel", __package__).kernel


def compile_triton(triton: Any, on_gpu: bool) -> str:
    release = tuple(int(part) for part in triton.__version__.split(".")[:2])
    if release < (3, 0):
        raise Skip("before 3.0, it compiles only when a kernel is launched")
    if not isinstance(triton_kernel(), triton.JITFunction):
        raise Skip("TRITON_INTERPRET is set")
    if on_gpu and find_spec("torch"):
        target = triton.runtime.driver.active.get_current_target()  # this builds a module with the C compiler
    else:
        target = import_module("triton.backends.compiler").GPUTarget("cuda", 10 * A100[0] + A100[1], 32)
    signature = {"values": "*fp32"} if release >= (3, 2) else "*fp32"
    triton.compile(import_module("triton.compiler").ASTSource(triton_kernel(), signature), target=target)
    return f"a kernel for sm_{target.arch}"


def compute_triton(triton: Any, on_gpu: bool) -> str:
    if not find_spec("torch"):
        raise Skip("it needs PyTorch to launch a kernel")
    values = tensor(LEFT[0], on_gpu)
    triton_kernel()[(1,)](values)
    return check("a kernel", values, DOUBLED)


def load_numba(numba: Any, on_gpu: bool) -> str:
    import_module("numba.cuda")
    return ""


def numba_device(numba: Any) -> str:
    name = numba.cuda.get_current_device().name
    return name.decode() if isinstance(name, bytes) else str(name)


def numba_function() -> Any:
    return import_module(".numba_kernel", __package__).double


def compile_numba(numba: Any, on_gpu: bool) -> str:
    if not on_gpu and not import_module("numba.cuda.cudadrv.nvvm").is_available():
        raise Skip("it finds no NVVM, and needs none without a GPU")
    major, minor = numba.cuda.get_current_device().compute_capability if on_gpu else A100
    numba.cuda.compile_ptx(numba_function(), (numba.float32[:],), cc=(major, minor))
    return f"a kernel for sm_{major}{minor}"


def compute_numba(numba: Any, on_gpu: bool) -> str:
    values = numba.cuda.to_device(import_module("numpy").array(LEFT[0], "float32"))
    numba.cuda.jit(numba_function())[1, len(DOUBLED)](values)
    return check("a kernel", values.copy_to_host(), DOUBLED)


RECIPES = {
    "triton": Recipe(device=triton_device, compile=compile_triton, compute=compute_triton),
    "numba": Recipe(load=load_numba, device=numba_device, compile=compile_numba, compute=compute_numba),
}
