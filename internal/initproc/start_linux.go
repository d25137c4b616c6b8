package initproc

import (
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// Process is an init that has no plan yet.
type Process struct {
	kind Kind
	// started is closed once the rest is set.
	started     chan struct{}
	pid, socket int
	err         error
}

var prestarted atomic.Pointer[Process]

// Prestart starts the init that most policies need, for a later Start to find. It boots
// while this program does.
func Prestart() { prestarted.Store(start(Kind{Namespaces: true, Offline: true}, true)) }

// PrestartKept is Prestart for a program that keeps sandboxes. justRun says that the user
// ran its file a moment ago.
func PrestartKept(justRun bool) {
	heedSignals()
	prestarted.Store(start(Kind{Namespaces: true, Offline: true, Kept: true}, justRun))
}

// heedSignals keeps all the commands of a lasting machine from ignoring what its starter
// did. The runtime has its own handlers for the other signals by now.
func heedSignals() {
	type action struct{ handler, flags, restorer, mask uintptr }
	const ignore, maskSize = 1, 8
	for _, sig := range [...]syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU} {
		var old, usual action
		_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(sig), 0, uintptr(unsafe.Pointer(&old)), maskSize, 0, 0)
		if old.handler == ignore {
			_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&usual)), 0, maskSize, 0, 0)
		}
	}
}

// Discard ends the prestarted init, unless a sandbox has taken it.
func Discard() { prestarted.Swap(nil).discard() }

func (p *Process) discard() {
	if p == nil {
		return
	}
	if pid, socket, err := p.Wait(); err == nil {
		_, _ = syscall.Close(socket), syscall.Kill(pid, syscall.SIGKILL)
		for _, err = syscall.Wait4(pid, nil, 0, nil); err == syscall.EINTR; { //nolint:errorlint // a bare errno
			_, err = syscall.Wait4(pid, nil, 0, nil)
		}
	}
}

// Start starts an init in the background. The caller calls Wait.
func Start(kind Kind) *Process {
	if p := prestarted.Load(); p != nil && kind.Namespaces && p.kind.Kept == kind.Kept && prestarted.CompareAndSwap(p, nil) {
		if p.kind == kind {
			return p
		}
		defer p.discard()
	}
	return start(kind, !kind.Kept)
}

// Wait returns the init's ID and our end of its socket, which are then the caller's.
func (p *Process) Wait() (pid, socket int, err error) {
	<-p.started
	return p.pid, p.socket, p.err
}

func start(kind Kind, justRun bool) *Process {
	p := &Process{kind: kind, started: make(chan struct{})}
	go func() {
		defer close(p.started)
		p.err = p.forkExec(justRun)
	}()
	return p
}

// environ spares the init's runtime work that it has no use for. Several of its threads wait in
// system calls, and with no processor beside theirs, other work would wait for the runtime's monitor.
// That would also signal each thread that wakes, taking it to have run all the while.
var environ = []string{"GOMAXPROCS=4", "GODEBUG=containermaxprocs=0,updatemaxprocs=0,decoratemappings=0,asyncpreemptoff=1"}

func (p *Process) forkExec(justRun bool) error {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socketpair", err)
	}
	defer syscall.Close(pair[1])
	const closed = ^uintptr(0) // the runtime opens /dev/null in its place
	attr := &syscall.ProcAttr{Dir: "/", Env: environ, Files: []uintptr{closed, closed, closed, uintptr(pair[1])}, Sys: p.kind.attributes()}
	if p.pid, err = p.kind.execSelf(attr, justRun); err != nil {
		_ = syscall.Close(pair[0])
		return err
	}
	p.socket = pair[0]
	return nil
}

// execSelf starts this program from a mount of the init's own namespace, if it has one.
// Self leads to the host's, which a command could inherit and then change the file through.
func (k Kind) execSelf(attr *syscall.ProcAttr, justRun bool) (pid int, err error) {
	argv := []string{Name}
	if !k.Namespaces {
		return syscall.ForkExec(Self, argv, attr)
	}
	// By name saves an exec. Who could swap the file now could have done so a moment ago, if the
	// user ran it then.
	if justRun {
		var named syscall.Stat_t
		if name, _ := os.Readlink(Self); syscall.Stat(name, &named) == nil && isSelf(&named) {
			if pid, err = syscall.ForkExec(name, argv, attr); err == nil {
				return pid, nil
			}
		}
	}
	attr.Env = append([]string{rebindVariable + "=1"}, attr.Env...)
	return syscall.ForkExec(Self, argv, attr)
}

func isSelf(st *syscall.Stat_t) bool {
	var ours syscall.Stat_t
	return syscall.Stat(Self, &ours) == nil && ours.Dev == st.Dev && ours.Ino == st.Ino
}

// The capabilities that the init keeps in its own user namespace. Those for files are
// for overlays, which act with the capabilities of whoever mounted them.
const (
	capChown          = 0
	capDACOverride    = 1
	capFowner         = 3
	capSetPcap        = 8
	capNetBindService = 10
	capNetAdmin       = 12
	capSysChroot      = 18
	capSysPtrace      = 19
	capSysAdmin       = 21
)

func (k Kind) attributes() *syscall.SysProcAttr {
	// The init ends when its socket does. A parent-death signal could not do
	// that job, since it fires when the thread that forked retires; it only
	// wakes an init that has been stopped.
	if !k.Namespaces {
		return &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGCONT}
	}
	// With ID mappings, Go would copy this process's page tables and then fault
	// on every page that it writes. So the init maps its own IDs, and this can
	// share memory until the exec, as any other launch does.
	flags := uintptr(syscall.CLONE_VM | syscall.CLONE_VFORK | syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC)
	if k.Offline {
		flags |= syscall.CLONE_NEWNET
	}
	return &syscall.SysProcAttr{Setsid: true, Cloneflags: flags, AmbientCaps: []uintptr{
		capChown, capDACOverride, capFowner, capSetPcap, capNetBindService, capNetAdmin, capSysChroot, capSysPtrace, capSysAdmin,
	}}
}
