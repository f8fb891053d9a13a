/* What every stand-in library can use. MAJOR, MINOR and PATCH come before it.
   It includes no header, which halves the time of a build. */
void *dlopen(const char *, int), *dlsym(void *, const char *);
char *dlerror(void);
int dprintf(int, const char *, ...);
void _exit(int);

#define NOW 2
#define RELEASE (MAJOR * 1000 + MINOR * 100 + PATCH)
#define GET_PROPERTY(prefix) \
    int prefix##GetProperty(int which, int *value) { *value = which == 0 ? MAJOR : which == 1 ? MINOR : PATCH; return 0; }

typedef long (*function)(void);

/* The status of SIGABRT in a shell, with no core file. */
static inline void give_up(void) { _exit(134); }

static inline void *open_or_say(const char *name) {
    void *library = dlopen(name, NOW);
    if (!library) dprintf(2, "%s\n", dlerror());
    return library;
}
