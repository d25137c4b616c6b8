// Package privilege takes capabilities away from one thread. The goroutine
// must be locked to it, and must never unlock.
package privilege

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Keep leaves the thread only those of caps that it has. All are below 32.
func Keep(caps ...int) error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var have, want [2]unix.CapUserData
	if err := unix.Capget(&header, &have[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	for _, c := range caps {
		want[0].Permitted |= have[0].Permitted & (1 << c)
	}
	want[0].Effective = want[0].Permitted
	// Emptying the inheritable set empties the ambient one too.
	return os.NewSyscallError("capset", unix.Capset(&header, &want[0]))
}

// Renounce leaves the thread and all that it forks no capability and no way to
// gain one, even as user 0.
func Renounce() error {
	// This alone stops exec from granting more than is permitted now. The
	// bounding set and the secure bits need CAP_SETPCAP, and are a second lock.
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	const secureBits = 0b1110_1111 // no root, no fix-up, no kept or ambient capabilities; all locked
	if unix.Prctl(unix.PR_SET_SECUREBITS, secureBits, 0, 0, 0) == nil {
		for c := uintptr(0); ; c++ {
			err := unix.Prctl(unix.PR_CAPBSET_DROP, c, 0, 0, 0)
			if errors.Is(err, unix.EINVAL) {
				break
			}
			if err != nil {
				return os.NewSyscallError("prctl", err)
			}
		}
	}
	return Keep()
}
