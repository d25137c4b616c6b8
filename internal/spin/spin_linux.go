// Package spin polls briefly for input that is about to come. Waking a processor that has
// gone idle takes longer than a quick call of a binding, or on a file, does.
package spin

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const limit = 200 * time.Microsecond

// Spinner backs off while polling does not pay. The zero value is ready to use.
type Spinner struct{ skip, backoff int }

// Readable reports whether fd became so in time. If not, the caller waits in the usual way.
func (s *Spinner) Readable(fd uintptr) bool {
	if s.skip > 0 {
		s.skip--
		return false
	}
	// The calls are raw, since the runtime would wake its monitor for each.
	for began := time.Now(); time.Since(began) < limit; {
		poll, now := unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}, unix.Timespec{}
		if n, _, _ := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&poll)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0); n == 1 {
			s.backoff = 0
			return true
		}
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // the peer may need this processor
	}
	s.skip, s.backoff = s.backoff, min(2*s.backoff+1, 255)
	return false
}
