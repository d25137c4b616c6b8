package pluginhost

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/pluginwire"
)

// maxMalformed is how many bad frames cost a route.
const maxMalformed = 100

// route has the output of a command or a channel, until that is read.
type route struct {
	worker *worker
	id     uint64
	duplex bool
	// open ends when the caller has done with it.
	open  context.Context
	leave context.CancelFunc
	// broken is closed if the worker has broken the route's rules.
	broken chan struct{}

	// mu guards what follows.
	mu      sync.Mutex
	changed sync.Cond
	session string
	// output is stdout and stderr. unacked counts those and taken, which has been read.
	output         [2]bytes.Buffer
	unacked, taken int
	malformed      int
	// ended is set once no more output will come. There is then a code or an error.
	ended bool
	code  *int
	err   error
}

func (w *worker) newRoute(duplex bool) (*route, error) {
	select {
	case w.limits.routes <- struct{}{}:
	default:
		return nil, fmt.Errorf("%w: plugins have %d commands and channels open", mux.ErrBusy, cap(w.limits.routes))
	}
	r := &route{worker: w, id: w.lastRoute.Add(1), duplex: duplex, broken: make(chan struct{})}
	r.changed.L = &r.mu
	r.open, r.leave = context.WithCancel(context.Background())
	w.mu.Lock()
	defer w.mu.Unlock()
	w.routes[r.id] = r
	return r, nil
}

// remove must be called once. What comes for the route from then on is dropped.
func (r *route) remove() {
	r.leave()
	r.end(nil, io.ErrClosedPipe)
	r.worker.mu.Lock()
	defer r.worker.mu.Unlock()
	delete(r.worker.routes, r.id)
	<-r.worker.limits.routes
}

var errUnknownPair = errors.New("it sent a frame for a route and session that berth does not know")

// deliver returns an error if the worker must be killed.
func (w *worker) deliver(method pluginwire.Method, params []byte) error {
	var piece pluginwire.Piece
	malformed := pluginwire.Decode(params, &piece) != nil
	if malformed {
		var address struct {
			Route   uint64 `json:"route"`
			Session string `json:"session"`
		}
		_ = pluginwire.Decode(params, &address) // or it is not known
		piece = pluginwire.Piece{Route: address.Route, Session: address.Session}
	}
	w.mu.Lock()
	r := w.routes[piece.Route]
	w.mu.Unlock()
	switch {
	case r == nil && piece.Route != 0 && piece.Route <= w.lastRoute.Load():
		return nil
	case r == nil || r.duplex == (method == pluginwire.ExecuteOutput) || r.duplex && !r.bind(piece.Session):
		return errUnknownPair
	case method == pluginwire.DuplexExit && piece.ExitCode != nil:
		r.end(piece.ExitCode, nil)
	case method == pluginwire.DuplexExit && piece.Error != nil:
		piece.Error.Message = w.clean(piece.Error.Message)
		r.end(nil, piece.Error.Err())
	case method == pluginwire.DuplexExit && !malformed:
		r.end(nil, w.lost())
	default:
		r.add(piece)
	}
	return nil
}

// bind reports whether session is the route's. The first to be named is, since data may come before the answer.
func (r *route) bind(session string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.session == "" {
		r.session = session
	}
	return session != "" && r.session == session
}

func (r *route) add(piece pluginwire.Piece) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.changed.Broadcast()
	size, stream := len(piece.Data), 0
	if piece.Stream == "stderr" && !r.duplex {
		stream = 1
	}
	switch {
	case r.ended:
	case size == 0:
		if r.malformed++; r.malformed == maxMalformed {
			r.drop("100 malformed frames")
		}
	case size > pluginwire.MaxChunk:
		r.drop("more than 256 KiB in one frame")
	case r.unacked+size > pluginwire.Window:
		r.drop("more than 1 MiB that berth had not acknowledged")
	default:
		r.output[stream].Write(piece.Data)
		r.unacked += size
	}
}

func (r *route) drop(offence string) {
	r.ended, r.err = true, fmt.Errorf("%s sent %s, and berth has dropped that stream", r.worker.title, offence)
	close(r.broken)
}

// end counts only the first time.
func (r *route) end(code *int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ended {
		r.ended, r.code, r.err = true, code, err
		r.changed.Broadcast()
	}
}

func (r *route) outcome() (*int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.code, r.err
}

// read gives what has come of one stream, and zero bytes only after the end.
func (r *route) read(data []byte) (n, stream int) {
	r.mu.Lock()
	for r.output[0].Len()+r.output[1].Len() == 0 && !r.ended {
		r.changed.Wait()
	}
	if r.output[1].Len() > r.output[0].Len() {
		stream = 1
	}
	n, _ = r.output[stream].Read(data)
	ack := pluginwire.Piece{Route: r.id, Session: r.session}
	// What is held back leaves the worker room for a whole chunk.
	if r.taken += n; r.taken >= pluginwire.MaxChunk && !r.ended {
		ack.Bytes, r.unacked, r.taken = r.taken, r.unacked-r.taken, 0
	}
	r.mu.Unlock()
	if ack.Bytes > 0 {
		_ = r.worker.send(r.open, pluginwire.Call(0, pluginwire.Ack, ack)) // or the route is over
	}
	return n, stream
}
