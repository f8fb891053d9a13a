"""Triton's kernel. It has a module of its own because Triton looks up `tl` among a kernel's globals."""

from importlib import import_module

triton, tl = import_module("triton"), import_module("triton.language")


def double_sixteen(values):  # type: ignore[no-untyped-def]  # Triton gives annotations a meaning of its own
    places = values + tl.arange(0, 16)
    tl.store(places, tl.load(places) * 2)


kernel = triton.jit(double_sixteen)
