/* The probe does what its arguments say, in order, and then lists the libraries in /proc/self/maps.

     NAME          dlopen a soname or path; on failure print why and exit 1
     global:NAME   the same, with RTLD_GLOBAL
     try:NAME      the same, but go on after "absent NAME"
     call:F        print "F = RESULT" for int F(void), from the last opened library that has it
     out:F         the same for int F(int *), with " -> VALUE" added
     touch:FILE    create FILE
     wait:FILE     wait until FILE exists, for at most a minute

   A stand-in is listed as "loaded SONAME VERSION PATH", and any other library as "mapped PATH". */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *opened[256];
static int count;

static void fail(const char *what, const char *why) {
    fprintf(stderr, "probe: %s: %s\n", what, why);
    exit(1);
}

static int load(const char *name, int flags) {
    void *library = dlopen(name, RTLD_NOW | flags);
    if (library) opened[count++] = library;
    return library != NULL;
}

static void *find(const char *name) {
    void *symbol = NULL;
    for (int i = count - 1; i >= 0 && !symbol; i--) symbol = dlsym(opened[i], name);
    if (!symbol) symbol = dlsym(RTLD_DEFAULT, name);
    if (!symbol) fail(name, "no such function");
    return symbol;
}

static const char *after(const char *word, const char *prefix) {
    return strncmp(word, prefix, strlen(prefix)) ? NULL : word + strlen(prefix);
}

static void obey(const char *word) {
    const char *name;
    if ((name = after(word, "call:"))) {
        printf("%s = %d\n", name, ((int (*)(void))find(name))());
    } else if ((name = after(word, "out:"))) {
        int value = 0, status = ((int (*)(int *))find(name))(&value);
        printf("%s = %d -> %d\n", name, status, value);
    } else if ((name = after(word, "try:"))) {
        if (!load(name, 0)) printf("absent %s\n", name);
    } else if ((name = after(word, "touch:"))) {
        FILE *file = fopen(name, "w");
        if (!file || fclose(file)) fail(name, "cannot create it");
    } else if ((name = after(word, "wait:"))) {
        for (int tries = 0; access(name, F_OK); usleep(10000))
            if (++tries > 6000) fail(name, "it never came");
    } else {
        name = after(word, "global:");
        if (!load(name ? name : word, name ? RTLD_GLOBAL : 0)) fail(word, dlerror());
    }
}

static void describe(void *start, const char *path) {
    Dl_info library, owner;
    if (!dladdr(start, &library) || library.dli_fbase != start) return;
    void *handle = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    const char *id = handle ? dlsym(handle, "standin_id") : NULL;
    if (id && dladdr(id, &owner) && owner.dli_fbase == start) printf("loaded %s %s\n", id, path);
    else if (strstr(library.dli_fname, ".so")) printf("mapped %s\n", path);
}

int main(int argc, char **argv) {
    setlinebuf(stdout);
    for (int i = 1; i < argc; i++) obey(argv[i]);
    FILE *maps = fopen("/proc/self/maps", "r");
    if (!maps) fail("/proc/self/maps", "cannot read it");
    for (char line[8192]; fgets(line, sizeof line, maps);) {
        line[strcspn(line, "\n")] = 0;
        if (strchr(line, '/')) describe((void *)strtoul(line, NULL, 16), strchr(line, '/'));
    }
    return 0;
}
