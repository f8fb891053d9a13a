"""The child of `gpuenv doctor --probe`. It needs only the standard library and the module that it tries."""
