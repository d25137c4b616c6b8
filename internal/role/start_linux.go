package role

import (
	"errors"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
)

// Process is a worker that is a child of this process, and dies with it.
type Process struct {
	Streams Ends

	pid    int
	reaped chan struct{}
}

var (
	usual      = Role{HeapMB: DefaultHeapMB, Sealed: true}
	prestarted atomic.Pointer[Process]
)

// Prestart starts the usual worker, for a later Start to find. It is for a package
// initialiser, whose thread lasts as long as the process.
func Prestart() {
	if p := newProcess(); p.forkExec(usual) == nil {
		prestarted.Store(p)
	}
}

func newProcess() *Process { return &Process{reaped: make(chan struct{})} }

// Start runs the worker with no sandbox around it. The caller calls Kill and Wait.
func (r Role) Start() (*Process, error) {
	if r == usual {
		if p := prestarted.Swap(nil); p != nil {
			return p, nil
		}
	}
	p, started := newProcess(), make(chan error)
	go func() {
		// The parent-death signal follows the thread that forked, so that must stay.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.forkExec(r)
		if started <- err; err == nil {
			<-p.reaped
		}
	}()
	if err := <-started; err != nil {
		return nil, os.NewSyscallError("cannot start the engine", err)
	}
	return p, nil
}

func (p *Process) forkExec(r Role) error {
	ours, theirs, err := Streams()
	if err != nil {
		return err
	}
	defer theirs.Close()
	p.pid, err = syscall.ForkExec("/proc/self/exe", append([]string{Name}, r.Args()...), &syscall.ProcAttr{
		Dir: "/", Env: Environ(), Files: []uintptr{theirs[0].Fd(), theirs[1].Fd(), theirs[2].Fd()},
		Sys: &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL},
	})
	if p.Streams = ours; err != nil {
		ours.Close()
	}
	return err
}

// Kill must come before Wait, until which the process keeps its ID.
func (p *Process) Kill() { _ = syscall.Kill(p.pid, syscall.SIGKILL) }

// Wait returns how the process ended. It must be called once.
func (p *Process) Wait() (status syscall.WaitStatus, err error) {
	defer close(p.reaped)
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		_, err = syscall.Wait4(p.pid, &status, 0, nil)
	}
	if errors.Is(err, syscall.ECHILD) {
		err = nil // the program that embeds berth reaps all its children
	}
	return status, err
}
