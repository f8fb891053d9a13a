/* cuDNN 8's dispatcher opens a part by its soname on first use, and aborts if it cannot. */
static long call(const char *part, const char *name) {
    void *library = dlopen(part, NOW);
    if (!library) {
        dprintf(2, "Could not load library %s. Error: %s\n", part, dlerror());
        give_up();
    }
    return ((long (*)(long))dlsym(library, name))(RELEASE);
}

#define CHECK(Name, part) \
    int cudnn##Name##VersionCheck(void) { return call("libcudnn_" part ".so.8", "part_check"); }
CHECK(OpsInfer, "ops_infer")
CHECK(OpsTrain, "ops_train")
CHECK(CnnInfer, "cnn_infer")
CHECK(CnnTrain, "cnn_train")
CHECK(AdvInfer, "adv_infer")
CHECK(AdvTrain, "adv_train")

GET_PROPERTY(cudnn)
long cudnnGetVersion(void) { return RELEASE; }
int cudnnCreate(void) { return cudnnOpsInferVersionCheck(); }
int cudnnConvolutionForward(void) { return call("libcudnn_cnn_infer.so.8", "part_convolve"); }
