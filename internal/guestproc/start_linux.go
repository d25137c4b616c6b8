package guestproc

import (
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// SocketFD is where a guest learns of its machine.
const SocketFD = 3

// Machine is what a guest is told.
type Machine struct {
	Dir string
	// These are descriptors.
	Log, Listener, Lock int
}

// process is a guest that has no machine yet.
type process struct {
	env []string
	// started is closed once the rest is set.
	started     chan struct{}
	pid, socket int
	err         error
}

var prestarted atomic.Pointer[process]

// Prestart starts a guest for a later Start to find. It boots while this program does,
// and ends with it if it gets no machine.
func Prestart() {
	const room = 256
	prestarted.Store(start(os.Environ(), string(slices.Repeat([]byte{blank}, room))))
}

// Start gives m to a new guest that has the variables env.
func Start(m Machine, env []string) error {
	if p := prestarted.Load(); p != nil && slices.Equal(p.env, env) && prestarted.CompareAndSwap(p, nil) && p.give(m) == nil {
		return nil
	}
	return start(env, m.Dir).give(m)
}

func (p *process) give(m Machine) error {
	if <-p.started; p.err != nil {
		return p.err
	}
	defer syscall.Close(p.socket)
	go p.reap()
	rights := syscall.UnixRights(m.Log, m.Listener, m.Lock)
	return os.NewSyscallError("sendmsg", syscall.Sendmsg(p.socket, []byte(m.Dir), rights, nil, syscall.MSG_NOSIGNAL))
}

// Receive is the guest's side of Start. Dir is empty if the guest is not needed after all.
func Receive() (m Machine, err error) {
	defer syscall.Close(SocketFD)
	const descriptors = 3
	dir, oob := make([]byte, syscall.PathMax), make([]byte, syscall.CmsgSpace(descriptors*4))
	var n, oobn int
	for err = syscall.EINTR; err == syscall.EINTR; { //nolint:errorlint // a bare errno
		n, oobn, _, _, err = syscall.Recvmsg(SocketFD, dir, oob, syscall.MSG_CMSG_CLOEXEC)
	}
	if err != nil || n == 0 {
		return m, os.NewSyscallError("recvmsg", err)
	}
	if messages, _ := syscall.ParseSocketControlMessage(oob[:oobn]); len(messages) == 1 {
		if fds, _ := syscall.ParseUnixRights(&messages[0]); len(fds) == descriptors {
			show(dir[:n])
			return Machine{string(dir[:n]), fds[0], fds[1], fds[2]}, nil
		}
	}
	return m, os.NewSyscallError("recvmsg", syscall.EMFILE)
}

// show writes the end of dir over the blanks. The runtime leaves arguments where the kernel put them.
func show(dir []byte) {
	if _, ahead := IsGuest(); ahead {
		title := unsafe.Slice(unsafe.StringData(os.Args[3]), len(os.Args[3]))
		clear(title[copy(title, dir[max(len(dir)-len(title), 0):]):])
	}
}

func start(env []string, title string) *process {
	p := &process{env: env, started: make(chan struct{})}
	go func() {
		defer close(p.started)
		p.err = p.forkExec(title)
	}()
	return p
}

// forkExec does without os/exec, which first starts another process to try the kernel out.
func (p *process) forkExec(title string) error {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_SEQPACKET|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	defer syscall.Close(pair[1])
	const closed = ^uintptr(0) // the runtime opens /dev/null in its place
	p.pid, err = syscall.ForkExec("/proc/self/exe", []string{"berth", flag, Verb, title}, &syscall.ProcAttr{
		Env: p.env, Dir: "/", Files: []uintptr{closed, closed, closed, uintptr(pair[1])}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if p.socket = pair[0]; err != nil {
		_ = syscall.Close(pair[0])
	}
	return err
}

func (p *process) reap() {
	for err := error(syscall.EINTR); err == syscall.EINTR; { //nolint:errorlint // a bare errno
		_, err = syscall.Wait4(p.pid, nil, 0, nil)
	}
}
