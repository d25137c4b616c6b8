package sandbox

import (
	"errors"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fileop"
	"github.com/berth-sh/berth/internal/spin"
	"github.com/berth-sh/berth/policy"
)

// filer is the connection to the thread that makes file calls in the sandbox.
type filer struct {
	// calling is held for a call and its answer.
	calling sync.Mutex
	spinner spin.Spinner

	// mu guards what follows.
	mu     sync.Mutex
	fd     int
	conn   *control.Conn
	closed bool
	// outdated is set if the thread has an earlier ruleset, or has gone.
	outdated bool
	// zones are the current ones, if the thread has yet to hear of them.
	current, zones []fileop.Zone
}

// File makes a file call inside a Kept sandbox. The caller owns the descriptor.
// An error of the call itself is a bare errno.
func (s *Sandbox) File(c fileop.Call) (fd int, err error) {
	s.filer.calling.Lock()
	defer s.filer.calling.Unlock()
	conn, zones, err := s.filer.connect(s)
	if err != nil {
		return -1, err
	}
	var answer control.Event
	var fds []int
	if err = conn.Send(&control.FileRequest{Call: c, Zones: zones}); err == nil {
		s.filer.spinner.Readable(uintptr(s.filer.fd))
		fds, err = conn.Receive(&answer)
	} else {
		s.filer.unsend(zones)
	}
	switch {
	case err != nil:
		s.filer.outdate()
		return -1, s.whyHungUp()
	case answer.Fault != control.NoFault:
		return -1, errors.New(answer.Message)
	case answer.Errno != 0:
		return -1, answer.Errno
	case c.Op != fileop.Open:
		return -1, nil
	case len(fds) == 0:
		return -1, syscall.EMFILE
	}
	return fds[0], nil
}

// whyHungUp explains the end of a side channel. The kernel closes one that a living init has no room for.
func (s *Sandbox) whyHungUp() error {
	select {
	case <-s.ended:
		return ErrEnded
	case <-time.After(250 * time.Millisecond):
		if s.filer.isClosed() {
			return ErrEnded
		}
		return syscall.EMFILE
	}
}

func (f *filer) isClosed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.closed
}

func (f *filer) connect(s *Sandbox) (_ *control.Conn, zones []fileop.Zone, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil, nil, ErrEnded
	}
	if f.conn != nil && f.outdated {
		f.conn.Close()
		f.conn = nil
	}
	if f.conn == nil {
		if f.fd, err = s.sideChannel(&control.Request{Op: control.ServeFiles}); err != nil {
			return nil, nil, err
		}
		f.conn, f.outdated, f.zones = control.NewConn(f.fd), false, f.current
	}
	zones, f.zones = f.zones, nil
	return f.conn, zones, nil
}

func (f *filer) setZones(zones []fileop.Zone) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.current, f.zones = zones, zones
}

func (f *filer) outdate() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.outdated = true
}

// unsend takes back zones that did not reach the init, unless there are newer ones.
func (f *filer) unsend(zones []fileop.Zone) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.zones == nil {
		f.zones = zones
	}
}

func (f *filer) close() {
	f.mu.Lock()
	f.closed = true
	conn := f.conn
	f.mu.Unlock()
	if conn != nil {
		_ = unix.Shutdown(f.fd, unix.SHUT_RDWR) // ends a call that is under way
		f.calling.Lock()
		defer f.calling.Unlock()
		conn.Close()
	}
}

// zones makes file calls fail as they would under mounts, in both tiers, and
// keeps them from creating the names that are guarded or reserved.
func (b *blueprint) zones() []fileop.Zone {
	uncovered := fileop.Zone{Path: "/", Change: unix.ENOENT, Look: unix.ENOENT}
	if b.plan.Namespaces {
		uncovered = fileop.Zone{Path: "/"}
	}
	zones := []fileop.Zone{uncovered}
	for _, e := range b.view.Entries {
		zone := fileop.Zone{Path: e.Path}
		switch {
		case e.Access == policy.Read:
			zone.Change = unix.EROFS
		case e.Access == policy.Write || e.Access == policy.Private && b.plan.Namespaces:
		default:
			if zone.Change = unix.EACCES; !e.Dir {
				zone.Change = unix.EROFS
			}
			if !b.plan.Namespaces {
				zone.Look = unix.EACCES
			}
		}
		zones = append(zones, zone)
	}
	for _, m := range b.plan.Mounts {
		if m.Kind == control.Private || m.Kind == control.Overlay {
			zones = append(zones, fileop.Zone{Path: m.Path})
		}
	}
	for _, link := range b.view.Links {
		if link.Restricts && b.view.At(link.Path).Access == policy.Write {
			zones = append(zones, fileop.Zone{Path: link.Path, Change: unix.EROFS})
		}
	}
	for _, path := range b.view.Unborn {
		zones = append(zones, fileop.Zone{Path: path, Change: unix.EROFS})
	}
	for _, e := range b.view.Reserved {
		zones = append(zones, fileop.Zone{Path: e.Path, Change: unix.EROFS})
	}
	return append(zones, fileop.Zone{Path: "/dev/null"})
}
