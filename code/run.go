package code

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/clip"
	"github.com/berth-sh/berth/internal/launch"
	"github.com/berth-sh/berth/internal/role"
)

// run is one program on its way. Its first outcome is the cause with which ctx ends.
type run struct {
	ctx     context.Context
	stop    context.CancelCauseFunc
	options *Options
	request Request
	ledger  ledger
	calls   calls
	outbox  outbox
	// ready is set once the child has said so.
	ready bool
}

// outcome is a cause of a run's end other than its caller.
type outcome struct {
	// of tells it from that of another run, whose binding may have started this one.
	of    *run
	value json.RawMessage
	err   *Error
	// reported is set if err is the child's own word, and exited if it needs the exit status.
	reported, exited bool
}

func (*outcome) Error() string { return "the run has ended" }

func newRun(ctx context.Context, stop context.CancelCauseFunc, options *Options, request Request) *run {
	return &run{ctx: ctx, stop: stop, options: options, request: request, ledger: ledger{limit: options.MaxOutputBytes, logs: []string{}}}
}

func (r *run) end(o outcome) {
	o.of = r
	r.stop(&o)
}

func (r *run) fail(kind ErrorKind, message string) { r.end(outcome{err: &Error{kind, message}}) }

func (r *run) outcome() *outcome {
	cause := context.Cause(r.ctx)
	if o, ok := errors.AsType[*outcome](cause); ok && o.of == r {
		return o
	}
	return &outcome{err: &Error{Abort, cause.Error()}}
}

// refused is the result of a run that got no process.
func (r *run) refused(err error) Result {
	if _, unavailable := errors.AsType[*launch.UnavailableError](err); unavailable && r.request.Policy.Mode != DangerFullAccess {
		r.fail(SandboxUnavailable, err.Error())
	}
	r.fail(WorkerExit, err.Error())
	result := Result{Error: r.outcome().err, Sandbox: Sandbox{Mode: r.request.Policy.Mode}}
	r.ledger.settle(&result)
	return result
}

// attend serves the child until there is an outcome, and cleans up.
func (r *run) attend(c *child) Result {
	var stderr clip.Tail
	var output sync.WaitGroup
	output.Go(func() { r.capture(c.Stdout, io.Discard) })
	output.Go(func() { r.capture(c.Stderr, &stderr) })
	r.outbox.to = c.Control
	go r.read(c)
	<-r.ctx.Done()

	_ = c.Control.Close()
	status, uncleaned := c.stop()
	overdue := time.AfterFunc(r.options.Grace, c.closeOutput)
	output.Wait()
	drained := overdue.Stop()
	c.closeOutput()

	o := r.outcome()
	result := Result{Value: o.value, Error: o.err, Sandbox: r.sandbox(c.Confinement, o)}
	switch {
	case uncleaned != nil:
		result.Value, result.Error = nil, &Error{WorkerExit, "managed process cleanup failed: " + uncleaned.Error()}
	case o.exited:
		result.Error = r.exitError(status, strings.ToValidUTF8(stderr.String(), "\uFFFD"))
	case !drained && o.err == nil:
		result.Value, result.Error = nil, &Error{WorkerExit, "the process's output did not close"}
	}
	r.ledger.settle(&result)
	return result
}

func (r *run) exitError(status int, stderr string) *Error {
	// Once the child is ready, these could be the program's own words.
	if !r.ready && status != 0 && r.request.Policy.Mode != DangerFullAccess {
		for line := range strings.Lines(stderr) {
			if strings.HasPrefix(line, role.Fatal) || strings.HasPrefix(line, role.Name+": error while loading shared libraries") {
				return &Error{SandboxUnavailable, strings.TrimSpace(line)}
			}
		}
	}
	return &Error{WorkerExit, strings.TrimSpace(fmt.Sprintf("process exited before completing (%d)\n%s", status, strings.TrimSpace(stderr)))}
}

func (r *run) sandbox(c launch.Confinement, o *outcome) Sandbox {
	s := Sandbox{Mode: r.request.Policy.Mode, Enforcement: Full}
	if s.Mode == DangerFullAccess {
		s.Enforcement = ""
	} else if c.Partial {
		s.Enforcement = Partial
	}
	if o.reported {
		message := strings.ToLower(o.err.Message)
		s.Denied = slices.ContainsFunc(c.Denials, func(denial string) bool { return strings.Contains(message, strings.ToLower(denial)) })
	}
	return s
}
