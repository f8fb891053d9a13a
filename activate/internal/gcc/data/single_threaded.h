/* Written by gpuenv. libstdc++ includes this header wherever it finds one, and the host's
   names a variable that the sysroot's glibc lacks. The value 0 is always safe. */
#ifndef _SYS_SINGLE_THREADED_H
#define _SYS_SINGLE_THREADED_H
static const char __libc_single_threaded = 0;
#endif
