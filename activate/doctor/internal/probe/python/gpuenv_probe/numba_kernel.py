"""Numba's kernel. It has a module of its own because Numba's simulator looks up `cuda` among a kernel's globals."""

from importlib import import_module
from typing import Any

cuda = import_module("numba.cuda")


def double(values: Any) -> None:
    values[cuda.threadIdx.x] *= 2
