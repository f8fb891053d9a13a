package isolate

import (
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"gpuenv/resolver/problem"
)

// Run runs a program in the jail. If this process may mount, it becomes the program.
// Otherwise it starts a child and forwards signals to it. It then returns the child's status, or dies of its signal.
// With an error, the status is 126 or 127 if the program could not be started, and 0 for any other failure.
func Run(jail Jail, program string, argv, env []string) (status int, err error) {
	l := launch{jail, program, argv}
	env = slices.DeleteFunc(slices.Clone(env), func(pair string) bool { return strings.HasPrefix(pair, Variable+"=") })
	env = append(env, Variable+"="+jail.View)

	runtime.LockOSThread() // a namespace, and a child's death signal, belong to one thread
	if unix.Unshare(unix.CLONE_NEWNS) == nil {
		if err := l.mountAll(env); err != nil {
			return 0, err
		}
		return l.exec(env)
	}
	// A process with threads cannot enter a user namespace, so a second gpuenv starts in one.
	uid, gid := os.Geteuid(), os.Getegid()
	args := append([]string{stageName, strconv.FormatUint(boundingSet(), 16)}, l.words()...)
	return supervise(args, env, &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
		AmbientCaps: []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP},
		Pdeathsig:   unix.SIGKILL,
	})
}

// Resume is the half of Run that takes place in the user namespace. It returns only on failure, as Run does.
func Resume(args []string) (status int, err error) {
	l, ok := parseLaunch(args[min(2, len(args)):])
	// Only Run's child has this death signal. The check keeps a stray call from mounting in the caller's own namespace.
	if !ok || deathSignal() != unix.SIGKILL {
		return 0, problem.BadInput("%s is gpuenv's own step", stageName).Hint("use `gpuenv run --isolate`")
	}
	bounds, _ := strconv.ParseUint(args[1], 16, 64)
	runtime.LockOSThread() // capabilities belong to one thread
	if err := l.mountAll(os.Environ()); err != nil {
		return 0, err
	}
	if err := dropCapabilities(bounds); err != nil {
		return 0, problem.Failed("cannot give up the namespace's capabilities: %w", err).Hint("run without --isolate")
	}
	return l.exec(os.Environ())
}

func (l launch) exec(env []string) (status int, err error) {
	err = syscall.Exec(l.program, l.argv, env)
	if errors.Is(err, unix.ENOEXEC) { // a script without #!, as a shell takes it
		err = syscall.Exec("/bin/sh", append([]string{"sh", l.program}, l.argv[1:]...), env)
	}
	if errors.Is(err, unix.ENOENT) {
		return 127, problem.BadInput("%s: %w", l.program, err).
			Hint("check the program and its interpreter; under --isolate, /usr/local/cuda holds only what is locked")
	}
	return 126, problem.BadInput("%s: %w", l.program, err).Hint("check that it is a program, and that you may run it")
}

// denied says why this host gives no namespace.
func denied(cause error) error {
	refusal := problem.Refused("--isolate needs a mount namespace, and this host denies one: %w", cause)
	for _, setting := range []struct{ name, denies, allows string }{
		{"user.max_user_namespaces", "0", "15000"},
		{"user.max_mnt_namespaces", "0", "15000"},
		{"kernel.unprivileged_userns_clone", "0", "1"},
		{"kernel.apparmor_restrict_unprivileged_userns", "1", "0"},
	} {
		value, _ := os.ReadFile("/proc/sys/" + strings.ReplaceAll(setting.name, ".", "/"))
		if strings.TrimSpace(string(value)) == setting.denies {
			refusal.Detail("%s is %s", setting.name, setting.denies).
				Hint("an administrator can allow it with `sysctl %s=%s`", setting.name, setting.allows)
		}
	}
	if mode, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); len(refusal.Details) == 0 && mode != 0 {
		refusal.Detail("a seccomp filter is in force, as in a container with Docker's default profile")
	}
	return refusal.Hint("or run without --isolate, and without `isolate = true` in gpuenv.toml; " +
		"`gpuenv doctor` shows what then loads")
}
