package confine

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/seccomp"
)

var (
	refused = seccomp.Fail(unix.EPERM)
	// absent makes a library fall back to an older call that can be filtered.
	absent = seccomp.Fail(unix.ENOSYS)
)

// baseFilter holds what is denied outright. The broker adds the rest.
func baseFilter(plan *control.Plan, spawnerTID int) *seccomp.Filter {
	f := new(seccomp.Filter)
	keepLineage(f, uint32(plan.TagResource))
	shieldInit(f, uint32(os.Getpid()), uint32(spawnerTID))
	if plan.Shielded {
		return f // the rest is the container's to deny
	}
	// io_uring makes calls that no filter sees. clone3 hides its flags in memory.
	f.All(absent, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER, unix.SYS_CLONE3)
	f.All(refused,
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
		unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG,
		unix.SYS_OPEN_BY_HANDLE_AT, unix.SYS_FANOTIFY_INIT, unix.SYS_SETNS,
		unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_PIVOT_ROOT, unix.SYS_MOUNT_SETATTR, unix.SYS_MOVE_MOUNT,
		unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_FSOPEN, unix.SYS_FSPICK, unix.SYS_FSMOUNT)
	for _, request := range []uint32{unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCCONS, unix.TIOCSETD} {
		f.On(unix.SYS_IOCTL, refused, seccomp.Is(1, request))
	}
	limitNamespaces(f, plan)
	limitSockets(f, plan)
	if plan.Namespaces {
		// An init with no descriptor to spare could not list the processes that it must kill. Any of its
		// threads' IDs names it, and only the broker could tell those from a command's.
		f.On(unix.SYS_PRLIMIT64, refused, seccomp.Not(seccomp.Is(0, 0)), seccomp.Is(1, unix.RLIMIT_NOFILE))
	}
	if !plan.Namespaces && !plan.Enclosed {
		denySharedIPC(f)
	}
	return f
}

// limitNamespaces leaves programs such as Chromium what their own sandboxes
// need. A mount namespace is never allowed: the kernel keeps a protected name
// from being renamed only for a caller whose namespace has the mount.
func limitNamespaces(f *seccomp.Filter, plan *control.Plan) {
	const nested = unix.CLONE_NEWUSER | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
	forbidden := uint32(unix.CLONE_NEWNS | unix.CLONE_NEWCGROUP)
	if !plan.Namespaces {
		forbidden |= nested
	}
	f.On(unix.SYS_CLONE, refused, seccomp.HasAny(0, forbidden))
	const known = nested | unix.CLONE_FS | unix.CLONE_FILES | unix.CLONE_SYSVSEM
	f.On(unix.SYS_UNSHARE, refused, seccomp.HasAny(0, forbidden|^uint32(known)))
}

func limitSockets(f *seccomp.Filter, plan *control.Plan) {
	unlisted := seccomp.Fail(unix.EAFNOSUPPORT)
	not := func(arg int, value uint32) seccomp.Test { return seccomp.Not(seccomp.Is(arg, value)) }
	f.On(unix.SYS_SOCKETPAIR, unlisted, not(0, unix.AF_UNIX))
	f.On(unix.SYS_SOCKET, unlisted, not(0, unix.AF_UNIX), not(0, unix.AF_INET), not(0, unix.AF_INET6), not(0, unix.AF_NETLINK))
	netlink := []seccomp.Test{seccomp.Is(0, unix.AF_NETLINK), not(2, unix.NETLINK_ROUTE)}
	if plan.Namespaces && !plan.HostNetwork {
		netlink = append(netlink, not(2, unix.NETLINK_SOCK_DIAG))
	}
	f.On(unix.SYS_SOCKET, seccomp.Fail(unix.EPROTONOSUPPORT), netlink...)
}

// keepLineage makes the limit that tags the sandbox's processes read-only.
func keepLineage(f *seccomp.Filter, resource uint32) {
	f.On(unix.SYS_SETRLIMIT, refused, seccomp.Is(0, resource))
	f.On(unix.SYS_PRLIMIT64, seccomp.Allow, seccomp.Null(2)...)
	f.On(unix.SYS_PRLIMIT64, refused, seccomp.Is(1, resource))
}

// shieldInit keeps signals from the init. Landlock's own rule misses the
// spawner, which is inside the boundary.
func shieldInit(f *seccomp.Filter, pid, spawnerTID uint32) {
	for _, call := range []uint32{unix.SYS_KILL, unix.SYS_TKILL, unix.SYS_RT_SIGQUEUEINFO} {
		f.On(call, refused, seccomp.Is(0, spawnerTID))
		f.On(call, refused, seccomp.Is(0, pid))
	}
	for _, call := range []uint32{unix.SYS_TGKILL, unix.SYS_RT_TGSIGQUEUEINFO} {
		f.On(call, refused, seccomp.Is(0, pid))
	}
	f.On(unix.SYS_SETPGID, refused, seccomp.Is(1, pid))
	for _, sig := range []unix.Signal{unix.SIGKILL, unix.SIGSTOP} {
		f.On(unix.SYS_FCNTL, refused, seccomp.Is(1, unix.F_SETSIG), seccomp.Is(2, uint32(sig)))
	}
}

// denySharedIPC closes the objects that only an IPC namespace could separate.
func denySharedIPC(f *seccomp.Filter) {
	f.All(absent,
		unix.SYS_SHMGET, unix.SYS_SHMAT, unix.SYS_SHMCTL,
		unix.SYS_SEMGET, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP, unix.SYS_SEMCTL,
		unix.SYS_MSGGET, unix.SYS_MSGSND, unix.SYS_MSGRCV, unix.SYS_MSGCTL,
		unix.SYS_MQ_OPEN, unix.SYS_MQ_UNLINK)
}
