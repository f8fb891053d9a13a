"""Gives a starting Python its project's locked GPU libraries.

`gpuenv attach` copies this package into a virtualenv as `_gpuenv_startup`, and `gpuenv restore` removes it.

The loader reads LD_LIBRARY_PATH once, before Python runs. So start() asks gpuenv for the variables, and starts the
interpreter again with them. Where that is not safe, as in an embedded interpreter, `running` does what can be done.

Every start of Python pays for this module, so it imports only what is loaded already.
"""

from __future__ import annotations

import os
import sys

# Holds the process's number and name across the restart. The second start removes it.
_RESTARTED = b"GPUENV_RESTARTED"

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
        if not _finish_restart() and not os.environ.get("GPUENV_NO_ATTACH"):
            _enter()
    except Exception as error:  # noqa: BLE001, as nothing may keep Python from starting
        warn(error)


def warn(reason: object) -> None:
    """Writes one line to stderr, if there is one that works."""
    line = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(reason))
    try:
        sys.stderr.write(f"gpuenv: Python goes on without the locked libraries: {line}\n")
        sys.stderr.flush()
    except (AttributeError, OSError, ValueError):
        pass


def _enter() -> None:
    attachment = read_attachment(FOLDER)
    if _is_activated(attachment):
        return
    original = _restartable_environment()
    environment = dict(os.environb) if original is None else original
    answer = ask(find_program(attachment), "start", ["startup=" + FOLDER], environment)
    changes = changes_in(answer)
    if b"LD_LIBRARY_PATH" not in changes:
        apply(changes)
    elif original is not None:
        _restart(original, changes)
    else:
        from . import running

        apply(changes)
        running.load_on_demand(find_program(attachment), ["startup=" + FOLDER])


def read_attachment(folder: str) -> dict[str, str]:
    """Reads what `gpuenv attach` has recorded, with the project and the program as absolute paths."""
    lines = os.fsdecode(_read(os.path.join(folder, "attachment.txt"))).split("\n")
    attachment = {key: value for key, _, value in (line.partition("=") for line in lines)}
    if not attachment.keys() >= {"project", "env", "program"}:
        raise Error(f"{folder} is damaged; run `gpuenv attach` again")
    for key in ("project", "program"):
        attachment[key] = os.path.join(folder, "../../../..", attachment[key])
    return attachment


def _is_activated(attachment: dict[str, str]) -> bool:
    """Reports whether `gpuenv run`, a shell or an export has plainly done the work. gpuenv judges all other cases."""
    get = os.environ.get
    view_is_first = get("LD_LIBRARY_PATH", "").split(":")[0] == get("GPUENV_VIEW", "?") + "/lib"
    if not view_is_first or get("GPUENV_PYTHON"):
        return False
    if not get("GPUENV_PROJECT"):  # an image names no project
        return True
    is_ours = os.path.realpath(get("GPUENV_PROJECT", "")) == os.path.realpath(attachment["project"])
    return is_ours and get("GPUENV_ENV") == attachment["env"]


def find_program(attachment: dict[str, str]) -> str:
    """Returns the gpuenv that attached or, if that has gone, the one on PATH."""
    for program in [attachment["program"], *programs_on_path()]:
        if is_program(program):
            return program
    files = os.path.join(os.path.dirname(FOLDER), "00-gpuenv.*")
    raise Error(f"gpuenv is not installed; install it again, or delete {files}")


def programs_on_path() -> list[str]:
    """Relative folders are left out, as they could lead into a cloned project."""
    folders = os.environ.get("PATH", "").split(":")
    return [folder + "/gpuenv" for folder in folders if folder.startswith("/")]


def is_program(path: str) -> bool:
    return os.access(path, os.X_OK) and os.path.isfile(path)


def ask(
    program: str, question: str, facts: list[str], environment: dict[bytes, bytes], *, quiet: bool = True
) -> list[tuple[bytes, bytes]]:
    """Puts a question to gpuenv. The answer is KEY=VALUE fields, each ended by a NUL, and its last key is "end"."""
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as pipe:
        try:
            # The pipe may be one of 0 and 2 where those were closed, so it is moved before they are opened.
            actions: list[tuple[object, ...]] = [(os.POSIX_SPAWN_DUP2, writer, 1)]
            actions += [(os.POSIX_SPAWN_OPEN, fd, os.devnull, os.O_RDWR, 0) for fd in ((0, 2) if quiet else (0,))]
            argv = [program, "--from-python", question, *facts]
            child = os.posix_spawn(program, argv, environment, file_actions=actions)
        except OSError as error:
            raise Error(f"{program} cannot be run: {error.strerror}; install gpuenv again") from None
        finally:
            os.close(writer)
        try:
            fields = _split(pipe.readall())
        except BaseException:  # an interrupt in a notebook
            os.kill(child, 15)
            raise
        finally:
            try:  # noqa: SIM105, as contextlib is slow to import
                os.waitpid(child, 0)
            except ChildProcessError:  # SIGCHLD is ignored, so the kernel has waited
                pass
    if not fields or fields[-1][0] != b"end":
        raise Error(f"{program} gave no answer, and may be too old; upgrade it")
    if fields[0][0] == b"error":
        raise Error(fields[0][1].decode(errors="replace"))
    return fields


def changes_in(answer: list[tuple[bytes, bytes]]) -> dict[bytes, bytes | None]:
    """Maps each variable that an answer changes to its value, or to None if it is to be unset."""
    changes: dict[bytes, bytes | None] = {}
    for key, field in answer:
        if key in (b"set", b"unset"):
            name, _, value = field.partition(b"=")
            changes[name] = value if key == b"set" else None
    return changes


def apply(changes: dict[bytes, bytes | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environb.pop(name, None)
        else:
            os.environb[name] = value


def original_environment() -> dict[bytes, bytes]:
    """Returns the variables that the process was started with, which are the ones that the loader saw."""
    return {name: value for name, value in reversed(_split(_read("/proc/self/environ"))) if name}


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
    mark = b"%d %s" % (os.getpid(), _read("/proc/self/comm")[:-1])
    merged = {**original, **changes, _RESTARTED: mark}
    environment = {name: value for name, value in merged.items() if value is not None}
    os.execve(sys.executable, _read("/proc/self/cmdline").split(b"\0")[:-1], environment)


def _finish_restart() -> bool:
    """Reports whether this is the second start. That gets back its name, so `pgrep pytest` still finds it."""
    pid, _, name = os.environb.pop(_RESTARTED, b"").partition(b" ")
    if pid != b"%d" % os.getpid():
        return False
    try:
        with open("/proc/self/comm", "wb", buffering=0) as file:
            file.write(name)
    except OSError:
        pass
    return True


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def _split(fields: bytes) -> list[tuple[bytes, bytes]]:
    return [(key, value) for key, _, value in (field.partition(b"=") for field in fields.split(b"\0")[:-1])]
