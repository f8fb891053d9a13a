"""Gives the locked libraries to a process that cannot be started again.

Its loader will never search the view. But a library that is loaded already answers to every name that it was
loaded by, whoever asks. So gpuenv writes small libraries that link each locked one by all its names.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ExtensionFileLoader, PathFinder

from . import Error, warn
from .asking import apply, ask, changes_in, loader_search_path


def load(program: str, question: str, facts: list[str], *, quiet: bool) -> list[str]:
    """Loads the locked libraries and sets the variables. It returns gpuenv's warnings."""
    answer = ask(program, question, [*facts, *_describe_process()], dict(os.environb), quiet=quiet)
    preloaders = [os.fsdecode(value) for key, value in answer if key == b"load"]
    failures = []
    for preloader in preloaders:
        try:
            __import__("_ctypes").dlopen(preloader, os.RTLD_LOCAL)
        except OSError as error:  # as for a library that links the driver, on a machine with none
            failures.append(error)
    if failures and len(failures) == len(preloaders):
        raise Error(f"no locked library loads: {failures[0]}; see `gpuenv doctor`")
    apply(changes_in(answer))
    return [value.decode(errors="replace") for key, value in answer if key == b"warning"]


def _describe_process() -> list[str]:
    with open("/proc/self/maps", "rb") as maps:
        paths = {line[line.index(b"/") : -1] for line in maps if b"/" in line and b"-xp " in line}
    return ["search=" + os.fsdecode(loader_search_path()), *("mapped=" + os.fsdecode(path) for path in sorted(paths))]


def load_on_demand(program: str, facts: list[str]) -> None:
    """Puts off load() until Python could open a GPU library, so that a host which uses none does not pay for it."""
    trigger = _Trigger(program, facts)
    if "ctypes" in sys.modules:
        trigger.fire()
    else:
        sys.meta_path.insert(0, trigger)


class _Trigger:
    """An import hook that finds nothing. It waits for ctypes, or for a compiled module of an installed package."""

    def __init__(self, program: str, facts: list[str]) -> None:
        self._program, self._facts, self._has_fired = program, facts, False

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # It stays on sys.meta_path, since the import system is going through that list.
        if self._has_fired:
            return
        spec = PathFinder.find_spec(name, path)  # type: ignore[arg-type]
        is_compiled = spec and isinstance(spec.loader, ExtensionFileLoader) and "/lib-dynload/" not in spec.loader.path
        if name == "ctypes" or is_compiled:
            self.fire()

    def fire(self) -> None:
        self._has_fired = True
        try:
            load(self._program, "load", self._facts, quiet=True)
        except Exception as error:  # noqa: BLE001, as the import is not ours to fail
            warn(error)
