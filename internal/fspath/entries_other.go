//go:build !linux

package fspath

import (
	"iter"
	"os"

	"golang.org/x/sys/unix"
)

// Entries yields the names in the open directory fd, each with its DT_ type.
// An error ends the list.
func Entries(fd int) iter.Seq2[string, uint8] {
	return func(yield func(string, uint8) bool) {
		dup, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			return
		}
		dir := os.NewFile(uintptr(dup), "")
		defer dir.Close()
		names, _ := dir.Readdirnames(0)
		for _, name := range names {
			var st unix.Stat_t
			if unix.Fstatat(fd, name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil && !yield(name, uint8(st.Mode>>12)) {
				return
			}
		}
	}
}
