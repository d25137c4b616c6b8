package sandbox

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/initproc"
)

// initError is a failure of the init, with its class.
type initError struct {
	class   control.Fault
	message string
}

func (e *initError) Error() string { return e.message }

// adopt makes p the sandbox's init.
func (s *Sandbox) adopt(p *initproc.Process) error {
	pid, socket, err := p.Wait()
	switch {
	case err == nil:
	case control.Exhausted(err) || s.report.Tier != Namespaces:
		return fmt.Errorf("cannot start the sandbox's init: %w", err)
	case errors.Is(err, unix.ENOSPC):
		return &initError{class: control.FaultHost, message: "create namespaces: the limit on namespaces is zero or used up"}
	default:
		return &initError{class: control.FaultHost, message: "create namespaces: " + err.Error()}
	}
	limit := unix.NsecToTimeval(int64(patience))
	_ = unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &limit)
	s.pid, s.conn = pid, control.NewConn(socket)
	return nil
}

// reap waits for an init that is ending, unless it is stuck in the kernel.
func reap(pid int) {
	reaped := make(chan struct{})
	go func() {
		defer close(reaped)
		for {
			if _, err := unix.Wait4(pid, nil, 0, nil); !errors.Is(err, unix.EINTR) {
				return
			}
		}
	}()
	select {
	case <-reaped:
	case <-time.After(control.ShutdownLimit):
	}
}

// foretell has the init remove a directory that is about to be made, should this process die
// before it has sent the plan.
func (s *Sandbox) foretell(dir string) { _ = s.conn.Send(&control.Plan{Foretold: dir}) }
