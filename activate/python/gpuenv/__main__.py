"""`python -m gpuenv` is the gpuenv command."""

import os
import signal
import sys

from ._program import find_program
from ._startup import Error


def main() -> None:
    try:
        program = find_program()
    except Error as error:
        sys.exit(f"gpuenv: {error}")
    # Python ignores these, and a command under `gpuenv run` would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
