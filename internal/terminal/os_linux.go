package terminal

import (
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	getMode    = unix.TCGETS
	setMode    = unix.TCSETS
	countInput = unix.TIOCINQ
)

// awaitForeground waits for the output to drain, for which the kernel stops a
// background job.
func awaitForeground(fd int) error { return unix.IoctlSetInt(fd, unix.TCSBRK, 1) }

// Suspend stops this process as Ctrl-Z would, with the rest of its process
// group if asked, and returns when it is continued. Where no shell could
// continue it, the kernel does not stop it.
func Suspend(group bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Package signal cannot give a signal that was once caught its default back.
	type action struct{ handler, flags, restorer, mask uint64 }
	swap := func(to action) (old action) {
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGTSTP), uintptr(unsafe.Pointer(&to)), uintptr(unsafe.Pointer(&old)), 8, 0, 0)
		return old
	}
	const byDefault, ignore = 0, 1
	defer swap(swap(action{handler: ignore}))
	if group {
		_ = unix.Kill(0, unix.SIGTSTP)
	}
	// Sent to this thread, it takes effect before the call returns.
	swap(action{handler: byDefault})
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), unix.SIGTSTP)
}
