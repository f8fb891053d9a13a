/* fault runs a program on a file system that fails as asked, through a seccomp filter on that program alone.

     fault kill N PROGRAM...     kill it at its Nth call that changes a name or syncs
     fault full N PROGRAM...     from that call on, there is no space; removing still works
     fault count 0 PROGRAM...    print "calls: N" when it ends
     fault noflock 0 PROGRAM...  flock is not implemented
     fault nolink 0 PROGRAM...   hard links are not permitted

   The status is the program's, 128 plus a signal, or 125 where seccomp is not to be had. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define ON(call, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, action)

static int install(unsigned on_change, unsigned on_link, unsigned on_flock, unsigned flags) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ON(SYS_renameat, on_change), ON(SYS_renameat2, on_change), ON(SYS_mkdirat, on_change),
        ON(SYS_symlinkat, on_change), ON(SYS_unlinkat, on_change), ON(SYS_fsync, on_change),
        ON(SYS_linkat, on_link), ON(SYS_flock, on_flock),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    if (listener < 0) exit(125);
    return listener;
}

int main(int argc, char **argv) {
    if (argc < 4) return 2;
    const char *mode = argv[1];
    const unsigned allow = SECCOMP_RET_ALLOW, ask = SECCOMP_RET_USER_NOTIF;
    if (!strncmp(mode, "no", 2)) {
        install(allow, !strcmp(mode, "nolink") ? SECCOMP_RET_ERRNO | EPERM : allow, !strcmp(mode, "noflock") ? SECCOMP_RET_ERRNO | ENOSYS : allow, 0);
        execvp(argv[3], argv + 3);
        return 127;
    }
    int listener = install(ask, ask, allow, SECCOMP_FILTER_FLAG_NEW_LISTENER);
    pid_t child = fork();
    if (child == 0) {
        execvp(argv[3], argv + 3);
        _exit(127);
    }
    int status, calls = 0, limit = atoi(argv[2]);
    while (waitpid(child, &status, WNOHANG) == 0) {
        struct seccomp_notif call = {0};
        if (poll(&(struct pollfd){listener, POLLIN, 0}, 1, 2) < 1 || ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0) continue;
        struct seccomp_notif_resp answer = {.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        int due = ++calls >= limit;
        if (due && !strcmp(mode, "kill")) kill(child, SIGKILL);
        if (due && !strcmp(mode, "full") && call.data.nr != SYS_unlinkat) answer = (struct seccomp_notif_resp){.id = call.id, .error = -ENOSPC};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
    if (!strcmp(mode, "count")) printf("calls: %d\n", calls);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
