"""Starts the interpreter again with the stack's variables, since the loader reads LD_LIBRARY_PATH only once.

Where that is not safe, as in an embedded interpreter, `running` does what can be done.
"""

from __future__ import annotations

import os
import sys

from . import FOLDER, RESTARTED, Error, read
from .asking import apply, ask, changes_in, is_program, loader_search_path, original_environment, programs_on_path


def enter(attachment: dict[str, str]) -> None:
    program, facts = _find_program(attachment), ["startup=" + FOLDER]
    original = _restartable_environment()
    environment = dict(os.environb) if original is None else original
    answer = ask(program, "start", facts, environment)
    changes = changes_in(answer)
    if original is not None and b"LD_LIBRARY_PATH" in changes:
        _restart(original, changes)
    apply(changes)
    # The variable may be right and unknown to the loader, where an earlier interpreter of this process has set it.
    if original is None and os.environb.get(b"LD_LIBRARY_PATH") != loader_search_path():
        from . import running

        running.load_on_demand(program, facts)


def _find_program(attachment: dict[str, str]) -> str:
    """Returns the gpuenv that attached or, if that has gone, the one on PATH."""
    for program in [attachment["program"], *programs_on_path()]:
        if is_program(program):
            return program
    files = os.path.join(os.path.dirname(FOLDER), "00-gpuenv.*")
    raise Error(f"gpuenv is not installed; install it again, or delete {files}")


def _restartable_environment() -> dict[bytes, bytes] | None:
    """Returns the variables to start again with, or None if any of the program may have run already.

    They are not os.environ, to which Python may have added an LC_CTYPE that would turn its UTF-8 mode off.
    """
    try:
        name = os.path.basename(os.readlink("/proc/self/exe")).rstrip("0123456789.dmt")
        is_python = name in ("python", "platform-python") and os.path.samefile("/proc/self/exe", sys.executable)
        if is_python and _is_first_import_of_site():
            return original_environment()
    except (OSError, TypeError):  # there is no /proc, or no sys.executable
        pass
    return None


def _is_first_import_of_site() -> bool:
    """Tells the interpreter's own start from a later site.addsitedir(), and from the start of a subinterpreter."""
    frame, outermost = sys._getframe(), None
    while frame.f_back:
        frame = frame.f_back
        if "importlib" not in frame.f_code.co_filename:
            outermost = (frame.f_globals.get("__name__"), frame.f_code.co_name)
    if outermost != ("site", "<module>"):
        return False
    try:
        signal = __import__("_signal")
        signal.set_wakeup_fd(signal.set_wakeup_fd(-1))  # only the main interpreter's main thread may
    except ValueError:
        return False
    return True


def _restart(original: dict[bytes, bytes], changes: dict[bytes, bytes | None]) -> None:
    """Replaces the process with itself. It keeps its number and its files, and Python has read no input yet."""
    mark = b"%d %s" % (os.getpid(), read("/proc/self/comm")[:-1])
    merged = {**original, **changes, RESTARTED: mark}
    environment = {name: value for name, value in merged.items() if value is not None}
    argv = read("/proc/self/cmdline").split(b"\0")[:-1]
    if _look_up(argv[0], environment) != _look_up(argv[0], original):  # Python finds its virtualenv by argv[0]
        argv[0] = os.fsencode(os.path.abspath(sys.executable))
    os.execve(sys.executable, argv, environment)


def _look_up(name: bytes, environment: dict[bytes, bytes]) -> bytes | None:
    if b"/" in name:
        return name
    paths = (os.path.join(folder, name) for folder in environment.get(b"PATH", b"").split(b":"))
    return next((path for path in paths if os.access(path, os.X_OK)), None)
