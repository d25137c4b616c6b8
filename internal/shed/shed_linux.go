package shed

import (
	"os"
	"strconv"
	"strings"
	"syscall"
)

// Pages unmaps them.
func Pages() { Find().Drop() }

// Mappings are where they lie.
type Mappings []mapping

// Find is for a process that will not be able to read /proc when it is idle.
func Find() Mappings {
	self, _ := os.Readlink("/proc/self/exe")
	maps, _ := os.ReadFile("/proc/self/smaps")
	return unchanged(string(maps), self)
}

// Drop unmaps their pages.
func (all Mappings) Drop() {
	for _, m := range all {
		_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, m.start, m.end-m.start, syscall.MADV_DONTNEED)
	}
}

type mapping struct{ start, end uintptr }

// unchanged returns the mappings of a file that cannot be written and never were, as
// they are by relocations or a debugger.
func unchanged(maps, file string) (all Mappings) {
	var m mapping
	for line := range strings.Lines(maps) {
		first, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		if from, to, begins := strings.Cut(first, "-"); begins {
			start, _ := strconv.ParseUint(from, 16, 64)
			end, _ := strconv.ParseUint(to, 16, 64)
			if m = (mapping{}); strings.HasPrefix(rest, "r-") && strings.HasSuffix(rest, " "+file) {
				m = mapping{uintptr(start), uintptr(end)}
			}
		} else if first == "Anonymous:" && strings.TrimSpace(rest) == "0 kB" && m.end > m.start {
			all = append(all, m)
		}
	}
	return all
}
