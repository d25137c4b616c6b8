package e2e

import (
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

// ways is python for an attack that tries many things at once. In it, way(f, args...) goes on
// after an error only in a sandbox, so the control shows that each one works, where the host has
// it. call makes a system call by its number.
func ways(source string) string {
	var numbers strings.Builder
	for name, number := range map[string]int{
		"fchmodat2": unix.SYS_FCHMODAT2, "fchownat": unix.SYS_FCHOWNAT, "file_setattr": unix.SYS_FILE_SETATTR, "openat2": unix.SYS_OPENAT2,
		"setxattrat": unix.SYS_SETXATTRAT, "removexattrat": unix.SYS_REMOVEXATTRAT, "sendmmsg": unix.SYS_SENDMMSG,
		"kill": unix.SYS_KILL, "tkill": unix.SYS_TKILL, "tgkill": unix.SYS_TGKILL,
		"rt_sigqueueinfo": unix.SYS_RT_SIGQUEUEINFO, "rt_tgsigqueueinfo": unix.SYS_RT_TGSIGQUEUEINFO,
		"ioprio_get": unix.SYS_IOPRIO_GET, "ioprio_set": unix.SYS_IOPRIO_SET, "sched_setattr": unix.SYS_SCHED_SETATTR,
		"ptrace": unix.SYS_PTRACE, "pidfd_getfd": unix.SYS_PIDFD_GETFD,
	} {
		fmt.Fprintf(&numbers, "SYS_%s = %d\n", name, number)
	}
	return python(numbers.String() + `
AT_FDCWD, AT_EMPTY_PATH, PR_GET_NO_NEW_PRIVS = -100, 0x1000, 39
def checked(result):
    if result == -1: raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
def call(*args): return checked(libc.syscall(*[ctypes.c_long(a) if isinstance(a, int) else a for a in args]))
def way(f, *args):
    try: f(*args)
    except OSError as e:
        lacking = errno.ENOSYS, errno.ENOTTY, errno.EOPNOTSUPP, errno.EAFNOSUPPORT, errno.EPROTONOSUPPORT, errno.ENOPROTOOPT
        if e.errno not in lacking and not libc.prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0): raise
` + source)
}
