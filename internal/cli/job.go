package cli

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/terminal"
)

const (
	// killAfter is how long a command has between SIGTERM and SIGKILL.
	killAfter = time.Second
	// linger is how long background processes may go on once the command has
	// ended, to let the likes of tee finish.
	linger = 100 * time.Millisecond
)

// job stands in for a sandboxed command towards the user's shell and terminal.
type job struct {
	relay   *terminal.Relay // nil without a terminal
	timeout time.Duration
	denials *doors.Denials // nil without doors
	// told, unless nil, is closed once the denials that were taken have been written.
	told chan struct{}

	signals chan os.Signal
	process *sandbox.Process
	// wantsTerminal is set once the command has had the terminal.
	wantsTerminal bool
	// askedToStop is set while a SIGTSTP is on its way to the command.
	askedToStop bool
	timedOut    bool
}

// listen starts to catch signals. That takes long enough to be worth doing while
// the sandbox is built.
func (j *job) listen() {
	caught := []os.Signal{
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP,
	}
	if j.relay != nil {
		caught = append(caught, syscall.SIGWINCH, syscall.SIGCONT)
	}
	// What nohup or a shell has ignored stays ignored, for the command too.
	signal.Notify(j.signals, slices.DeleteFunc(caught, signal.Ignored)...)
}

// run runs c, ends the sandbox, and returns the exit code.
func (j *job) run(ctx context.Context, box *sandbox.Sandbox, c sandbox.Command) (code int, err error) {
	c.Placement = sandbox.BackgroundJob
	if j.relay != nil {
		if c.Stdio, err = j.relay.Attach(box.Terminal()); err != nil {
			return 0, err
		}
		defer j.relay.Close()
		// Otherwise the kernel stops the command when it wants the terminal.
		if j.relay.Interactive() && !j.relay.TypedAhead() && j.relay.Take() == nil {
			c.Placement, j.wantsTerminal = sandbox.ForegroundJob, true
		}
	}
	defer box.Stop() //nolint:errcheck // the caller stops it again, for the result
	select {
	case sig := <-j.signals:
		if sig == syscall.SIGINT || sig == syscall.SIGTERM || sig == syscall.SIGHUP {
			return exitSignalBase + int(sig.(syscall.Signal)), nil //nolint:forcetypeassert // always so on Unix
		}
	default:
	}
	if j.process, err = box.Start(ctx, c); err != nil {
		return 0, err
	}
	j.attend()
	status, err := j.process.Wait()
	select {
	case <-box.Idle():
	case <-time.After(linger):
	}
	if status.Signaled() {
		return exitSignalBase + int(status.Signal()), err
	}
	return status.ExitStatus(), err
}

// attend serves the command until it has ended.
func (j *job) attend() {
	var deadline <-chan time.Time
	if j.timeout > 0 {
		deadline = time.After(j.timeout)
	}
	var unread <-chan struct{}
	var stops <-chan syscall.Signal
	if j.relay != nil {
		unread, stops = j.relay.Unread(), j.process.Stops()
	}
	var denied <-chan struct{}
	if j.denials != nil {
		denied = j.denials.News()
	}
	for {
		select {
		case <-j.process.Done():
			return
		case <-denied:
			j.tellDenials()
		case sig := <-j.signals:
			j.forward(sig.(syscall.Signal)) //nolint:forcetypeassert // always so on Unix
		case <-unread:
			j.giveTerminal()
		case sig := <-stops:
			j.stopped(sig)
		case <-deadline:
			if j.timedOut {
				j.process.Signal(sandbox.ToTree, syscall.SIGKILL)
				return
			}
			j.timedOut, deadline = true, time.After(killAfter)
			j.process.Signal(sandbox.ToTree, syscall.SIGTERM)
			j.process.Signal(sandbox.ToTree, syscall.SIGCONT)
		}
	}
}

// tellDenials spares the user the wait for a tool's retries. What it holds back is told at the end.
func (j *job) tellDenials() {
	end, ok := j.relay.LineEnd()
	if !ok {
		return
	}
	lines, earlier, told := j.denials.Take(), j.told, make(chan struct{})
	j.told = told
	// A command that has filled stderr must not hold up its timeout.
	go func() {
		defer close(told)
		if earlier != nil {
			<-earlier
		}
		for _, line := range lines {
			terminal.WriteStderr("berth: " + printable.Line(line) + end)
		}
	}()
}

func (j *job) forward(sig syscall.Signal) {
	switch {
	case sig == syscall.SIGWINCH:
		j.relay.Resize()
	case sig == syscall.SIGCONT:
		j.retakeTerminal()
	case sig == syscall.SIGTSTP && j.relay == nil:
		j.suspend(false)
	case sig == syscall.SIGTSTP:
		j.askedToStop = true
		j.process.Signal(sandbox.ToGroup, sig)
	case sig == syscall.SIGUSR1 || sig == syscall.SIGUSR2:
		j.process.Signal(sandbox.ToProcess, sig)
	default:
		j.process.Signal(sandbox.ToGroup, sig)
		j.process.Signal(sandbox.ToGroup, syscall.SIGCONT) // or a stopped command would not act on it
	}
}

// stopped acts on a command that has a terminal and was stopped by sig.
func (j *job) stopped(sig syscall.Signal) {
	if sig == syscall.SIGTTIN || sig == syscall.SIGTTOU {
		j.giveTerminal()
		return
	}
	// A command must not outwait its timeout by stopping berth.
	if typed := j.relay.Typed(syscall.SIGTSTP); typed || j.askedToStop || j.timeout == 0 {
		j.suspend(typed)
	}
}

func (j *job) giveTerminal() {
	if j.relay.Take() != nil {
		j.process.Signal(sandbox.ToGroup, syscall.SIGHUP)
	}
	j.wantsTerminal = true
	j.process.Foreground()
	j.process.Signal(sandbox.ToGroup, syscall.SIGCONT)
}

func (j *job) retakeTerminal() {
	if j.wantsTerminal && j.relay.InForeground() {
		_ = j.relay.Take()
	}
}

// suspend stops berth and the whole sandbox, which must not run on while nobody
// keeps its time, and returns when the user's shell continues berth. After
// Ctrl-Z, the rest of berth's process group stops too.
func (j *job) suspend(group bool) {
	j.askedToStop = false
	j.process.Signal(sandbox.ToTree, syscall.SIGSTOP)
	if j.relay == nil {
		terminal.Suspend(false)
	} else {
		j.relay.Release()
		terminal.Suspend(group)
		j.retakeTerminal()
	}
	j.process.Signal(sandbox.ToTree, syscall.SIGCONT)
}

// passOnInterrupt lets a Ctrl-C that ended the command end the script around
// berth too, as it would have without the relay.
func (j *job) passOnInterrupt(code int) {
	if code == exitSignalBase+int(syscall.SIGINT) && j.wantsTerminal && j.relay.Typed(syscall.SIGINT) {
		_ = syscall.Kill(0, syscall.SIGINT)
	}
}
