/* cuDNN 9's dispatcher tries four names for a part, each over the whole search path. */
#define QUOTE(x) #x
#define TEXT(x) QUOTE(x)
#define SO(part) "libcudnn_" part ".so"
#define NAMES(part) (const char *[]){SO(part) "." FULL, SO(part) "." TEXT(MAJOR) "." TEXT(MINOR), SO(part) "." TEXT(MAJOR), SO(part)}

static long release_of(const char **names) {
    for (int i = 0; i < 4; i++) {
        void *library = dlopen(names[i], NOW);
        if (library) return ((function)dlsym(library, "part_release"))();
    }
    return 0;
}

static long required(const char **names) {
    long release = release_of(names);
    if (!release) {
        dprintf(2, "Unable to load any of {%s, %s, %s, %s}\n", names[0], names[1], names[2], names[3]);
        give_up();
    }
    return release;
}

/* 1002 is CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH, and 1008 is CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED. */
static int judge(long release) { return release == MAJOR * 10000 + MINOR * 100 + PATCH ? 0 : 1002; }
#define CHECK(part) judge(required(NAMES(part)))

GET_PROPERTY(cudnn)
long cudnnGetVersion(void) { return required(NAMES("graph")); }
int cudnnGraphVersionCheck(void) { return CHECK("graph"); }
int cudnnOpsVersionCheck(void) { return CHECK("graph") | CHECK("ops"); }
int cudnnCnnVersionCheck(void) { return cudnnOpsVersionCheck() | CHECK("cnn"); }
int cudnnAdvVersionCheck(void) { return cudnnOpsVersionCheck() | CHECK("adv"); }
int cudnnCreate(void) { return cudnnGraphVersionCheck(); }

int cudnnConvolutionForward(void) {
    int status = cudnnCnnVersionCheck() | CHECK("heuristic") | CHECK("engines_precompiled") | CHECK("engines_runtime_compiled");
    long optional = MINOR >= 20 ? release_of(NAMES("engines_tensor_ir")) : 0;
    if (!open_or_say(CUBLASLT) || !open_or_say(NVRTC)) return 1008;
    return optional ? status | judge(optional) : status;
}
