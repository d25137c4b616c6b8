package terminal

import "golang.org/x/sys/unix"

const (
	getMode    = unix.TIOCGETA
	setMode    = unix.TIOCSETA
	countInput = 0x4004667f // FIONREAD
)

// awaitForeground waits for the output to drain, for which the kernel stops a
// background job.
func awaitForeground(fd int) error { return unix.IoctlSetInt(fd, unix.TIOCDRAIN, 0) }

// Suspend stops this process, with the rest of its process group if asked, and
// returns when it is continued.
func Suspend(group bool) {
	pid := unix.Getpid()
	if group {
		pid = 0
	}
	_ = unix.Kill(pid, unix.SIGSTOP)
}
