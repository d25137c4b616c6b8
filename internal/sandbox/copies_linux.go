package sandbox

import (
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// maxCopy bounds what is read back from a copy, which commands could fill.
const maxCopy = 4 << 20

// namedCopy is a Copy with its directory in [control.CopiesDir].
type namedCopy struct {
	Copy
	name string
}

func (c Copy) equal(other Copy) bool {
	return c.Path == other.Path && c.Dir == other.Dir && slices.Equal(c.Files, other.Files)
}

// nameCopies gives each copy a new name, unless the sandbox has it already. Of several
// for one path it keeps the first.
func (s *Sandbox) nameCopies(all []Copy) []namedCopy {
	var copies []Copy
	for _, c := range all {
		if !slices.ContainsFunc(copies, func(first Copy) bool { return first.Path == c.Path }) {
			copies = append(copies, c)
		}
	}
	named := make([]namedCopy, len(copies))
	for i, c := range copies {
		if had := slices.IndexFunc(s.copies, func(old namedCopy) bool { return old.equal(c) }); had >= 0 {
			named[i] = s.copies[had]
		} else {
			named[i] = namedCopy{c, strconv.Itoa(s.copiesNamed)}
			s.copiesNamed++
		}
	}
	return named
}

// ChangedCopies finds the copies that are no longer as they were handed out.
func (s *Sandbox) ChangedCopies() []ChangedCopy {
	s.copying.Lock()
	defer s.copying.Unlock()
	var changed []ChangedCopy
	for _, c := range s.copies {
		for _, f := range c.Files {
			if now := s.readCopy(c.name + "/" + f.Name); now != f.Data {
				changed = append(changed, ChangedCopy{c.Copy, now})
				break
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
	defer unix.Close(fd)
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil || st.Mode&unix.S_IFMT != unix.S_IFREG {
		return ""
	}
	data := make([]byte, min(st.Size, maxCopy))
	n, _ := unix.Read(fd, data) // from memory, so all at once
	return string(data[:max(n, 0)])
}
