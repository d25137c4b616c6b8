package confine

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/lineage"
)

// reap reports commands that stop or end, and collects orphans.
func (s *supervisor) reap() {
	for range s.reaping {
		for left := true; left; {
			awaitChild()
			s.mu.Lock()
			left = s.report()
			s.mu.Unlock()
		}
	}
}

// awaitChild waits for news of a child without taking it.
func awaitChild() {
	var info unix.Siginfo
	_ = unix.Waitid(unix.P_ALL, 0, &info, unix.WEXITED|unix.WSTOPPED|unix.WNOWAIT|unix.WALL, nil)
}

// report tells berth all news of children, and returns whether any is left.
func (s *supervisor) report() (left bool) {
	events, left := s.collect()
	s.hasChildren = left
	if !left && s.files != nil {
		// Before the news, so that whoever hears it finds no placeholder.
		if fds := s.files.vacate(); len(fds) > 0 || s.plan.Kept && len(s.files.lookups.roots) > 0 {
			defer time.AfterFunc(hush, func() { s.tidyUp(fds) })
		}
	}
	if !left && len(events) == 0 {
		events = append(events, control.Event{Kind: control.Emptied})
	}
	for i := range events {
		events[i].Idle, events[i].Written = !left, written()
		_ = s.conn.Send(&events[i])
	}
	return left
}

// hush is how long slow work waits after the news, since whoever that wakes may need this processor.
const hush = time.Millisecond

// tidyUp does now what the next command would otherwise wait for.
func (s *supervisor) tidyUp(fds []int) {
	control.CloseAll(fds)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.hasChildren {
		s.files.lookups.forget(false)
	}
}

// collect takes all news of children, and returns that of commands.
func (s *supervisor) collect() (events []control.Event, left bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED|unix.WALL, nil)
		if pid <= 0 {
			return events, !errors.Is(err, unix.ECHILD)
		}
		for id, commandPID := range s.commands {
			if commandPID != pid {
				continue
			}
			if !status.Stopped() {
				delete(s.commands, id)
			}
			events = append(events, control.Event{Kind: control.Changed, ID: id, Status: status, Strayed: status.ExitStatus() > 0 && s.strayed()})
		}
	}
}

// written counts the blocks that ended processes have written, or is -1.
func written() int64 {
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) != nil {
		return -1
	}
	return usage.Oublock
}

// dying is how long the news of a killed command waits for the rest of its tree.
const dying = 250 * time.Millisecond

// killTree kills all that descends from a command, and reports it once all is gone.
func (s *supervisor) killTree(id uint32) {
	if pid, running := s.commands[id]; running {
		_ = unix.Kill(-pid, unix.SIGKILL) // an unconfined command can shed its lineage
	}
	s.lineage.Signal(id, unix.SIGKILL)
	deadline := time.Now().Add(dying)
	for pause := 50 * time.Microsecond; s.lineage.Alive(id) && time.Now().Before(deadline); pause *= 2 {
		time.Sleep(pause)
	}
}

// sweep is killTree after a time of grace, with an answer.
func (s *supervisor) sweep(id uint32, grace time.Duration) {
	outlasts := func(limit time.Duration) bool {
		deadline := time.Now().Add(limit)
		for pause := 100 * time.Microsecond; s.lineage.Alive(id); pause = min(2*pause, 20*time.Millisecond) {
			if !time.Now().Before(deadline) {
				return true
			}
			time.Sleep(pause)
		}
		return false
	}
	outlasts(grace)
	s.mu.Lock()
	s.killTree(id)
	s.mu.Unlock()
	event := &control.Event{Kind: control.Swept}
	if outlasts(control.ShutdownLimit) {
		event = failure(control.Swept, errors.New("a killed process is stuck in the kernel"))
	}
	event.ID = id
	_ = s.conn.Send(event)
}

// abort ends a sandbox whose boundary can no longer be kept up.
func (s *supervisor) abort(cause error) {
	s.killAll()
	s.cleanUp()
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
	for pause := 50 * time.Microsecond; s.report(); pause = min(2*pause, 20*time.Millisecond) {
		if time.Now().After(deadline) {
			s.abort(errors.New("a killed process is stuck in the kernel"))
		}
		for _, pid := range s.commands {
			_ = unix.Kill(-pid, unix.SIGKILL)
		}
		s.killAll()
		time.Sleep(pause)
	}
	s.cleanUp()
	s.tidying.Wait() // the next sandbox may take the overlays once this one has closed
	_ = s.conn.Send(&control.Event{Kind: control.Closed, Written: written()})
}

// cleanUp removes what berth made for the sandbox, which it cannot do itself if
// it was killed.
func (s *supervisor) cleanUp() {
	if s.files != nil {
		s.files.vacate()
	}
	s.limits.release()
	for _, fd := range s.witnesses {
		_ = unix.Fchmod(fd, control.EndedMode)
	}
	if s.plan.OwnsTempDir {
		awaitUnlocked(s.plan.TempDir)
		_ = fspath.RemoveTree(s.plan.TempDir)
	}
}

// awaitUnlocked waits until the inits that share dir have ended.
func awaitUnlocked(dir string) {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	for deadline := time.Now().Add(control.ShutdownLimit); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if !errors.Is(unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
			return
		}
	}
}
