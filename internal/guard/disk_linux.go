package guard

import "golang.org/x/sys/unix"

// ordinaryDisk reports whether dir is on a file system where writing a file
// shows in a process's resource usage, and where a directory with two links has
// no subdirectory.
func ordinaryDisk(dir string) bool {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return false
	}
	switch fs.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC:
		return true
	}
	return false
}
