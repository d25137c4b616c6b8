package confine

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/lineage"
)

// supervisor starts, reaps and kills a sandbox's commands.
type supervisor struct {
	conn     *control.Conn
	plan     *control.Plan
	lineage  lineage.Lineage
	spawner  *spawner
	limits   limits
	files    *fileSystem // nil without namespaces
	terminal *terminal   // nil unless asked for

	// witnesses are the files in which to note when the sandbox ended.
	witnesses []int

	// restricted delivers the outcome of applying Landlock to the spawner.
	restricted func() error
	tidying    sync.WaitGroup

	// forked wakes the reaper, which sleeps while there are no children.
	forked chan struct{}

	// mu is held while forking and while reaping, so a process ID in commands
	// is never stale. It guards what follows.
	mu       sync.Mutex
	commands map[uint32]int
}

// serve answers requests until berth stops sending them, or dies.
func (s *supervisor) serve() {
	s.commands = map[uint32]int{}
	s.forked = make(chan struct{}, 1)
	// Each of these takes a thread, which the first command should not wait for.
	assist := sync.OnceFunc(func() {
		if s.files != nil {
			s.tidying.Go(s.files.tidyOverlays)
			go s.files.watch(s.abort)
		}
		go s.reap()
	})
	for {
		var req control.Request
		fds, err := s.conn.Receive(&req)
		if err != nil {
			return
		}
		if req.Op == control.Witness {
			s.witnesses = append(s.witnesses, fds...)
			continue
		}
		s.handle(&req, fds)
		assist()
	}
}

func (s *supervisor) handle(req *control.Request, fds []int) {
	defer control.CloseAll(fds)
	s.mu.Lock()
	defer s.mu.Unlock()
	pid, running := s.commands[req.ID]
	switch {
	case req.Op == control.Start:
		event := &control.Event{Kind: control.Started}
		if err := s.start(req, fds); err != nil {
			event = failure(control.Started, err)
		}
		event.ID = req.ID
		_ = s.conn.Send(event)
	case req.Op == control.SignalTree:
		s.lineage.Signal(req.ID, req.Signal)
	case !running:
	case req.Op == control.SignalProcess:
		_ = unix.Kill(pid, req.Signal)
	case req.Op == control.SignalGroup:
		_ = unix.Kill(-pid, req.Signal)
	case req.Op == control.Foreground && s.terminal != nil:
		s.terminal.giveTo(pid)
	}
}

func (s *supervisor) start(req *control.Request, fds []int) error {
	if len(fds) != 3 {
		return os.NewSyscallError("recvmsg", unix.EMFILE)
	}
	if s.files != nil {
		if err := errors.Join(s.files.repair(), s.files.reopenDevices(fds)); err != nil {
			return err
		}
	}
	if err := errors.Join(s.restricted(), s.lineage.Bequeath(req.ID)); err != nil {
		return err
	}
	attr := &syscall.ProcAttr{
		Dir:   req.Dir,
		Env:   req.Env,
		Files: []uintptr{uintptr(fds[0]), uintptr(fds[1]), uintptr(fds[2])},
		Sys: &syscall.SysProcAttr{
			Setsid:  req.Placement == control.OwnSession,
			Setpgid: req.Placement != control.OwnSession,
			// Stops the command before its first instruction, to be limited.
			Ptrace: s.limits.any(),
		},
	}
	if req.Placement == control.ForegroundJob && s.terminal != nil {
		attr.Sys.Foreground, attr.Sys.Ctty = true, s.terminal.slave
	}
	var pid int
	err := s.spawner.do(func() (err error) {
		pid, err = forkExec(req.Argv, attr)
		return err
	})
	if err != nil {
		return err
	}
	select {
	case s.forked <- struct{}{}:
	default:
	}
	if attr.Sys.Ptrace {
		if err := s.limits.impose(pid, s.spawner); err != nil {
			_ = unix.Kill(pid, unix.SIGKILL)
			return err
		}
	}
	s.commands[req.ID] = pid
	return nil
}

// reap reports commands that stop or end, and collects orphans.
func (s *supervisor) reap() {
	for range s.forked {
		for left := true; left; {
			awaitChild()
			s.mu.Lock()
			if left = s.collect(); !left {
				_ = s.conn.Send(&control.Event{Kind: control.Idle, Wrote: childrenWrote()})
			}
			s.mu.Unlock()
		}
	}
}

// awaitChild waits for news of a child without taking it.
func awaitChild() {
	var info unix.Siginfo
	_ = unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT|unix.WALL, nil)
}

// collect takes all news of children, and reports whether any is left.
func (s *supervisor) collect() bool {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED|unix.WALL, nil)
		if pid <= 0 {
			return !errors.Is(err, unix.ECHILD)
		}
		for id, commandPID := range s.commands {
			if commandPID != pid {
				continue
			}
			if !status.Stopped() {
				delete(s.commands, id)
			}
			_ = s.conn.Send(&control.Event{Kind: control.Changed, ID: id, Status: status})
		}
	}
}

// abort ends a sandbox whose boundary can no longer be kept up.
func (s *supervisor) abort(cause error) {
	s.killAll()
	_ = s.conn.Send(failure(control.Closed, cause))
	unix.Exit(1)
}

func (s *supervisor) killAll() {
	if s.plan.Namespaces && os.Getpid() == 1 {
		_ = unix.Kill(-1, unix.SIGKILL)
		return
	}
	s.lineage.Signal(lineage.AnyCommand, unix.SIGKILL)
}

// shutDown kills every process and removes what the sandbox left on the host.
func (s *supervisor) shutDown() {
	s.mu.Lock()
	deadline := time.Now().Add(control.ShutdownLimit)
	for pause := 50 * time.Microsecond; s.collect(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			s.abort(errors.New("a killed process is stuck in the kernel"))
		}
		s.killAll()
		time.Sleep(pause)
	}
	s.cleanUp()
	s.tidying.Wait() // the next sandbox may take the overlays once this one has closed
	_ = s.conn.Send(&control.Event{Kind: control.Closed, Wrote: childrenWrote()})
}

func childrenWrote() bool {
	var usage unix.Rusage
	return unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) != nil || usage.Oublock > 0
}

// cleanUp removes what berth made for the sandbox, which it cannot do itself if
// it was killed.
func (s *supervisor) cleanUp() {
	s.limits.release()
	for _, fd := range s.witnesses {
		_ = unix.Fchmod(fd, control.EndedMode)
	}
	if s.plan.TempDir != "" {
		_ = fspath.RemoveTree(s.plan.TempDir)
	}
}
