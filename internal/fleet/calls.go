package fleet

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/plain"
	"github.com/berth-sh/berth/internal/pluginhost"
)

// Calls returns a stream that speaks the exec-server protocol with link's machine.
func Calls(ctx context.Context, link *lease.Link, resumable bool) (io.ReadWriteCloser, error) {
	if link.Session == nil {
		return plain.Connect(ctx, link.Execute)
	}
	stream, err := link.Session.Open(ctx, mux.Request{Service: mux.Calls, Resumable: resumable})
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(link.Record.Machine.ProviderID, pluginhost.IDPrefix) {
		return &explained{Stream: stream}, nil
	}
	return stream, nil
}

// explained gives a plugin the time to say why a guest has hung up, as one does when its pod is evicted.
type explained struct {
	*mux.Stream
	leaving atomic.Bool
}

const reasonLimit = 7 * time.Second

func (e *explained) Read(data []byte) (int, error) {
	n, err := e.Stream.Read(data)
	if n > 0 || !errors.Is(err, io.EOF) || e.leaving.Load() {
		return n, err
	}
	select {
	case <-e.Session().Done():
	case <-time.After(reasonLimit):
	}
	return e.Stream.Read(data)
}

func (e *explained) CloseWrite() error {
	e.leaving.Store(true)
	return e.Stream.CloseWrite()
}

// DialCalls returns a connection of its own that speaks the exec-server protocol with a machine.
// closed is called once that has been closed, unless there is an error.
func (f *Fleet) DialCalls(ctx context.Context, name string, resumable bool, closed func()) (io.ReadWriteCloser, error) {
	link, err := f.Reach(ctx, name)
	if err != nil {
		return nil, err
	}
	tether, err := f.Tie(ctx, link, false)
	if err != nil {
		f.Notify(err.Error()) // its files and commands are still of use
	}
	stream, err := Calls(ctx, link, resumable)
	if err != nil {
		tether.Close()
		return nil, err
	}
	return tetheredCalls{stream, tether, closed}, nil
}

type tetheredCalls struct {
	io.ReadWriteCloser
	tether *Tether
	closed func()
}

func (c tetheredCalls) Close() error {
	defer c.closed()
	defer c.tether.Close()
	return c.ReadWriteCloser.Close()
}

// CloseWrite lets a client whose input has ended get its last answers.
func (c tetheredCalls) CloseWrite() error {
	if half, ok := c.ReadWriteCloser.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}
