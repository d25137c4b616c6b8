package fspath

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// Descriptors returns the numbers of this process's open files.
func Descriptors() (fds []int, err error) {
	names, err := Names("/proc/self/fd")
	for _, name := range names {
		fd, _ := strconv.Atoi(name)
		fds = append(fds, fd)
	}
	return fds, err
}

// CloseInherited closes, from the descriptor first on, what a parent has leaked, such as a pipe
// whose end a script waits for. All that Go opens is closed on exec, and so stays.
func CloseInherited(first int) error {
	open, err := Descriptors()
	for _, fd := range open {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd >= first && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
	return err
}
