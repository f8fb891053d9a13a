#!/bin/sh
# Written by gpuenv. It starts a program with the compatibility driver if the host's kernel module needs it and can take it.
branch=$(sed -n '1s/.*Kernel Module[^.]* \([0-9]*\)\..*/\1/p' /proc/driver/nvidia/version 2>/dev/null)
case $branch in
@BRANCHES@) export LD_LIBRARY_PATH="@FOLDER@${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" ;;
esac
exec "$@"
