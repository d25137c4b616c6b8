// Package jobs runs commands whose output is read later, a page at a time.
package jobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/computers"
)

// killDelay is a job's time between SIGTERM and SIGKILL.
const killDelay = 500 * time.Millisecond

// Spec describes a job.
type Spec struct {
	// Computer stays connected until the job has ended.
	Computer *computers.Computer
	Argv     []string
	Dir      string
	// Timeout, unless zero, is when it is killed.
	Timeout time.Duration
	TTY     bool
	// Background gives it an input that stays open.
	Background bool
	// Command is only for lists.
	Command string
}

// Job is a command that has started.
type Job struct {
	Spec

	out   output
	stdin io.WriteCloser
	// writing is held by a write to stdin, which may outlast its call.
	writing chan struct{}
	kill    context.CancelFunc
	// done is closed once ending is set.
	done   chan struct{}
	ending Ending

	mu sync.Mutex
	// unread is where a read with no offset begins.
	unread int64
}

// Ending is how a job ended.
type Ending struct {
	// Code is nil if the job was killed or lost. Err is set if it was lost.
	Code     *int
	Signal   string
	TimedOut bool
	Err      error
}

var errTimedOut = errors.New("its time is up")

// Start starts a job, and calls ended once it has. ctx bounds only the starting.
func Start(ctx context.Context, spec Spec, ended func()) (*Job, error) {
	life, end := context.WithCancelCause(context.WithoutCancel(ctx))
	j := &Job{Spec: spec, writing: make(chan struct{}, 1), kill: func() { end(nil) }, done: make(chan struct{})}
	defer context.AfterFunc(ctx, j.kill)()
	cmd := spec.Computer.Command(life, spec.Argv[0], spec.Argv[1:]...)
	cmd.Dir, cmd.TTY, cmd.Stdout, cmd.Stderr, cmd.KillDelay = spec.Dir, spec.TTY, &j.out, &j.out, killDelay
	if spec.TTY {
		cmd.Env = []string{"PAGER=cat", "GIT_PAGER=cat"} // a pager would wait for a key
	}
	var err error
	if spec.Background {
		j.stdin, err = cmd.StdinPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		j.kill()
		return nil, err
	}
	spec.Computer.Hold()
	go func() {
		defer close(j.done)
		defer spec.Computer.Done()
		defer ended()
		defer j.kill()
		if spec.Timeout > 0 {
			defer time.AfterFunc(spec.Timeout, func() { end(errTimedOut) }).Stop()
		}
		err := cmd.Wait()
		j.ending.TimedOut = err != nil && errors.Is(context.Cause(life), errTimedOut)
		if exit, ok := errors.AsType[*berth.ExitError](err); ok {
			j.ending.Code, j.ending.Signal = &exit.Code, exit.Signal
		} else if err == nil {
			j.ending.Code = new(0)
		} else if !errors.Is(err, context.Canceled) {
			j.ending.Err = err
		}
	}()
	return j, nil
}

// Ended returns nil while the job runs.
func (j *Job) Ended() *Ending {
	select {
	case <-j.done:
		return &j.ending
	default:
		return nil
	}
}

// Wait returns when the job or ctx has ended.
func (j *Job) Wait(ctx context.Context) {
	select {
	case <-j.done:
	case <-ctx.Done():
	}
}

// Kill ends the job and all that it started, and waits for that.
func (j *Job) Kill() {
	j.kill()
	<-j.done
}

// WaitForOutput is like Wait, but also returns once there is output past offset, or past what
// has been read if that is nil, and it has paused.
func (j *Job) WaitForOutput(ctx context.Context, offset *int64) {
	const pause = 100 * time.Millisecond
	j.mu.Lock()
	from := j.unread
	j.mu.Unlock()
	if offset != nil {
		from = *offset
	}
	var giveUp <-chan time.Time // for output that never pauses
	for {
		var paused <-chan time.Time
		size, grown := j.out.size()
		if size > from {
			if paused = time.After(pause); giveUp == nil {
				giveUp = time.After(10 * pause)
			}
		}
		select {
		case <-grown:
			continue
		case <-paused:
		case <-giveUp:
		case <-j.done:
		case <-ctx.Done():
		}
		return
	}
}

// Page returns up to budget bytes of output from offset on.
func (j *Job) Page(offset int64, budget int) Page {
	j.mu.Lock()
	defer j.mu.Unlock()
	p := j.out.page(offset, budget, j.Ended() != nil)
	j.unread = max(j.unread, p.Next)
	return p.readable(j.TTY)
}

// Unread returns the output that has not been read. If that is over budget it returns the two
// ends, with a note from gap between them.
func (j *Job) Unread(budget int, gap func(offset, omitted int64) string) Page {
	j.mu.Lock()
	defer j.mu.Unlock()
	p := j.out.ends(j.unread, budget, j.Ended() != nil, gap)
	j.unread = p.Next
	return p.readable(j.TTY)
}

// Size counts the bytes of output so far.
func (j *Job) Size() int64 {
	size, _ := j.out.size()
	return size
}

// LastLine returns the end of the output so far.
func (j *Job) LastLine() string {
	const width = 200
	text := strings.TrimSpace(j.out.page(max(j.Size()-width, 0), width, false).readable(true).Text)
	return text[strings.LastIndexAny(text, "\r\n")+1:]
}

// errNoInput is the error of a write to a job that takes no more.
var errNoInput = errors.New("it takes no more input")

// Write sends input, and then with last its end. If ctx ends first, the rest is still on its way.
func (j *Job) Write(ctx context.Context, input string, last bool) error {
	if j.stdin == nil {
		return errNoInput
	}
	select {
	case j.writing <- struct{}{}:
	case <-ctx.Done():
		return fmt.Errorf("it has not read the earlier input, so none of this was sent: %w", context.Cause(ctx))
	}
	written := make(chan error, 1)
	go func() {
		defer func() { <-j.writing }()
		_, err := io.WriteString(j.stdin, input)
		if err == nil && last {
			err = j.stdin.Close()
		}
		written <- err
	}()
	select {
	case err := <-written:
		if errors.Is(err, io.ErrClosedPipe) {
			return errNoInput
		}
		return err
	case <-ctx.Done():
		return fmt.Errorf("it is not reading, and gets the rest of the input when it does: %w", context.Cause(ctx))
	}
}
