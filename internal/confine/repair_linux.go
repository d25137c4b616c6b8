package confine

import (
	"errors"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
)

// recheckEvery bounds the wait when the host moves a protected file away and
// makes a new one. The mount moves too, and the kernel announces nothing.
const recheckEvery = 200 * time.Millisecond

// watch covers protected paths again when the host replaces them, which makes
// the kernel drop their mounts. It calls abort if it cannot.
func (fs *fileSystem) watch(abort func(error)) {
	if !slices.ContainsFunc(fs.plan.Mounts, func(m control.Mount) bool { return m.Protects }) {
		return
	}
	table, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		abort(os.NewSyscallError("watch mounts", err))
	}
	for {
		if err := fs.repair(); err != nil {
			abort(err)
		}
		_, err := unix.Poll([]unix.PollFd{{Fd: int32(table), Events: unix.POLLPRI}}, int(recheckEvery.Milliseconds()))
		if err != nil && !errors.Is(err, unix.EINTR) {
			abort(os.NewSyscallError("watch mounts", err))
		}
	}
}

// repair covers each protected path that is no longer a mount point.
func (fs *fileSystem) repair() error {
	fs.repairing.Lock()
	defer fs.repairing.Unlock()
	for _, m := range fs.plan.Mounts {
		if !m.Protects {
			continue
		}
		var st unix.Statx_t
		err := unix.Statx(unix.AT_FDCWD, m.Path, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_DONT_SYNC, 0, &st)
		if err == nil && st.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
			continue
		}
		if err := fs.cover(m); err != nil {
			return &os.PathError{Op: "protect again", Path: m.Path, Err: err}
		}
	}
	return nil
}
