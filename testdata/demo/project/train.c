/* Convolves with cuDNN, then shows which of NVIDIA's libraries the loader gave it. */
#include <stdio.h>
#include <string.h>

long cudnnGetVersion(void);
int cudnnConvolutionForward(void);

int main(void) {
    printf("cuDNN %ld (a stand-in)\n", cudnnGetVersion());
    fflush(stdout);
    int status = cudnnConvolutionForward();
    printf("the convolution returned %d\n", status);

    FILE *maps = fopen("/proc/self/maps", "r");
    char line[4096], previous[4096] = "";
    while (maps && fgets(line, sizeof line, maps)) {
        const char *path = strchr(line, '/');
        if (!path || !strcmp(path, previous)) continue;
        if (strstr(path, "/libcu") || strstr(path, "/libnv")) printf("  loaded %s", path);
        strcpy(previous, path);
    }
    return status;
}
