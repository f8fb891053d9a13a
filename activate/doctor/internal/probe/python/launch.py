"""Unpacks the probe beside its result file, and runs it. Python gets this file with -c.

The probe runs from files because a traceback shows their lines, and because Triton reads a kernel's source.
"""

import sys


def leave_working_folder() -> None:
    """Takes the working folder out of sys.path, where -c or PYTHONPATH has put it."""
    sys.path[:] = [entry for entry in sys.path if entry]
    import os

    try:
        here = os.path.realpath(os.getcwd())
    except OSError:  # it has been deleted
        return
    standard_library = os.path.realpath(os.path.dirname(os.__file__))
    is_installation = here == standard_library or os.path.basename(here) in ("site-packages", "dist-packages")
    if not is_installation:
        sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]


def launch() -> None:
    leave_working_folder()
    import importlib
    import json
    import pathlib
    import tempfile

    request = json.loads(sys.argv.pop())  # some frameworks parse what is left
    result_file = pathlib.Path(request["result_file"]).absolute()
    scratch = pathlib.Path(tempfile.mkdtemp(prefix="probe-", dir=result_file.parent))
    package = scratch / "code" / "gpuenv_probe"
    package.mkdir(parents=True)
    for name, text in request["sources"].items():
        (package / name).write_text(text, encoding="utf-8")
    sys.path.insert(0, str(package.parent))
    main = importlib.import_module("gpuenv_probe.main").main
    main(request["module"], request.get("import_first", []), request["device"], result_file, scratch)


if __name__ == "__main__":
    launch()
