"""A project's locked GPU libraries, from inside a running Python.

Each function works on the project and the named environment that you give it. Without them it takes those that are
active, else those that this virtualenv is attached to, else the project that holds the current folder.
"""

from __future__ import annotations

import json
import os
import warnings
from typing import Any

from ._program import find_program, locate
from ._report import Finding, Report
from ._stack import GPU, Component, Framework, Library, Stack
from ._startup import Error, running
from ._startup.asking import ask

__all__ = [
    "GPU",
    "Component",
    "Error",
    "Finding",
    "Framework",
    "Library",
    "Report",
    "Stack",
    "activate",
    "doctor",
    "stack",
]


def activate(project: str | os.PathLike[str] | None = None, *, env: str | None = None, locked: bool = False) -> None:
    """Gives the locked libraries to this process and its children. Call it before importing a framework.

    It syncs first, as `gpuenv run` does. With `locked`, a stale lock is an error and is not solved again.
    It raises Error, and leaves the process as it was, if another release of a locked library is loaded already.
    """
    facts = locate(project, env) + (["locked=true"] if locked else [])
    for warning in running.load(find_program(), "activate", facts, quiet=False):
        warnings.warn(warning, RuntimeWarning, stacklevel=2)


def stack(project: str | os.PathLike[str] | None = None, *, env: str | None = None) -> Stack:
    """Says what is locked, what this process has loaded, and on which machine, as plain data for a log."""
    answer: Stack = _ask_json("stack", project, env)
    return answer


def doctor(project: str | os.PathLike[str] | None = None, *, env: str | None = None) -> Report:
    """Examines this process, as `gpuenv doctor --pid` does. It needs no project."""
    return Report.from_json(_ask_json("doctor", project, env))


def _ask_json(question: str, project: str | os.PathLike[str] | None, env: str | None) -> Any:
    return json.loads(dict(ask(find_program(), question, locate(project, env), dict(os.environb)))[b"json"])
