#!/bin/sh
# Tries gpuenv on a real GPU, with the frameworks that a Python has installed. It uses no network, and changes
# neither that Python nor your store. With --cpu the same steps compute on the CPU.
#
# The exit status is 0 if every step passed, 1 if one failed, 2 for bad usage, and 77 if there is no GPU.
set -eu

refuse() { echo "$*" >&2; exit 2; }

device=gpu
if [ "${1-}" = --cpu ]; then device=cpu; shift; fi
[ $# -eq 1 ] || [ $# -eq 2 ] || refuse "usage: $0 [--cpu] PATH-TO-GPUENV [PYTHON]"
[ "$(uname)" = Linux ] || refuse "this test loads libraries; run it on Linux"
[ -x "$1" ] || refuse "$1 is not a program; \`make build\` writes bin/gpuenv"
export PYTHONDONTWRITEBYTECODE=1
python=$("${2:-python3}" -c 'import sys; print(sys.executable)') || refuse "name a Python that runs, as in \`make test-gpu PYTHON=.venv/bin/python\`"
prefix=$("$python" -c 'import sys; print(sys.prefix)')
binary=$(realpath "$1")
checker=$(dirname "$(realpath "$0")")/check.py

work=$(mktemp -d "${TMPDIR:-/tmp}/gpuenv-gpu.XXXXXX")
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
unset GPUENV_ENV GPUENV_INDEX
export GPUENV_HOME="$work/home" GPUENV_OFFLINE=1
export CUDA_CACHE_PATH="$work/cache/cuda" CUPY_CACHE_DIR="$work/cache/cupy" KERAS_HOME="$work/cache/keras"
# JAX and TensorFlow would each take most of a GPU that others may be using.
export XLA_PYTHON_CLIENT_PREALLOCATE=false TF_FORCE_GPU_ALLOW_GROWTH=true

gpuenv() { "$binary" "$@"; }
note() { printf '%s\n' "$*" >>"$work/summary"; }

# step TITLE COMMAND... runs the command, and notes how it ended.
failed=
step() {
  title=$1
  shift
  printf '\n# %s\n' "$title"
  if "$@" 2>&1; then
    note "ok       $title"
  else
    note "FAILED   $title"
    failed=yes
  fi
}

finish() {
  printf '\n# Summary for %s on the %s\n' "$python" "$device"
  cat "$work/summary"
  [ -n "$failed" ] || exit 0
  echo "The output of each failed step is above. This test downloads nothing: where a library is missing, install its"
  echo "nvidia-* wheel, or name a folder made by \`gpuenv mirror\` in GPUENV_MIRROR. Report any other failure with the whole output."
  exit 1
}

# start_project NAME VENV enters a new project for this machine, which may not edit that Python environment.
start_project() {
  mkdir "$work/$1"
  cd "$work/$1"
  printf '[python]\nvenv = "%s"\nwheels = "keep"\n\n%s\n' "$(printf %s "$2" | sed 's/["\\]/\\&/g')" "$target" >gpuenv.toml
}

# try_frameworks [FLAG] gives each framework a process of its own.
try_frameworks() {
  for framework in $frameworks; do
    step "$framework under gpuenv run${1:+ $1}" gpuenv run "$@" -- "$python" "$checker" try "$framework" "$device" listing.json
  done
}

mkdir "$work/machine"
gpuenv -C "$work/machine" -q init
target=$(sed -n '/^\[target\]/,/^$/p' "$work/machine/gpuenv.toml")

# The driver is asked under gpuenv, since on some hosts the loader alone does not find it.
if [ "$device" = gpu ]; then
  start_project empty absent
  gpuenv -q sync 2>"$work/said" || { cat "$work/said" >&2; exit 1; }
  if ! gpuenv -q run -- "$python" "$checker" gpus 2>"$work/said"; then
    echo "There is no usable NVIDIA GPU here, so nothing was tested. $(tail -n 1 "$work/said")" >&2
    echo "\`gpuenv doctor\` examines the driver, and \`make test-gpu DEVICE=cpu\` runs the same steps on the CPU." >&2
    exit 77
  fi
fi

frameworks=$("$python" "$checker" installed)
[ -n "$frameworks" ] || refuse "$python has no PyTorch, JAX, TensorFlow, CuPy or Paddle; name a Python that has, as in \`make test-gpu PYTHON=.venv/bin/python\`"

start_project project "$prefix"
step "lock what is installed" gpuenv add --from "$prefix"
[ -z "$failed" ] || finish
gpuenv list --json >listing.json

try_frameworks
if ! gpuenv run --isolate -- true 2>"$work/said" && grep -q 'needs a mount namespace' "$work/said"; then
  printf '\n# --isolate\n'
  cat "$work/said"
  note "skipped  gpuenv run --isolate, as this host denies namespaces"
else
  try_frameworks --isolate
fi
step "the doctor" gpuenv doctor
finish
