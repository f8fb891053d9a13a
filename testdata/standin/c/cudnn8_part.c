/* PRIVATE lives in libcudnn_ops_infer, which every other part links. */
long PRIVATE(void);

/* 14 is CUDNN_STATUS_VERSION_MISMATCH. */
long part_check(long dispatcher) { return dispatcher == RELEASE && PRIVATE() == RELEASE ? 0 : 14; }

long part_convolve(long dispatcher) {
    if (!dlopen(NVRTC, NOW) || !dlopen(CUBLAS, NOW)) {
        dprintf(2, "Could not load library libcudnn_cnn_infer.so.8. Error: %s\n", dlerror());
        give_up();
    }
    return part_check(dispatcher);
}
