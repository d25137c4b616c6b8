package berth

import (
	"context"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/berth-sh/berth/internal/execclient"
	"github.com/berth-sh/berth/internal/wire"
)

const (
	// A writer waits once so many bytes, or blocks, are unanswered.
	maxWriteBehind       = 4 << 20
	maxWriteBehindBlocks = 32
)

// WriteFile creates or truncates a file, and writes data of any size to it. It
// makes no directories.
func (m *Machine) WriteFile(ctx context.Context, name string, data []byte) error {
	return pathError("write", name, m.writeFile(ctx, name, data))
}

func (m *Machine) writeFile(ctx context.Context, name string, data []byte) error {
	if len(data) > wire.MaxBlock && m.streams(wire.OpenReplace) {
		return m.transfer(ctx, name, wire.OpenReplace, func(handle *execclient.Handle) error {
			sink := blockWriter{handle: handle}
			if _, err := sink.write(ctx, data); err != nil {
				return err
			}
			if err := sink.flush(ctx); err != nil {
				return err
			}
			return sink.close(ctx)
		})
	}
	p, err := m.resolve(name)
	if err == nil {
		_, err = execclient.Call(ctx, m.client, wire.WriteFile, wire.WriteFileParams{PathParams: m.at(p), FileData: wire.FileData{Data: data}})
	}
	return err
}

// Create creates or truncates a file, and returns a stream to it. ctx applies for
// as long as that is open.
//
// A Write does not wait for the server, so its error may come from a later Write,
// or from Close. If the connection drops, the stream fails with [ErrLost].
func (m *Machine) Create(ctx context.Context, name string) (io.WriteCloser, error) {
	handle, err := m.openHandle(ctx, name, wire.OpenReplace)
	if err != nil {
		return nil, pathError("create", name, err)
	}
	w := &fileWriter{name: name, ctx: ctx, sink: blockWriter{handle: handle}}
	w.unwatch = context.AfterFunc(ctx, func() { handle.Close() })
	return w, nil
}

type fileWriter struct {
	name    string
	ctx     context.Context
	unwatch func() bool

	// mu guards the fields below.
	mu     sync.Mutex
	sink   blockWriter
	err    error // the first, after which the file has a hole
	closed bool
}

func (w *fileWriter) Write(p []byte) (n int, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return 0, pathError("write", w.name, fs.ErrClosed)
	}
	if w.err == nil {
		n, w.err = w.sink.write(w.ctx, p)
	}
	return n, w.failure("write")
}

func (w *fileWriter) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return pathError("close", w.name, fs.ErrClosed)
	}
	w.closed = true
	if w.err == nil {
		w.err = w.sink.flush(w.ctx)
	}
	w.unwatch()
	if w.err == nil {
		w.err = w.sink.close(w.ctx)
	}
	w.sink.handle.Close()
	return w.failure("close")
}

func (w *fileWriter) failure(op string) error {
	if w.err != nil && w.ctx.Err() != nil {
		return pathError(op, w.name, w.ctx.Err()) // and not that the handle is gone
	}
	return pathError(op, w.name, w.err)
}

// blockWriter writes a handle from its start, ahead of the server's answers.
type blockWriter struct {
	handle *execclient.Handle
	offset int64
	behind []sentBlock
}

type sentBlock struct {
	execclient.Pending[wire.Empty]
	offset int64
}

func (b *blockWriter) write(ctx context.Context, data []byte) (n int, err error) {
	for block := range slices.Chunk(data, wire.MaxBlock) {
		for len(b.behind) >= maxWriteBehindBlocks || len(b.behind) > 0 && b.offset-b.behind[0].offset >= maxWriteBehind {
			if err := b.settle(ctx); err != nil {
				return n, err
			}
		}
		if err := ctx.Err(); err != nil {
			return n, err
		}
		b.behind = append(b.behind, sentBlock{b.handle.Write(b.offset, block), b.offset})
		b.offset += int64(len(block))
		n += len(block)
	}
	return n, nil
}

func (b *blockWriter) settle(ctx context.Context) error {
	_, err := b.behind[0].Wait(ctx)
	b.behind = b.behind[1:]
	return err
}

func (b *blockWriter) flush(ctx context.Context) (err error) {
	for len(b.behind) > 0 && err == nil {
		err = b.settle(ctx)
	}
	return err
}

// close waits for the server: until then, a program in the file cannot be run.
func (b *blockWriter) close(ctx context.Context) error {
	if _, err := b.handle.Close().Wait(ctx); !execclient.Dropped(err) {
		return err
	}
	return nil
}
