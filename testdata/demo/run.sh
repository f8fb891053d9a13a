#!/bin/sh
# Goes through lock, sync and run on stand-in libraries, in a temporary folder and with no network.
set -eu

[ $# -eq 1 ] || { echo "usage: $0 PATH-TO-GPUENV" >&2; exit 2; }
[ "$(uname)" = Linux ] || { echo "the demo loads libraries, which needs Linux" >&2; exit 2; }
binary=$(realpath "$1")
work=$(mktemp -d "${TMPDIR:-/tmp}/gpuenv-demo.XXXXXX")
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

gpuenv() { "$binary" "$@"; }
say() { printf '\n# %s\n' "$*"; }
show() { printf '$ %s\n' "$*"; "$@" 2>&1; }

say "Building stand-ins: tiny C libraries with the names and loading habits of NVIDIA's. They compute nothing."
(cd "$(dirname "$0")" && STANDIN_CACHE="$work/cache" go run -buildvcs=false . "$work")
cd "$work/project"
unset GPUENV_MIRROR GPUENV_SHARED GPUENV_UNDO VIRTUAL_ENV CONDA_PREFIX
export GPUENV_HOME="$work/home" GPUENV_INDEX="$work/index" GPUENV_OFFLINE=1 LD_LIBRARY_PATH="$work/host/lib"

say "This machine has a stand-in cuDNN 8.7 on LD_LIBRARY_PATH. Without gpuenv, the program gets that one."
show ./train || true

say "The project says what it needs."
show cat gpuenv.toml

say "Lock it. cuDNN opens cuBLAS and NVRTC at run time, so they are locked too."
show gpuenv lock

say "Fetch the stand-in archives into the store, and build the view."
show gpuenv sync

say "Run the same program, with the same LD_LIBRARY_PATH. What is locked is what loads."
show gpuenv run ./train

say "Done. These were stand-ins, and the temporary folder goes with them."
