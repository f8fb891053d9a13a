#!/bin/sh
# Written by gpuenv. It starts gcc-@MAJOR@ so that the host's own headers and libraries stay usable.
# A view may be made of symlinks, so GCC must not resolve the paths of its programs and headers.
top=${0%/*}/..
exec "$top/bin/@PROGRAM@" -no-canonical-prefixes -fno-canonical-system-headers \
	-specs="$top/host.specs" ${GPUENV_GCC_RUNTIME:+-specs="$top/runtime.specs"} "$@"
