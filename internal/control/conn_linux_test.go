package control

import (
	"errors"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/berth-sh/berth/internal/privilege"
)

func TestTooManyDescriptorsInFlightCostOnlyThose(t *testing.T) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer CloseAll(pair[:])
	runtime.LockOSThread() // for good: capabilities would exempt it
	var usual syscall.Rlimit
	if err := errors.Join(privilege.Renounce(), syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual)); err != nil {
		t.Fatal(err)
	}
	const messages = 3
	err = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: maxFDs, Max: usual.Max})
	for id := range uint32(messages) {
		err = errors.Join(err, NewConn(pair[0]).Send(&Event{ID: id}, slices.Repeat([]int{0}, maxFDs)...))
	}
	if err := errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual)); err != nil {
		t.Fatal(err)
	}
	for id := range uint32(messages) {
		var event Event
		fds, err := NewConn(pair[1]).Receive(&event)
		if CloseAll(fds); err != nil || event.ID != id || id == messages-1 && len(fds) > 0 {
			t.Errorf("message %d came as %d, with %d descriptors: %v", id, event.ID, len(fds), err)
		}
	}
}
