package worker

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/seccomp"
)

// seal leaves this process its memory, its threads, the clock and its three streams. A
// program that broke out of the engine could open nothing, and reach no other process.
func seal() error {
	if err := closeOthers(); err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	var f seccomp.Filter
	f.All(seccomp.Allow,
		unix.SYS_READ, unix.SYS_WRITE, unix.SYS_PPOLL, unix.SYS_EPOLL_CREATE1, unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT, unix.SYS_EVENTFD2,
		unix.SYS_MUNMAP, unix.SYS_MREMAP, unix.SYS_BRK,
		unix.SYS_FUTEX, unix.SYS_SCHED_YIELD, unix.SYS_SET_ROBUST_LIST, unix.SYS_RSEQ, unix.SYS_GETPID, unix.SYS_GETTID,
		unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK, unix.SYS_RESTART_SYSCALL,
		unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_CLOCK_GETTIME, unix.SYS_GETTIMEOFDAY,
		unix.SYS_GETRANDOM, unix.SYS_GETRUSAGE, unix.SYS_EXIT, unix.SYS_EXIT_GROUP)
	for _, call := range []uint32{unix.SYS_MMAP, unix.SYS_MPROTECT} {
		f.On(call, seccomp.Allow, seccomp.Not(seccomp.HasAny(2, unix.PROT_EXEC)))
	}
	f.On(unix.SYS_MADVISE, seccomp.Allow, seccomp.Not(seccomp.HasAny(2, ^uint32(31)))) // not the calls that poison pages
	f.On(unix.SYS_SCHED_GETAFFINITY, seccomp.Allow)
	f.On(unix.SYS_TGKILL, seccomp.Allow, seccomp.Is(0, uint32(os.Getpid())))
	const threadFlags = unix.CLONE_VM | unix.CLONE_FS | unix.CLONE_FILES | unix.CLONE_SIGHAND | unix.CLONE_SYSVSEM |
		unix.CLONE_SETTLS | unix.CLONE_PARENT_SETTID | unix.CLONE_CHILD_CLEARTID
	f.On(unix.SYS_CLONE, seccomp.Allow, seccomp.Masked(0, ^uint32(threadFlags), unix.CLONE_THREAD))
	f.On(unix.SYS_CLONE3, seccomp.Fail(unix.ENOSYS)) // so that a C library falls back
	return f.Seal()
}

// closeOthers closes what the calling program let through or opened in an initialiser, all
// but the Go runtime's poller.
func closeOthers() error {
	open, err := fspath.Descriptors()
	for _, fd := range open {
		if fd > 2 {
			if target, _ := os.Readlink(fspath.OfDescriptor(fd)); !strings.HasPrefix(target, "anon_inode:[event") {
				_ = unix.Close(fd)
			}
		}
	}
	return err
}
