package state

import (
	"errors"
	"syscall"
)

// Shortage returns the lack of descriptors or of room that would keep a database in dir from
// opening, or nil. SQLite's errors do not tell these from other failures.
func Shortage(dir string) error {
	// A database has up to three files, and the first write to two of them takes 32 KiB each.
	const files, room = 3, 128 << 10
	for range files {
		fd, err := syscall.Open(dir, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) {
			return err
		} else if err == nil {
			defer syscall.Close(fd)
		}
	}
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) == nil && (disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < room || disk.Files > 0 && disk.Ffree < files) {
		return syscall.ENOSPC
	}
	return nil
}
