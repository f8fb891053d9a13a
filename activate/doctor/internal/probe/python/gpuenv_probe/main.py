"""Runs a module's recipe step by step, and records each step."""

from __future__ import annotations

import faulthandler
import json
import os
import re
import sys
import traceback
from importlib import import_module
from pathlib import Path
from typing import Callable, Iterator, NoReturn

from . import array_recipes, compiler_recipes, inference_recipes, media_recipes, torch_recipes
from .confine import confine
from .libraries import load_late_parts
from .recipe import NoGPUCode, Recipe, Skip

RECIPES = {
    **torch_recipes.RECIPES,
    **array_recipes.RECIPES,
    **compiler_recipes.RECIPES,
    **inference_recipes.RECIPES,
    **media_recipes.RECIPES,
}

# What the loader, the CUDA runtime and the frameworks say on a machine with no driver or no GPU.
NO_DRIVER = re.compile(
    r"lib(cuda|nvidia-ml|nvcuvid|nvidia-encode)\.so[.\d]*: cannot open shared object"
    r"|driver version is insufficient|CUDA driver is a stub|no CUDA-capable device|CUDA_ERROR_NO_DEVICE"
    r"|Found no NVIDIA driver|No CUDA GPUs are available|0 active drivers|NVML Shared Library Not Found"
    r"|CUDA driver library cannot be found"
)

DETAIL_LENGTH = 400


def main(module: str, import_first: list[str], device: str, result_file: Path, scratch: Path) -> NoReturn:
    """The device is "gpu", "none", "cpu-build" for a module without CUDA, or "cpu" for a test of the recipe."""
    faulthandler.enable()
    confine(scratch)
    result_file.write_text("")
    passed = run(steps_of(module, import_first, device), device == "gpu", result_file)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0 if passed else 1)  # a thread that the framework started could hold up an ordinary exit


def steps_of(module: str, import_first: list[str], device: str) -> Iterator[tuple[str, Callable[[], str]]]:
    recipe, on_gpu = RECIPES.get(module), device == "gpu"
    if recipe is None or device == "cpu-build":
        yield "import", lambda: import_all([*import_first, module])
        return
    yield "import", lambda: import_all([*import_first, *recipe.import_first, module])
    yield "load", lambda: load(recipe, module, on_gpu)
    find_device, compile_kernel, compute = recipe.device, recipe.compile, recipe.compute
    if find_device:
        yield "device", (lambda: find_device(import_module(module))) if on_gpu else skip_for_no_gpu
    if compile_kernel:
        yield "compile", lambda: compile_kernel(import_module(module), on_gpu)
    if compute:
        yield "compute", (lambda: compute(import_module(module), on_gpu)) if device != "none" else skip_for_no_gpu


def import_all(names: list[str]) -> str:
    """Returns the version of the last."""
    modules = [import_module(name) for name in names]
    return str(getattr(modules[-1], "__version__", ""))


def load(recipe: Recipe, module: str, on_gpu: bool) -> str:
    own = recipe.load(import_module(module), on_gpu) if recipe.load else ""
    return ", ".join(filter(None, [own, *load_late_parts()]))


def skip_for_no_gpu() -> str:
    raise Skip("there is no GPU")


def run(steps: Iterator[tuple[str, Callable[[], str]]], has_gpu: bool, result_file: Path) -> bool:
    """Returns whether no step failed."""

    def record(name: str, state: str, detail: str = "") -> None:
        with result_file.open("a") as file:
            file.write(json.dumps({"name": name, "state": state, "detail": one_line(detail)}) + "\n")

    why_skip_rest = ""
    for name, action in steps:
        if why_skip_rest:
            record(name, "skipped", why_skip_rest)
            continue
        record(name, "started")
        try:
            record(name, "passed", action())
        except NoGPUCode as reason:
            why_skip_rest = str(reason)
            record(name, "skipped", why_skip_rest)
        except Skip as reason:
            record(name, "skipped", str(reason))
        except BaseException as error:  # some modules call sys.exit when they cannot load
            if isinstance(error, KeyboardInterrupt):
                raise
            if has_gpu or not is_for_lack_of_driver(error):
                traceback.print_exc()
                record(name, "failed", f"{type(error).__name__}: {error}")
                return False
            why_skip_rest = "it needs a GPU and its driver"
            record(name, "skipped", why_skip_rest)
    return True


def is_for_lack_of_driver(error: BaseException) -> bool:
    """Reads the error's causes too, since a module may raise its own in place of the loader's."""
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in chain:
        chain.append(cause)
        cause = cause.__cause__ or cause.__context__
    return any(NO_DRIVER.search(str(cause)) for cause in chain)


def one_line(text: str) -> str:
    line = " ".join(text.split())
    # A word is never cut, since half of a secret cannot be recognised and removed from a report.
    return line if len(line) <= DETAIL_LENGTH else line[: DETAIL_LENGTH - 3].rpartition(" ")[0] + "..."
