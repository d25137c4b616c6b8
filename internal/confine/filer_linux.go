package confine

import (
	"errors"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fileop"
	"github.com/berth-sh/berth/internal/fspath"
)

// serveFiles makes file calls for berth, on a thread with a command's mounts,
// Landlock rules and lack of capabilities. So the kernel decides each call, and
// none costs a process.
func (s *supervisor) serveFiles(conn *control.Conn) {
	if err := s.goConfined(func() { s.answerFiles(conn, nil) }); err != nil {
		s.answerFiles(conn, err)
	}
}

// answerFiles refuses every call if the thread is unfit.
func (s *supervisor) answerFiles(conn *control.Conn, unfit error) {
	defer conn.Close()
	caller := fileop.Caller{Confined: true}
	for {
		var req control.FileRequest
		if _, err := conn.Receive(&req); err != nil {
			return
		}
		if len(req.Zones) > 0 {
			caller.Zones = req.Zones
		}
		if caller.Zones == nil {
			return // never without them
		}
		end, err := s.beginCall(req.Path)
		if err := errors.Join(unfit, err); err != nil {
			end()
			_ = conn.Send(failure(control.Filed, err))
			continue
		}
		fd, err := caller.Do(req.Call)
		end()
		errno, _ := errors.AsType[syscall.Errno](err)
		if answer := (&control.Event{Kind: control.Filed, Errno: errno}); fd < 0 {
			_ = conn.Send(answer)
		} else {
			_, _ = conn.Send(answer, fd), unix.Close(fd)
		}
	}
}

// beginCall brings the mounts up to date for a call on path, on a thread that may. The
// caller calls end, even after an error.
func (s *supervisor) beginCall(path string) (end func(), err error) {
	if s.files == nil {
		return func() {}, nil
	}
	end = s.files.lookups.during()
	cached := slices.ContainsFunc(s.plan.Mounts, func(m control.Mount) bool { return m.Kind == control.Overlay && fspath.Within(path, m.Path) })
	if !cached && s.files.intact() {
		return end, nil
	}
	repaired := make(chan error)
	go func() {
		s.files.lookups.forget(true)
		repaired <- s.files.repair()
	}()
	return end, <-repaired
}
