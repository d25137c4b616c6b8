package fspath

import (
	"bytes"
	"iter"
	"syscall"

	"golang.org/x/sys/unix"
)

// Entries yields the names in the open directory fd, each with its DT_ type,
// without the allocations and sorting of os.ReadDir. An error ends the list.
func Entries(fd int) iter.Seq2[string, uint8] {
	return func(yield func(string, uint8) bool) {
		// Offsets in struct linux_dirent64.
		const lengthAt, kindAt, nameAt = 16, 18, 19
		var buf [8192]byte
		for {
			n, err := unix.Getdents(fd, buf[:])
			if err == syscall.EINTR { //nolint:errorlint // a bare errno
				continue
			}
			if err != nil || n == 0 {
				return
			}
			for rest := buf[:n]; len(rest) > 0; rest = rest[int(rest[lengthAt])|int(rest[lengthAt+1])<<8:] {
				name := string(rest[nameAt : nameAt+bytes.IndexByte(rest[nameAt:], 0)])
				if name != "." && name != ".." && !yield(name, kindOf(fd, name, rest[kindAt])) {
					return
				}
			}
		}
	}
}

// kindOf asks for the type where the file system's listing has none.
func kindOf(dirfd int, name string, listed uint8) uint8 {
	var st unix.Stat_t
	if listed != unix.DT_UNKNOWN || unix.Fstatat(dirfd, name, &st, unix.AT_SYMLINK_NOFOLLOW) != nil {
		return listed
	}
	return uint8(st.Mode >> 12)
}
