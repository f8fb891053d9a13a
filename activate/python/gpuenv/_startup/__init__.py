"""Gives a starting Python its project's locked GPU libraries.

`gpuenv attach` copies this package into a virtualenv as `_gpuenv_startup`, and `gpuenv restore` removes it.

Every start of Python pays for this module, and compiles it where no bytecode may be written. So it holds only what
tells that there is nothing to do, and the package imports little that is not loaded already.
Here that goes for __future__ too, so annotations are quoted.
"""

import os
import sys

# Holds the process's number and name across the restart. The second start removes it.
RESTARTED = b"GPUENV_RESTARTED"

FOLDER = os.path.dirname(os.path.abspath(__file__))

_has_started = False


class Error(RuntimeError):
    """gpuenv could not do what was asked. The message says what to do next."""


def start() -> None:
    """The entry point of the .pth and .start files. It raises nothing, and leaves stdout alone."""
    global _has_started
    if _has_started:  # before 3.15, a virtualenv's .pth files run twice
        return
    _has_started = True
    try:
        is_off = os.environ.get("GPUENV_NO_ATTACH", "").strip().lower() not in ("", "0", "false", "no", "off")
        if _finish_restart() or is_off:
            return
        attachment = read_attachment(FOLDER)
        if not _is_activated(attachment):
            from .starting import enter

            enter(attachment)
    except Exception as error:  # noqa: BLE001, as nothing may keep Python from starting
        warn(error)


def warn(reason: object) -> None:
    """Writes one line to stderr, if there is one. Left in a buffer, a line that fails would change the exit status."""
    line = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(reason))
    try:
        if sys.__stderr__:
            os.write(2, f"gpuenv: Python goes on without the locked libraries: {line}\n".encode())
    except OSError:
        pass


def read_attachment(folder: str) -> "dict[str, str]":
    """Reads what `gpuenv attach` has recorded, with the project and the program as absolute paths."""
    lines = os.fsdecode(read(os.path.join(folder, "attachment.txt"))).split("\n")
    attachment = {key: value for key, _, value in (line.partition("=") for line in lines)}
    if not attachment.keys() >= {"project", "env", "program"}:
        raise Error(f"{folder} is damaged; run `gpuenv attach` again")
    for key in ("project", "program"):
        attachment[key] = os.path.join(folder, "../../../..", attachment[key])
    return attachment


def _is_activated(attachment: "dict[str, str]") -> bool:
    """Reports whether `gpuenv run`, a shell or an export has plainly done the work. gpuenv judges all other cases."""
    get = os.environ.get
    view_is_first = get("LD_LIBRARY_PATH", "").split(":")[0] == get("GPUENV_VIEW", "?") + "/lib"
    if not view_is_first or get("GPUENV_PYTHON"):
        return False
    if not get("GPUENV_PROJECT"):  # an image names no project
        return True
    is_ours = os.path.realpath(get("GPUENV_PROJECT", "")) == os.path.realpath(attachment["project"])
    return is_ours and get("GPUENV_ENV") == attachment["env"]


def _finish_restart() -> bool:
    """Reports whether this is the second start. That gets back its name, so `pgrep pytest` still finds it."""
    pid, _, name = os.environb.pop(RESTARTED, b"").partition(b" ")
    if pid != b"%d" % os.getpid():
        return False
    try:
        with open("/proc/self/comm", "wb", buffering=0) as file:
            file.write(name)
    except OSError:
        pass
    return True


def read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()
