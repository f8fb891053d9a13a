"""Finds the gpuenv program, and tells it which Python is asking."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib.util import find_spec

from ._startup import Error, read_attachment
from ._startup.asking import is_program, programs_on_path


def find_program() -> str:
    """Returns the program that came in this package's wheel, else the one that attached, else the one on PATH."""
    site = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    # `pip install --target` puts bin beside the package, and every other scheme puts it beside lib.
    candidates = [os.path.normpath(os.path.join(site, up, "bin/gpuenv")) for up in (".", "../../..")]
    if folder := _startup_folder():
        with suppress(Error, OSError):  # `python -m gpuenv attach` is what mends a damaged one
            candidates.append(read_attachment(folder)["program"])
    for program in candidates + programs_on_path():
        if is_program(program):
            return program
    raise Error("the gpuenv program is neither beside this package nor on PATH; install gpuenv's wheel again")


def locate(project: str | os.PathLike[str] | None, env: str | None) -> list[str]:
    """Lists the facts from which gpuenv chooses the project and the Python environment."""
    facts = {
        "project": None if project is None else os.path.abspath(project),
        "env": env,
        "prefix": sys.prefix,
        "startup": _startup_folder(),
    }
    return [f"{key}={value}" for key, value in facts.items() if value]


def _startup_folder() -> str | None:
    spec = find_spec("_gpuenv_startup")
    return os.path.dirname(spec.origin) if spec and spec.origin else None
