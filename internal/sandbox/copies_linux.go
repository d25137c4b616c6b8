package sandbox

import (
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// maxCopy bounds what is read back from a copy, which commands could fill.
const maxCopy = 4 << 20

// changedCopies finds the copies that are no longer as they were handed out.
func (s *Sandbox) changedCopies() map[string]string {
	changed := map[string]string{}
	for i, c := range s.copies {
		for _, f := range c.Files {
			if now := s.readCopy(strconv.Itoa(i) + "/" + f.Name); now != f.Data {
				changed[c.Path] = now
			}
		}
	}
	return changed
}

func (s *Sandbox) readCopy(name string) string {
	how := unix.OpenHow{Flags: unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_BENEATH}
	fd, err := unix.Openat2(int(s.copiesDir.Fd()), name, &how)
	if err != nil {
		return ""
	}
	// Blocking again, or os would start its poller. No writer is left to wait for.
	_ = unix.SetNonblock(fd, false)
	f := os.NewFile(uintptr(fd), name)
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, maxCopy))
	return string(data)
}
