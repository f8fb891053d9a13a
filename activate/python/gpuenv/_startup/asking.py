"""Puts questions to the gpuenv program, and reads its answers."""

from __future__ import annotations

import os

from . import Error, read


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
    return {name: value for name, value in reversed(_split(read("/proc/self/environ"))) if name}


def loader_search_path() -> bytes:
    try:
        return original_environment().get(b"LD_LIBRARY_PATH", b"")
    except OSError:  # a server that has changed its user may not read it
        return b""


def _split(fields: bytes) -> list[tuple[bytes, bytes]]:
    return [(key, value) for key, _, value in (field.partition(b"=") for field in fields.split(b"\0")[:-1])]
