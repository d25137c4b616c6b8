package plugin

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/provider"
)

// route is a channel or a command.
type route struct {
	worker  *worker
	address pluginwire.Piece
	// ctx ends when it is to, and done is closed when it has. why is set before that.
	ctx  context.Context
	stop context.CancelFunc
	done chan struct{}
	why  error
	// input is set before opened is closed.
	opened chan struct{}
	input  io.Writer

	// mu guards unacked.
	mu      sync.Mutex
	room    sync.Cond
	unacked int
}

func (w *worker) newRoute(ctx context.Context, id uint64) *route {
	r := &route{worker: w, address: pluginwire.Piece{Route: id}, done: make(chan struct{}), opened: make(chan struct{})}
	r.room.L = &r.mu
	r.ctx, r.stop = context.WithCancel(ctx)
	context.AfterFunc(r.ctx, func() { r.acknowledge(0) })
	w.mu.Lock()
	defer w.mu.Unlock()
	w.routes[id] = r
	return r
}

func (w *worker) route(id uint64) *route {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.routes[id]
}

func (r *route) finish(why error) {
	r.stop()
	r.why = why
	close(r.done)
}

func (r *route) forget() {
	r.worker.mu.Lock()
	defer r.worker.mu.Unlock()
	delete(r.worker.routes, r.address.Route)
}

func (r *route) acknowledge(bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unacked -= bytes
	r.room.Broadcast()
}

// output sends what is written to it, as far as the window allows.
type output struct {
	*route
	method pluginwire.Method
	stream string
}

func (o output) Write(data []byte) (n int, _ error) {
	piece := o.address
	piece.Stream = o.stream
	for piece.Data = range slices.Chunk(data, pluginwire.MaxChunk) {
		o.mu.Lock()
		for o.unacked+len(piece.Data) > pluginwire.Window && o.ctx.Err() == nil {
			o.room.Wait()
		}
		o.unacked += len(piece.Data)
		if o.mu.Unlock(); o.ctx.Err() != nil {
			return n, o.ctx.Err()
		}
		o.worker.send(pluginwire.Call(0, o.method, piece))
		n += len(piece.Data)
	}
	return n, nil
}

func (w *worker) open(q request, start pluginwire.Start) func() (pluginwire.Piece, error) {
	r := w.newRoute(w.ctx, start.Route)
	r.address.Session = strconv.FormatUint(start.Route, 10)
	return func() (pluginwire.Piece, error) {
		dialing, cancel := context.WithCancel(q.ctx)
		defer cancel()
		defer context.AfterFunc(r.ctx, cancel)()
		stream, err := w.provider.Dial(dialing, w.ref(q, start.Machine))
		if err != nil {
			r.finish(err)
			r.forget()
			return pluginwire.Piece{}, err
		}
		r.input = stream
		close(r.opened)
		w.working.Go(func() { r.relay(stream) })
		return r.address, nil
	}
}

func (r *route) relay(stream io.ReadCloser) {
	hangUp := sync.OnceValue(stream.Close)
	context.AfterFunc(r.ctx, func() { _ = hangUp() })
	// The bare Reader hides a WriteTo, which would send smaller pieces.
	_, err := io.CopyBuffer(output{route: r, method: pluginwire.DuplexData}, struct{ io.Reader }{stream}, make([]byte, 64<<10))
	exit := r.address
	if err = cmp.Or(hangUp(), r.ctx.Err(), err); err != nil {
		exit.Error = pluginwire.ErrorOf(err)
	} else {
		exit.ExitCode = new(0)
	}
	r.worker.send(pluginwire.Call(0, pluginwire.DuplexExit, exit))
	r.finish(err)
}

var errEnded = errors.New("the process has ended")

func (w *worker) write(_ request, piece pluginwire.Piece) (none, error) {
	r := w.route(piece.Route)
	if r == nil {
		return none{}, errEnded
	}
	select {
	case <-r.opened:
	case <-r.done:
		return none{}, cmp.Or(r.why, errEnded)
	}
	if len(piece.Data) > 0 {
		if _, err := r.input.Write(piece.Data); err != nil {
			<-r.done // which has the better reason
			return none{}, cmp.Or(r.why, errEnded)
		}
	}
	if pipe, ok := r.input.(*io.PipeWriter); ok && piece.EOF {
		_ = pipe.Close()
	}
	return none{}, nil
}

func (w *worker) stopRoute(_ request, piece pluginwire.Piece) (none, error) {
	if r := w.route(piece.Route); r != nil {
		r.stop()
		<-r.done
	}
	return none{}, nil
}

func (w *worker) closeRoute(q request, piece pluginwire.Piece) (none, error) {
	if r := w.route(piece.Route); r != nil {
		defer r.forget()
	}
	return w.stopRoute(q, piece)
}

func (w *worker) execute(executor provider.Executor) func(request, pluginwire.Start) func() (pluginwire.Piece, error) {
	return func(q request, start pluginwire.Start) func() (pluginwire.Piece, error) {
		r := w.newRoute(q.ctx, start.Route)
		c := provider.Command{
			Argv: start.Argv, Env: start.Env, Dir: start.Dir,
			Stdout: output{r, pluginwire.ExecuteOutput, "stdout"}, Stderr: output{r, pluginwire.ExecuteOutput, "stderr"},
		}
		stdin, input := io.Pipe()
		if r.input = input; start.Stdin {
			c.Stdin = stdin
		}
		close(r.opened)
		return func() (pluginwire.Piece, error) {
			code, err := executor.Execute(r.ctx, w.ref(q, start.Machine), c)
			_ = stdin.Close()
			r.finish(nil)
			r.forget()
			return pluginwire.Piece{ExitCode: &code}, err
		}
	}
}
