package pluginhost

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/provider"
)

// channel is a byte stream to a process in a machine.
type channel struct {
	*route
	close func() error

	// writing guards written, which is the write that has yet to be answered.
	writing sync.Mutex
	written *request
}

// hasDuplex reports whether the capability is both declared and served.
func (p *Plugin) hasDuplex(w *worker) bool {
	granted, _ := capability.Resolve(p.Driver.Capabilities, w.verified(), capability.Narrowing{})
	return capability.Gate(granted, capability.DuplexOpen) == nil
}

// Dial implements [provider.Provider].
func (p *Plugin) Dial(ctx context.Context, ref provider.Ref) (io.ReadWriteCloser, error) {
	w, err := p.workers.worker(ctx)
	if err != nil {
		return nil, err
	}
	if !p.hasDuplex(w) {
		return nil, fmt.Errorf("%s no longer offers a channel to berth in the machine: %w", w.title, capability.ErrNotGranted)
	}
	r, err := w.newRoute(true)
	if err != nil {
		return nil, err
	}
	ctx, cancel := w.within(ctx, pluginwire.DuplexOpen, w.limits.call)
	defer cancel()
	start := pluginwire.Start{Machine: p.withGuests(ref), Route: r.id, Argv: provider.AttachArgs(pluginwire.GuestDir)}
	opened, err := ask[pluginwire.Piece](ctx, w, pluginwire.DuplexOpen, start, &ref)
	if err == nil && !r.bind(opened.Session) {
		w.kill(errUnknownPair)
		<-w.done
		err = w.err
	}
	if err != nil {
		if r.remove(); ctx.Err() != nil {
			go r.confirmClose() //nolint:errcheck // it may open yet
		}
		return nil, err
	}
	c, release := &channel{route: r}, p.workers.hold()
	c.close = sync.OnceValue(func() error {
		defer release()
		why := c.reason()
		r.remove()
		c.writing.Lock()
		defer c.writing.Unlock()
		if c.written != nil {
			c.written.forget()
		}
		return cmp.Or(why, r.confirmClose())
	})
	go c.stopIfBroken()
	return c, nil
}

func (r *route) address() pluginwire.Piece {
	r.mu.Lock()
	defer r.mu.Unlock()
	return pluginwire.Piece{Route: r.id, Session: r.session}
}

// confirmClose kills a worker that may have kept the process.
func (r *route) confirmClose() error {
	w := r.worker
	ctx, cancel := context.WithTimeout(context.Background(), w.limits.close)
	defer cancel()
	_, err := ask[pluginwire.None](ctx, w, pluginwire.DuplexClose, r.address(), nil)
	if err == nil || w.ended() {
		return nil
	}
	w.kill(errors.New("it did not confirm the end of a channel"))
	<-w.done
	return w.err
}

func (c *channel) stopIfBroken() {
	select {
	case <-c.broken:
		_, _ = ask[pluginwire.None](c.open, c.worker, pluginwire.DuplexStop, c.address(), nil) // Close follows
	case <-c.open.Done():
	}
}

func (w *worker) lost() error {
	return provider.Errorf(provider.Unavailable, "%s has lost its connection to the machine", w.title)
}

// exitError says that the process at the far end of a channel has failed.
type exitError struct{ Code int }

func (e *exitError) Error() string {
	return fmt.Sprintf("the plugin's process in the machine ended with code %d", e.Code)
}

// reason is nil while the channel is open, and after a process that succeeded.
func (c *channel) reason() error {
	code, err := c.outcome()
	if code != nil && *code != 0 {
		return &exitError{*code}
	}
	return err
}

func (c *channel) Read(data []byte) (int, error) {
	if c.open.Err() != nil {
		return 0, io.ErrClosedPipe
	}
	if n, _ := c.read(data); n > 0 || len(data) == 0 {
		return n, nil
	}
	return 0, cmp.Or(c.reason(), io.EOF)
}

// Write has one request under way at a time, so the worker needs no queue to keep their order.
func (c *channel) Write(data []byte) (n int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	piece := c.address()
	for piece.Data = range slices.Chunk(data, pluginwire.MaxChunk) {
		if last := c.written; last != nil {
			c.written = nil
			if _, err := await[pluginwire.None](c.open, last, nil); err != nil {
				return n, err
			}
		}
		if err := c.open.Err(); err != nil {
			return n, io.ErrClosedPipe
		}
		if c.written, err = post(c.open, c.worker, pluginwire.DuplexWrite, piece); err != nil {
			return n, err
		}
		n += len(piece.Data)
	}
	return n, nil
}

func (c *channel) Close() error { return c.close() }
