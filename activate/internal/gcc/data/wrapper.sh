#!/bin/sh
# Written by gpuenv. It starts gcc-@MAJOR@ so that the host's own headers and libraries stay usable.
top=${0%/*}/..
exec "$top/bin/@PROGRAM@" -no-canonical-prefixes -specs="$top/host.specs" ${GPUENV_GCC_RUNTIME:+-specs="$top/runtime.specs"} "$@"
