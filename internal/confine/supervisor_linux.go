package confine

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/broker"
	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/internal/lineage"
	"github.com/berth-sh/berth/internal/shed"
)

// supervisor starts, reaps and kills a sandbox's commands.
type supervisor struct {
	conn     *control.Conn
	plan     *control.Plan
	lineage  lineage.Lineage
	broker   *broker.Broker // nil if nothing is filtered
	spawner  *spawner
	limits   limits
	files    *fileSystem // nil without namespaces
	terminal *terminal   // nil unless asked for
	spares   []spare

	// granting is held to replace rules, and shared to apply them.
	granting sync.RWMutex
	rules    landlock.Ruleset

	// departures is nil unless connections are handed over, and resolving is set once
	// the resolver has been.
	departures *control.Conn
	resolving  bool

	// saidReady is set if Ready went out before the mounts were in place.
	saidReady bool

	// witnesses are the files in which to note when the sandbox ended.
	witnesses []int

	// restricted delivers the outcome of applying Landlock to the spawner.
	restricted func() error
	tidying    sync.WaitGroup

	// These wake the reaper and the watcher of mounts, which sleep while there are
	// no children.
	reaping, watching chan struct{}

	// mu is held while forking and while reaping, so a process ID in commands
	// is never stale. It guards what follows.
	mu          sync.Mutex
	commands    map[uint32]int
	hasChildren bool
}

// serve answers requests until berth stops sending them, or dies.
func (s *supervisor) serve() {
	s.commands = map[uint32]int{}
	s.reaping, s.watching = make(chan struct{}, 1), make(chan struct{}, 1)
	// Each of these takes a thread, which the first command should not wait for.
	assist := sync.OnceFunc(func() {
		if s.files != nil {
			s.tidying.Go(s.files.tidyOverlays)
			go s.files.watch(s.watching, s.abort)
		}
		go s.reap()
	})
	for {
		var req control.Request
		fds, err := s.conn.Receive(&req)
		switch {
		case err != nil:
			return
		case req.Op == control.Witness:
			control.CloseAll(s.witnesses)
			s.witnesses = fds
		case req.Op == control.ServeFiles && len(fds) == 1:
			go s.serveFiles(control.NewConn(fds[0]))
		case req.Op == control.Transfer && len(fds) == 1:
			go s.serveTransfer(fds[0])
		case req.Op == control.ServeTree && len(fds) == 1:
			go s.serveTree(fds[0])
		case (req.Op == control.Connect || req.Op == control.Listen) && len(fds) == 1:
			go servePort(control.NewConn(fds[0]), req.Op, uint16(req.Port), s.broker)
		case req.Op == control.HandOver && len(fds) == 1:
			s.beginHandOver(control.NewConn(fds[0]))
		case req.Op == control.Sweep:
			go s.sweep(req.ID, req.Grace)
		case req.Op == control.Rest:
			shed.Pages()
		case req.Op == control.SetDoors:
			s.setDoors(req.Doors)
		default:
			s.handle(&req, fds)
			assist()
		}
	}
}

func (s *supervisor) handle(req *control.Request, fds []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pid, running := s.commands[req.ID]
	switch {
	case req.Op == control.Start:
		s.answerStart(req, fds)
	case req.Op == control.Tighten:
		s.answerTighten(s.files.tighten(req))
	case req.Op == control.Regrant:
		s.answerTighten(s.regrant(fds))
	case req.Op == control.SignalTree && req.Signal == unix.SIGKILL:
		s.killTree(req.ID)
	case req.Op == control.SignalTree:
		s.lineage.Signal(req.ID, req.Signal)
	case req.Op == control.ReturnTerminal:
		s.returnTerminal(req.ID)
	case !running:
	case req.Op == control.SignalProcess:
		_ = unix.Kill(pid, req.Signal)
	case req.Op == control.SignalGroup:
		_ = unix.Kill(-pid, req.Signal)
	case req.Op == control.Foreground && s.terminal != nil:
		s.terminal.giveTo(pid)
	}
}

func (s *supervisor) answerTighten(err error) {
	event := &control.Event{Kind: control.Tightened}
	if err != nil {
		event = failure(control.Tightened, err)
	}
	_ = s.conn.Send(event)
}

func (s *supervisor) answerStart(req *control.Request, fds []int) {
	var handed []int
	var err error
	stdio := fds
	if req.Rows > 0 {
		var t *terminal
		if t, err = s.terminalFor(req); err == nil {
			stdio, handed = []int{t.slave, t.slave, t.slave}, []int{t.master, t.slave}
			defer control.CloseAll(handed)
		}
	}
	if err == nil {
		err = s.start(req, stdio)
	}
	control.CloseAll(fds)
	if err != nil {
		s.returnTerminal(req.ID)
		s.report()
		event := failure(control.Started, err)
		event.ID = req.ID
		_ = s.conn.Send(event)
		return
	}
	_ = s.conn.Send(&control.Event{Kind: control.Started, ID: req.ID, PID: s.commands[req.ID]}, handed...)
	wake(s.watching)
}

func wake(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (s *supervisor) start(req *control.Request, fds []int) error {
	if len(fds) != 3 {
		return os.NewSyscallError("recvmsg", unix.EMFILE)
	}
	if s.files != nil {
		s.files.lookups.forget(true)
		if err := errors.Join(s.files.occupy(), s.files.reopenDevices(fds)); err != nil {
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
			Setctty: req.Rows > 0,
			// Stops the command before its first instruction, to be limited.
			Ptrace: s.limits.any(),
		},
	}
	if req.Placement == control.ForegroundJob && s.terminal != nil {
		attr.Sys.Foreground, attr.Sys.Ctty = true, s.terminal.slave
	}
	program := req.Argv[0]
	if req.Arg0 != "" {
		req.Argv[0] = req.Arg0
	}
	var pid int
	forked := s.spawner.begin(func() (err error) {
		if s.files != nil {
			if err := hideDescriptors(attr, s.files.highestHeld()); err != nil {
				return err
			}
		}
		pid, err = forkExec(program, req.Argv, attr)
		return err
	})
	if err := s.awaitFork(req.ID, forked); err != nil {
		return err
	}
	s.hasChildren = true
	wake(s.reaping)
	if attr.Sys.Ptrace {
		if err := s.limits.impose(pid, s.spawner); err != nil {
			_ = unix.Kill(pid, unix.SIGKILL)
			return err
		}
	}
	s.commands[req.ID] = pid
	return nil
}

// awaitFork waits for the spawner, which waits for its child to execute. Another
// command can stop that child, so it is woken, and in the end killed.
func (s *supervisor) awaitFork(id uint32, forked <-chan error) error {
	if !s.hasChildren {
		return <-forked // a timer would wake a thread for nothing
	}
	const nudgeEvery, nudges = 100 * time.Millisecond, 100
	ticker := time.NewTicker(nudgeEvery)
	defer ticker.Stop()
	for n := 0; ; n++ {
		select {
		case err := <-forked:
			return err
		case <-ticker.C:
		}
		if n < nudges {
			s.lineage.Signal(id, unix.SIGCONT)
		} else {
			s.lineage.Signal(id, unix.SIGKILL)
		}
	}
}
