package pluginhost

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/provider"
)

// request is one that awaits its answer.
type request struct {
	worker  *worker
	id      uint64
	method  pluginwire.Method
	answer  chan pluginwire.Received
	notices chan pluginwire.Aside
}

// maxText bounds an error or a notice.
const maxText = 2000

// clean makes a worker's text fit to show.
func (w *worker) clean(text string) string {
	text = w.redact.Replace(text)
	return printable.Line(text[:min(len(text), maxText)])
}

func (w *worker) send(ctx context.Context, line []byte) error {
	select {
	case w.out <- line:
		return nil
	case <-w.done:
		return w.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// ask makes a request, and waits for its answer. ref, unless nil, hears its notices.
func ask[R, P any](ctx context.Context, w *worker, method pluginwire.Method, params P, ref *provider.Ref) (result R, _ error) {
	r, err := post(ctx, w, method, params)
	if err != nil {
		return result, err
	}
	return await[R](ctx, r, ref)
}

// post sends a request, which the caller then awaits or forgets.
func post[P any](ctx context.Context, w *worker, method pluginwire.Method, params P) (*request, error) {
	r := &request{worker: w, method: method, answer: make(chan pluginwire.Received, 1)}
	if method != pluginwire.DuplexWrite {
		r.notices = make(chan pluginwire.Aside, 32)
	}
	w.mu.Lock()
	w.lastID++
	r.id, w.requests[w.lastID] = w.lastID, r
	w.mu.Unlock()
	line := pluginwire.Call(r.id, method, params)
	err := fmt.Errorf("the request %s has %d bytes, and the limit is %d", method, len(line), pluginwire.MaxLine)
	if len(line) <= pluginwire.MaxLine {
		err = w.send(ctx, line)
	}
	if err != nil {
		r.forget()
		return nil, err
	}
	return r, nil
}

func (r *request) forget() {
	r.worker.mu.Lock()
	defer r.worker.mu.Unlock()
	delete(r.worker.requests, r.id)
}

func await[R any](ctx context.Context, r *request, ref *provider.Ref) (result R, _ error) {
	defer r.forget()
	w := r.worker
	var answer pluginwire.Received
	for answer.ID == 0 {
		select {
		case notice := <-r.notices:
			w.tell(ref, notice)
		case answer = <-r.answer:
		case <-w.done:
			if len(r.answer) == 0 {
				return result, w.err
			}
		case <-ctx.Done():
			r.cancel()
			return result, context.Cause(ctx)
		}
	}
	for len(r.notices) > 0 {
		w.tell(ref, <-r.notices)
	}
	if answer.Error != nil {
		answer.Error.Message = w.clean(answer.Error.Message)
		if err := answer.Error.Err(); !errors.Is(err, pluginwire.ErrNotImplemented) {
			return result, err
		}
		return result, w.unserved(r.method)
	}
	if len(answer.Result) > 0 {
		if err := pluginwire.Decode(answer.Result, &result); err != nil {
			return result, fmt.Errorf("the answer of %s to %s cannot be read: %s", w.title, r.method, w.clean(err.Error()))
		}
	}
	return result, nil
}

func (w *worker) unserved(verb pluginwire.Method) error {
	return fmt.Errorf("%s has no verb %s: %w", w.title, verb, pluginwire.ErrNotImplemented)
}

// tell runs on the caller's goroutine, so that a slow listener holds up only its own call.
func (w *worker) tell(ref *provider.Ref, notice pluginwire.Aside) {
	switch {
	case ref == nil:
	case notice.Progress && ref.Progress != nil:
		ref.Progress(w.clean(notice.Text))
	case !notice.Progress && ref.Notify != nil:
		ref.Notify(w.clean(notice.Text))
	}
}

// cancel waits a little for a request that starts something, so that what follows comes after it.
func (r *request) cancel() {
	w := r.worker
	tell := func() {
		ctx, stop := context.WithTimeout(context.Background(), w.limits.cancel)
		defer stop()
		if w.send(ctx, pluginwire.Call(0, pluginwire.Cancel, pluginwire.Aside{ID: r.id})) != nil {
			return
		}
		select {
		case <-r.answer:
		case <-w.done:
		case <-ctx.Done():
		}
	}
	switch r.method {
	case pluginwire.Acquire, pluginwire.Execute:
		tell()
	case pluginwire.DuplexWrite, pluginwire.ExecuteInput: // the end of the route says it
	default:
		go tell()
	}
}

// read never waits for a caller. It returns why the worker must be killed, if it must.
func (w *worker) read(stdout io.Reader) error {
	lines := pluginwire.Lines(stdout)
	for lines.Scan() {
		line := bytes.TrimSpace(lines.Bytes())
		var f pluginwire.Received
		switch {
		case len(line) == 0:
		case line[0] != '{':
			return fmt.Errorf("it printed %.80q on stdout, which is only for messages", w.redact.Replace(string(line)))
		case pluginwire.Decode(line, &f) != nil:
			// It may have died in the middle of the line, which may hold a payload.
			return w.unlessEnding(errors.New("it sent a line that is no JSON-RPC message"))
		default:
			if err := w.dispatch(f); err != nil {
				return err
			}
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errors.New("it sent a line of more than 16 MiB")
	}
	return w.unlessEnding(errors.New("it closed its stdout"))
}

// unlessEnding returns fault only if the worker stays.
func (w *worker) unlessEnding(fault error) error {
	select {
	case <-w.exited:
		return nil
	case <-time.After(drainLimit):
		return fault
	}
}

func (w *worker) dispatch(f pluginwire.Received) error {
	switch f.Method {
	case "":
		if r := w.pending(f.ID); r != nil {
			r.forget()
			r.answer <- f
		}
	case pluginwire.Notice:
		var notice pluginwire.Aside
		_ = pluginwire.Decode(f.Params, &notice) // or no request has its ID
		if r := w.pending(notice.ID); r != nil && len(r.notices) < cap(r.notices) {
			r.notices <- notice
		}
	case pluginwire.ExecuteOutput, pluginwire.DuplexData, pluginwire.DuplexExit:
		return w.deliver(f.Method, f.Params)
	default: // a later version's
	}
	return nil
}

func (w *worker) pending(id uint64) *request {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.requests[id]
}
