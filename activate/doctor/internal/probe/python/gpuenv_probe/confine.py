"""Keeps a framework from leaving traces: in the user's folders, in the GPU's memory and on the network."""

from __future__ import annotations

import errno
import os
import re
import resource
import site
import socket
import sys
import tempfile
from pathlib import Path
from typing import Any

# These name a folder that a framework writes in. Without them it writes under HOME or TMPDIR.
WRITTEN_FOLDER = re.compile(
    r".*_CACHE(_(DIR|PATH|ROOT|HOME))?|XDG_(CONFIG|DATA|STATE)_HOME|(TRITON|KERAS|TORCH|HF)_HOME"
    r"|TORCH_EXTENSIONS_DIR|VLLM_CONFIG_ROOT|FLASHINFER_WORKSPACE_BASE|MPLCONFIGDIR"
)

SETTINGS = {
    # For a Python that the framework starts.
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONSAFEPATH": "1",
    # JAX, TensorFlow and Paddle would each take most of a GPU that others may be using.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
    "FLAGS_allocator_strategy": "auto_growth",
    # The audit hook below does not see what compiled code sends.
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}


def confine(scratch: Path) -> None:
    move_home(scratch)
    os.environ.update(SETTINGS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if hasattr(sys, "addaudithook"):  # from Python 3.8; TensorFlow 1 needs 3.7
        sys.addaudithook(refuse_network)


def move_home(scratch: Path) -> None:
    # What is installed under the real home must still be found.
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    os.environ.setdefault("CUPY_CUDA_LIB_PATH", os.path.expanduser("~/.cupy/cuda_lib"))
    for name in list(os.environ):
        if WRITTEN_FOLDER.fullmatch(name):
            del os.environ[name]
    os.environ["HOME"] = os.environ["TMPDIR"] = tempfile.tempdir = str(scratch)
    os.environ["CUDA_CACHE_PATH"] = str(scratch / "cuda")


def refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    """Makes the machine look offline to Python code."""
    if not event.startswith("socket."):
        return
    sends = event in ("socket.connect", "socket.sendto", "socket.sendmsg")
    if sends and arguments[0].family in (socket.AF_INET, socket.AF_INET6):
        raise OSError(errno.ENETUNREACH, "gpuenv's probe does not use the network")
    looks_up = event in ("socket.getaddrinfo", "socket.gethostbyname")
    if looks_up and arguments[0] not in (None, "localhost", socket.gethostname()):
        raise socket.gaierror(socket.EAI_AGAIN, "gpuenv's probe does not use the network")
