package confine

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/landlock"
)

// terminal is the init's controlling terminal. With the init as the session's
// leader, a job is no orphan, so the kernel lets Ctrl-Z stop it.
type terminal struct {
	master, slave int
}

func openTerminal(rules landlock.Ruleset) (*terminal, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	master, err := unix.Open("/dev/ptmx", flags, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: "/dev/ptmx", Err: err}
	}
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return nil, os.NewSyscallError("unlock terminal", err)
	}
	slave, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return nil, os.NewSyscallError("open terminal", errno)
	}
	t := &terminal{master: master, slave: int(slave)}
	if err := unix.IoctlSetInt(t.slave, unix.TIOCSCTTY, 0); err != nil {
		return nil, os.NewSyscallError("take terminal", err)
	}
	if rules.Version > 0 {
		err = rules.Allow(t.slave, landlock.Device)
	}
	return t, err
}

// giveTo makes group the foreground. It must run on a locked thread.
func (t *terminal) giveTo(group int) {
	// Only with SIGTTOU blocked may a process in the background do this.
	block := unix.Sigset_t{Val: [16]uint64{1 << (unix.SIGTTOU - 1)}}
	var old unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &block, &old)
	if now, err := unix.IoctlGetInt(t.slave, unix.TIOCGPGRP); err == nil && now == unix.Getpgrp() {
		_ = unix.IoctlSetPointerInt(t.slave, unix.TIOCSPGRP, group)
	}
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil)
}
