package berth

import (
	"context"
	"io"

	"github.com/berth-sh/berth/internal/execclient"
	"github.com/berth-sh/berth/internal/wire"
)

const (
	// firstBlock is small, for a reader that wants only a header.
	firstBlock   = 64 << 10
	maxReadAhead = 4
)

// blocks reads a handle from an offset to its end. The further it gets, the more
// it asks for in advance.
type blocks struct {
	handle *execclient.Handle
	asked  int64 // the offset after the last of ahead
	ahead  []execclient.Read
	count  int
	eof    bool
}

// next returns a block that is not empty, or io.EOF.
func (b *blocks) next(ctx context.Context) ([]byte, error) {
	if b.eof {
		return nil, io.EOF
	}
	for length := min(firstBlock+b.count*wire.MaxBlock, wire.MaxBlock); len(b.ahead) < max(b.count, 1); {
		b.ahead = append(b.ahead, b.handle.Read(b.asked, length))
		b.asked += int64(length)
	}
	block, err := b.ahead[0].Wait(ctx)
	if err != nil {
		return nil, err
	}
	b.ahead, b.count = append(b.ahead[:0], b.ahead[1:]...), min(b.count+1, maxReadAhead)
	if b.eof = block.EOF; len(block.Chunk) == 0 {
		return nil, io.EOF
	}
	return block.Chunk, nil
}

// streams reports whether the server has handles of a mode that obey m's policy.
func (m *Machine) streams(mode wire.OpenMode) bool {
	has := m.client.Environment().Capabilities
	return (m.sandbox == nil || has.SandboxedFileStreaming) && (mode == wire.OpenRead || has.FileWriteStreaming)
}

func (m *Machine) openHandle(ctx context.Context, name string, mode wire.OpenMode) (*execclient.Handle, error) {
	p, err := m.resolve(name)
	if err != nil {
		return nil, err
	}
	if !m.streams(mode) {
		return nil, execclient.Unsupported("stream this file")
	}
	return m.client.Open(ctx, wire.OpenParams{Path: p, Mode: mode, Sandbox: m.sandbox})
}

// transfer does all its work on a handle of its own, and starts over if the connection drops.
func (m *Machine) transfer(ctx context.Context, name string, mode wire.OpenMode, work func(*execclient.Handle) error) error {
	return m.inTurn(ctx, func() error {
		handle, err := m.openHandle(ctx, name, mode)
		if err != nil {
			return err
		}
		defer handle.Close()
		return work(handle)
	})
}

// inTurn waits until work can have a handle, and runs it again if the connection drops.
func (m *Machine) inTurn(ctx context.Context, work func() error) error {
	select {
	case m.transfers <- struct{}{}:
		defer func() { <-m.transfers }()
	case <-ctx.Done():
		return ctx.Err()
	}
	_, err := execclient.Again(func() (none struct{}, _ error) { return none, work() })
	return err
}
