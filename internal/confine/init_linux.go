package confine

import (
	"errors"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/broker"
	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/initproc"
	"github.com/berth-sh/berth/internal/landlock"
	"github.com/berth-sh/berth/internal/lineage"
	"github.com/berth-sh/berth/internal/privilege"
)

func init() {
	if initproc.IsInit() {
		// Not os.Exit, whose hooks belong to the program that embeds berth.
		unix.Exit(run(control.NewConn(initproc.ControlFD)))
	}
}

func run(conn *control.Conn) int {
	unix.CloseOnExec(initproc.ControlFD)
	spawner, leaky := newSpawner(), fspath.CloseInherited(initproc.ControlFD+1)
	var plan control.Plan
	var foretold []string
	defer func() {
		for _, dir := range slices.Backward(foretold) {
			_ = unix.Rmdir(dir)
		}
	}()
	fds, err := conn.Receive(&plan)
	for ; err == nil && plan.Foretold != ""; fds, err = conn.Receive(&plan) {
		foretold = append(foretold, plan.Foretold)
	}
	if err != nil {
		return 1
	}
	if leaky != nil {
		_ = conn.Send(failure(control.Ready, fault(control.FaultHost, leaky)))
		return 1
	}
	s := &supervisor{
		conn:    conn,
		plan:    &plan,
		lineage: lineage.Lineage{Resource: plan.TagResource, Tag: plan.Tag},
		spawner: spawner,
	}
	handed, err := s.setUp(fds)
	if err != nil {
		answer := control.Ready
		if s.saidReady {
			answer = control.Closed
		}
		_ = conn.Send(failure(answer, err))
		s.cleanUp()
		return 1
	}
	foretold = nil // shutDown sees to them
	if s.saidReady || conn.Send(&control.Event{Kind: control.Ready}, handed...) == nil {
		// Package initialisers are locked to a thread, which makes each handover wake two.
		served := make(chan struct{})
		go func() {
			defer close(served)
			s.serve()
		}()
		<-served
	}
	s.shutDown()
	return 0
}

// setUp builds the sandbox and returns the descriptors that Ready carries.
func (s *supervisor) setUp(fds []int) (handed []int, err error) {
	if s.plan.Namespaces {
		if err := mapIDs(s.plan.UID, s.plan.GID); err != nil {
			return nil, fault(control.FaultHost, err)
		}
	}
	if err := s.protectSelf(); err != nil {
		return nil, err
	}
	if err := s.lineage.Bequeath(1); err != nil { // which also tells others what this is
		return nil, err
	}
	if s.plan.Unconfined && !s.plan.Shielded {
		s.restricted = func() error { return nil }
		return nil, nil
	}
	rules := landlock.Ruleset{FD: -1, Version: s.plan.Landlock}
	if len(fds) < min(rules.Version, 1)+2*len(s.plan.Cgroups) {
		return nil, os.NewSyscallError("recvmsg", unix.EMFILE)
	}
	if rules.Version > 0 {
		rules.FD, fds = fds[0], fds[1:]
	}
	s.rules, s.limits = rules, newLimits(s.plan, fds)

	// The filter does not depend on the mounts, so the two are made at once.
	filtered := s.spawner.begin(s.filterSpawner)
	if s.plan.Namespaces {
		s.files, err = prepareFileSystem(s.plan, rules)
	}
	if err := errors.Join(err, <-filtered); err != nil {
		return nil, err
	}
	if s.files != nil {
		if s.saidReady = s.plan.Eager && !s.plan.Terminal; s.saidReady {
			_ = s.conn.Send(&control.Event{Kind: control.Ready}, s.files.copies)
		}
		if err := s.files.assemble(); err != nil {
			return nil, err
		}
	}
	if s.plan.Terminal {
		if s.terminal, err = takeTerminal(rules); err != nil {
			return nil, err
		}
		handed = append(handed, s.terminal.master, s.terminal.slave)
	}
	for range s.plan.SpareTerminals {
		if t, err := newSpare(rules); err == nil {
			s.spares = append(s.spares, t)
		}
	}
	if s.files != nil {
		handed = append(handed, s.files.copies)
	}
	var seal control.Request
	if _, err := s.conn.Receive(&seal); err != nil || seal.Op != control.Seal {
		return nil, errors.New("berth did not finish the plan")
	}
	// No command starts before this has succeeded, but Ready need not wait.
	restricted := s.spawner.begin(s.restrictThread)
	s.restricted = sync.OnceValue(func() error { return <-restricted })
	return handed, nil
}

// mapIDs gives the caller's user and group their own numbers in the namespace.
func mapIDs(uid, gid int) error {
	same := func(id int) string { return strconv.Itoa(id) + " " + strconv.Itoa(id) + " 1" }
	for _, file := range [...][2]string{{"setgroups", "deny"}, {"gid_map", same(gid)}, {"uid_map", same(uid)}} {
		path := "/proc/self/" + file[0]
		fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			_, err = unix.Write(fd, []byte(file[1]))
			_ = unix.Close(fd)
		}
		if err != nil {
			return &os.PathError{Op: "write", Path: path, Err: err}
		}
	}
	return nil
}

// protectSelf keeps commands from using the init, and keeps it alive to clean
// up after them.
func (s *supervisor) protectSelf() error {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	if s.plan.Namespaces {
		if os.Getpid() != 1 {
			return errors.New("berth bug: the init has no PID namespace")
		}
		return nil
	}
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return fault(control.FaultHost, errors.New("/proc does not show this PID namespace"))
	}
	// Caught and dropped, since commands would inherit an ignored signal.
	for _, sig := range []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGTERM} {
		if !signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// filterSpawner runs on the spawner, and applies all but Landlock to it.
func (s *supervisor) filterSpawner() error {
	if s.plan.Namespaces && !s.plan.HostNetwork {
		if err := raiseLoopback(); err != nil {
			return fault(control.FaultHost, err)
		}
	}
	filter := baseFilter(s.plan, unix.Gettid())
	s.broker = broker.New(s.plan, s.lineage, filter, s.broker)
	if err := privilege.Renounce(); err != nil {
		return err
	}
	listener, err := filter.Install()
	if errors.Is(err, unix.EBUSY) {
		err = errors.New("an enclosing sandbox already uses seccomp notification, and the kernel allows one listener")
	}
	if err != nil {
		return fault(control.FaultHost, err)
	}
	if listener >= 0 {
		s.broker.Serve(listener)
	}
	return nil
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	defer unix.Close(fd)
	lo, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	lo.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return os.NewSyscallError("bring up loopback", unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo))
}

// faultError gives an error the class that berth acts on.
type faultError struct {
	error
	fault control.Fault
}

func (e faultError) Unwrap() error { return e.error }

func fault(f control.Fault, err error) error {
	if err == nil || control.Exhausted(err) {
		return err
	}
	return faultError{err, f}
}

func failure(kind control.Kind, err error) *control.Event {
	event := &control.Event{Kind: kind, Fault: control.FaultOther, Message: err.Error()}
	if f, ok := errors.AsType[faultError](err); ok {
		event.Fault, event.Message = f.fault, f.Error()
	}
	event.Errno, _ = errors.AsType[syscall.Errno](err)
	return event
}
