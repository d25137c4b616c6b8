package sandbox

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fileop"
	"github.com/berth-sh/berth/internal/livetree"
	"github.com/berth-sh/berth/internal/treesync"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// Transfer is a tree on its way into or out of a sandbox.
type Transfer struct {
	// Socket is where the init serves the request. The caller closes it.
	Socket *os.File
	// untouched is a pipe that gets a byte if nothing was changed.
	untouched int
}

// Transfer has the init serve r, inside the boundary. v is what that shows, and may be nil.
func (s *Sandbox) Transfer(r treesync.Request, v *view.View) (*Transfer, error) {
	return s.transfer(control.Transfer, &treesync.Order{Request: r, Zones: s.transferZones(v)})
}

// ServeTree has the init serve a working tree, inside the boundary.
func (s *Sandbox) ServeTree(scope livetree.Scope) (*Transfer, error) {
	// What stands in for a file is not the tree's.
	s.copying.Lock()
	for _, c := range s.copies {
		if path, ok := scope.Relative(c.Path); ok {
			scope.Hidden = append(scope.Hidden, path)
		}
	}
	s.copying.Unlock()
	return s.transfer(control.ServeTree, &scope)
}

func (s *Sandbox) transfer(op control.Op, order codec.Value) (*Transfer, error) {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	defer unix.Close(pipe[1])
	fd, err := s.sideChannel(&control.Request{Op: op})
	if err == nil {
		if err = s.placeOrder(fd, order, pipe[1]); err != nil {
			_ = unix.Close(fd)
		}
	}
	if err != nil {
		_ = unix.Close(pipe[0])
		return nil, err
	}
	return &Transfer{os.NewFile(uintptr(fd), "transfer"), pipe[0]}, nil
}

// placeOrder sends one on a side channel, and waits until the init has confirmed it.
func (s *Sandbox) placeOrder(fd int, order codec.Value, pipe int) error {
	_ = unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, new(unix.NsecToTimeval(int64(patience))))
	conn := control.NewConn(fd)
	err := conn.Send(order, pipe)
	if err == nil {
		_, err = conn.Receive(new(control.Event))
	}
	switch {
	case errors.Is(err, unix.EAGAIN):
		return errors.New("the sandbox's init does not answer")
	case err != nil:
		return s.whyHungUp()
	}
	return unix.SetsockoptTimeval(fd, unix.SOL_SOCKET, unix.SO_RCVTIMEO, new(unix.Timeval))
}

// End must be called once. It reports true unless the init has said that it changed nothing.
func (t *Transfer) End() (changed bool) {
	defer unix.Close(t.untouched)
	n, _ := unix.Read(t.untouched, make([]byte, 1))
	return n != 1
}

// transferZones adds to those of file calls what a walk must know: that a mask is a
// hidden file and no fault, and which links stand for files.
func (s *Sandbox) transferZones(v *view.View) []fileop.Zone {
	s.filer.mu.Lock()
	zones := slices.Clone(s.filer.current)
	s.filer.mu.Unlock()
	if v == nil {
		return zones
	}
	// A container's mounts are not ours, so its file calls have no zones for them.
	mounted := s.report.Tier == Container
	for _, e := range v.Entries {
		switch {
		case e.Access == policy.Deny && e.Path != "/":
			zones = append(zones, fileop.Zone{Path: e.Path, Change: unix.EACCES, Look: unix.EACCES})
		case mounted && e.Access == policy.Read:
			zones = append(zones, fileop.Zone{Path: e.Path, Change: unix.EROFS})
		case mounted && e.Access == policy.Write:
			zones = append(zones, fileop.Zone{Path: e.Path})
		}
	}
	if mounted {
		for _, path := range v.Unborn {
			zones = append(zones, fileop.Zone{Path: path, Change: unix.EROFS})
		}
	}
	s.copying.Lock()
	defer s.copying.Unlock()
	for _, c := range s.copies {
		zones = append(zones, fileop.Zone{Path: c.Path, Change: unix.EROFS, Alias: !c.Dir})
	}
	return zones
}
