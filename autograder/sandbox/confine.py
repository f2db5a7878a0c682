"""Irreversibly restricts the current process. Linux only.

Landlock restricts file access, using only the features of Linux 5.13. A seccomp filter allows only
the system calls needed for computation, which blocks new sockets, new processes, signals and the
file modifications that Landlock does not cover. `helper.py` loads this file by its path.
"""

from __future__ import annotations

import errno
import fcntl
import os
import resource
import signal
from collections.abc import Iterable
from pathlib import Path

import pyseccomp as seccomp
from py_landlock import AccessFs, Landlock

ALLOWED_SYSCALLS = """
    read write readv writev pread64 pwrite64 lseek close dup dup2 dup3 pipe pipe2 recvfrom sendto
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat
    getdents64 getcwd unlink unlinkat rename renameat mkdir mkdirat ftruncate fsync
    mmap munmap mremap mprotect madvise brk mbind get_mempolicy membarrier
    futex set_robust_list rseq set_tid_address sched_yield sched_getaffinity sched_getparam
    sched_getscheduler getcpu
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall exit exit_group
    nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times getrusage
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2
    getpid gettid getppid getuid geteuid getgid getegid uname sysinfo getrandom getrlimit
""".split()
CLONE_THREAD = 0x10000
PR_SET_NAME = 15
NOBODY_ID = 65534


def build_read_rules(readable_paths: Iterable[str], listable_paths: Iterable[str]) -> Landlock:
    """Return the rules that all children share. Resolving their hundreds of paths is slow."""
    # Landlock on newer kernels can also restrict sockets and signals. Only seccomp does so here,
    # so that the tests cover the same restrictions that older kernels depend on.
    rules = Landlock(strict=False).allow_all_network().allow_all_scope()
    for path in readable_paths:
        listing = AccessFs.READ_DIR if Path(path).is_dir() else AccessFs(0)
        rules.add_path_rule(path, access=AccessFs.READ_FILE | listing)
    for path in listable_paths:
        rules.add_path_rule(path, access=AccessFs.READ_DIR)
    return rules


def restrict_files(rules: Landlock, scratch_directory: Path) -> None:
    """Add this process's own paths to `rules`, from `build_read_rules`, and apply them."""
    rules.add_path_rule(f"/proc/{os.getpid()}", access=AccessFs.READ_FILE | AccessFs.READ_DIR)
    writing = AccessFs.READ_FILE | AccessFs.WRITE_FILE | AccessFs.TRUNCATE
    rules.add_path_rule(os.devnull, access=writing)
    flat_directory = AccessFs.READ_DIR | AccessFs.MAKE_REG | AccessFs.REMOVE_FILE
    rules.add_path_rule(scratch_directory, access=writing | flat_directory)
    rules.apply()


def drop_privileges(scratch_directory: Path) -> None:
    """Switch from root to `nobody`, so that file permissions replace Landlock."""
    os.chown(scratch_directory, NOBODY_ID, NOBODY_ID)
    os.setgroups([])
    os.setgid(NOBODY_ID)
    os.setuid(NOBODY_ID)


def limit_resources(extra_memory: int, max_file_bytes: int) -> None:
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = {
        resource.RLIMIT_AS: used_bytes + extra_memory,
        resource.RLIMIT_FSIZE: max_file_bytes,
        resource.RLIMIT_NOFILE: 64,
        resource.RLIMIT_CORE: 0,
    }
    for resource_id, limit in limits.items():
        resource.setrlimit(resource_id, (limit, limit))


def restrict_system_calls() -> None:
    def match_masked(argument: int, mask: int, value: int) -> seccomp.Arg:
        return seccomp.Arg(argument, seccomp.MASKED_EQ, mask, value)

    def match_equal(argument: int, value: int) -> seccomp.Arg:
        return seccomp.Arg(argument, seccomp.EQ, value)

    rules: list[tuple[str, list[seccomp.Arg]]] = [(name, []) for name in ALLOWED_SYSCALLS]
    rules += [
        ("clone", [match_masked(0, CLONE_THREAD, CLONE_THREAD)]),  # threads, but no processes
        ("tgkill", [match_equal(0, os.getpid()), match_equal(2, signal.SIGABRT)]),
        ("prlimit64", [match_equal(0, 0), match_equal(2, 0)]),  # reading its own limits
        ("prctl", [match_equal(0, PR_SET_NAME)]),
    ]
    # F_SETOWN is excluded, because it can direct a signal to another process.
    commands = fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_DUPFD_CLOEXEC
    rules += [("fcntl", [match_equal(1, command)]) for command in commands]
    # Before Linux 6.2, Landlock lets O_TRUNC empty a file that is not opened for writing.
    for name, flags in (("open", 1), ("openat", 2)):
        rules.append((name, [match_masked(flags, os.O_TRUNC, 0)]))
        rules += [
            (name, [match_masked(flags, os.O_ACCMODE, mode)]) for mode in (os.O_WRONLY, os.O_RDWR)
        ]

    syscall_filter = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
    for name, conditions in rules:
        syscall_filter.add_rule(seccomp.ALLOW, name, *conditions)
    syscall_filter.add_rule(
        seccomp.ERRNO(errno.ENOSYS), "clone3"
    )  # so that the C library uses clone
    syscall_filter.add_rule(seccomp.ERRNO(errno.ENOTTY), "ioctl")
    syscall_filter.load()
