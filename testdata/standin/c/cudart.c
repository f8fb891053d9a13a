int cudaRuntimeGetVersion(int *version) {
    *version = MAJOR * 1000 + MINOR * 10;
    return 0;
}

/* Gives 35 with no driver, and 34 with the stub. */
int cudaGetDeviceCount(int *count) {
    void *driver = dlopen("libcuda.so.1", NOW);
    int status = driver ? ((int (*)(unsigned))dlsym(driver, "cuInit"))(0) : 35;
    *count = status == 0;
    return status;
}
