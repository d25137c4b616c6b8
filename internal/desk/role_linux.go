package desk

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
)

func init() {
	if len(os.Args) != 1 || os.Args[0] != Role {
		return
	}
	// Package initialisers are locked to a thread, which makes each handover wake two.
	done := make(chan struct{})
	go func() {
		defer close(done)
		obey(control.NewConn(0))
	}()
	<-done
	unix.Exit(0) // not os.Exit, whose hooks belong to the program that embeds berth
}

// obey returns when the guest has gone, or knows why there is no desktop.
func obey(guest *control.Conn) {
	var plan Plan
	if _, err := guest.Receive(&plan); err != nil {
		return
	}
	// Commands are the same user, and could read berth's own file through a process that can be traced.
	// In a container nobody can, and the broker has to see what this process connects to.
	var traceable uintptr
	if plan.InContainer {
		traceable = 1
	}
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, traceable, 0, 0, 0)
	d, err := start(plan)
	if err != nil {
		_ = guest.Send(&Report{Problem: err.Error()})
		return
	}
	for err := guest.Send(&Report{Env: d.env}); err == nil; {
		var v Visit
		var fds []int
		if fds, err = guest.Receive(&v); len(fds) == 1 {
			_ = unix.SetNonblock(fds[0], true)
			go d.serve(os.NewFile(uintptr(fds[0]), "caller"), v.Env)
		}
	}
}
