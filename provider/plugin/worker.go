package plugin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/provider"
)

// worker answers berth for a provider.
type worker struct {
	provider provider.Provider
	manifest pluginwire.Manifest
	handlers map[pluginwire.Method]handler
	// ctx ends when the worker is to, and working counts what must end first.
	ctx     context.Context
	end     context.CancelFunc
	working sync.WaitGroup

	writing sync.Mutex
	out     io.Writer

	// mu guards what follows.
	mu      sync.Mutex
	cancels map[uint64]context.CancelFunc
	routes  map[uint64]*route
}

// request is one of berth's.
type request struct {
	ctx context.Context
	id  uint64
}

// handler runs in the order of the requests, and must not wait. Its result does the work, and returns the answer.
type handler func(r request, params []byte) (work func() []byte)

// inOrder makes a handler of a function that has a part to run in order.
func inOrder[P, R any](begin func(request, P) func() (R, error)) handler {
	return func(r request, data []byte) func() []byte {
		var params P
		if len(data) > 0 {
			if err := pluginwire.Decode(data, &params); err != nil {
				return func() []byte { return pluginwire.Answer(r.id, pluginwire.None{}, err) }
			}
		}
		work := begin(r, params)
		return func() []byte {
			result, err := work()
			return pluginwire.Answer(r.id, result, err)
		}
	}
}

func anyTime[P, R any](work func(request, P) (R, error)) handler {
	return inOrder(func(r request, params P) func() (R, error) {
		return func() (R, error) { return work(r, params) }
	})
}

func newWorker(p provider.Provider, manifest pluginwire.Manifest, out io.Writer) *worker {
	w := &worker{provider: p, manifest: manifest, out: out, cancels: map[uint64]context.CancelFunc{}, routes: map[uint64]*route{}}
	w.handlers = w.verbs()
	return w
}

// endLimit is for calls to end once berth has gone.
const endLimit = 5 * time.Second

func (w *worker) serve(in *os.File) error {
	w.ctx, w.end = signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	// Or a line on stderr would end it at once, after berth has gone.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	context.AfterFunc(w.ctx, func() { _ = in.Close() })
	err := w.read(in)
	w.end()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		w.working.Wait()
	}()
	select {
	case <-ended:
	case <-time.After(endLimit):
	}
	return err
}

func (w *worker) read(in io.Reader) error {
	lines := pluginwire.Lines(in)
	for lines.Scan() {
		var f pluginwire.Received
		if pluginwire.Decode(lines.Bytes(), &f) != nil {
			return errors.New("got a line that is no JSON-RPC message")
		}
		if f.ID == 0 {
			w.note(f)
		} else {
			w.begin(f)
		}
	}
	if w.ctx.Err() != nil {
		return nil //nolint:nilerr // it was told to end
	}
	return lines.Err()
}

func (w *worker) note(f pluginwire.Received) {
	var about pluginwire.Aside
	var piece pluginwire.Piece
	switch {
	case f.Method == pluginwire.Cancel && pluginwire.Decode(f.Params, &about) == nil:
		w.finish(about.ID)
	case f.Method == pluginwire.Ack && pluginwire.Decode(f.Params, &piece) == nil:
		if r := w.route(piece.Route); r != nil {
			r.acknowledge(piece.Bytes)
		}
	}
}

func (w *worker) begin(f pluginwire.Received) {
	ctx, cancel := context.WithCancel(w.ctx)
	w.mu.Lock()
	w.cancels[f.ID] = cancel
	w.mu.Unlock()
	work := func() []byte { return pluginwire.Answer(f.ID, pluginwire.None{}, pluginwire.ErrNotImplemented) }
	if handle := w.handlers[f.Method]; handle != nil {
		work = handle(request{ctx, f.ID}, f.Params)
	}
	w.working.Go(func() {
		defer w.finish(f.ID)
		w.send(work())
	})
}

func (w *worker) finish(id uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if cancel := w.cancels[id]; cancel != nil {
		cancel()
		delete(w.cancels, id)
	}
}

func (w *worker) send(line []byte) {
	w.writing.Lock()
	defer w.writing.Unlock()
	if _, err := w.out.Write(line); err != nil {
		w.end()
	}
}

func (w *worker) ref(r request, m pluginwire.Machine) provider.Ref {
	tell := func(progress bool) func(string) {
		return func(line string) {
			w.send(pluginwire.Call(0, pluginwire.Notice, pluginwire.Aside{ID: r.id, Text: line, Progress: progress}))
		}
	}
	return provider.Ref{
		Installation: m.Installation, ID: m.ID, Name: m.Name, Handle: m.Handle, Owner: m.Owner, Environment: m.Environment,
		Settings: m.Settings, Unattended: m.Unattended, Notify: tell(false), Progress: tell(true),
		Guest: func(arch string) (string, error) {
			switch guest, known := m.Guests[arch]; {
			case !known:
				return "", fmt.Errorf("%w: berth has no guest for %s", errors.ErrUnsupported, arch)
			case guest.Path == "":
				return "", errors.New(guest.Problem)
			default:
				return guest.Path, nil
			}
		},
	}
}
