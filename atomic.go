package berth

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"time"

	"github.com/berth-sh/berth/internal/execclient"
	"github.com/berth-sh/berth/internal/wire"
)

// maxAtomicMessage is the most that is worth holding in a server's memory at once.
const maxAtomicMessage = 8 << 20

// WriteFileAtomic is like [Machine.WriteFile], but a reader sees either the old
// content or the new. The file keeps its permissions. Codex's server cannot.
func (m *Machine) WriteFileAtomic(ctx context.Context, name string, data []byte) error {
	p, err := m.resolveOnBerth(name, "replace a file atomically")
	switch {
	case err != nil:
	case len(data) > maxAtomicMessage:
		err = m.inTurn(ctx, func() error { return m.replace(ctx, p, bytes.NewReader(data)) })
	default:
		params := wire.WriteAtomicParams{Path: p, FileData: wire.FileData{Data: data}, Sandbox: m.sandbox}
		_, err = execclient.Call(ctx, m.client, wire.WriteAtomic, params)
	}
	return pathError("write", name, err)
}

// WriteFileAtomicFrom is [Machine.WriteFileAtomic] for all that r gives. If r fails, the connection
// drops or this program is killed, the old file stays and nothing is left of the new.
func (m *Machine) WriteFileAtomicFrom(ctx context.Context, name string, r io.Reader) error {
	p, err := m.resolveOnBerth(name, "replace a file atomically")
	if err == nil {
		err = m.replace(ctx, p, r)
	}
	return pathError("write", name, err)
}

// replace writes a draft, and renames it while it is open: the server removes one that is closed.
func (m *Machine) replace(ctx context.Context, p wire.Path, r io.Reader) (err error) {
	name, _, err := m.locate(ctx, string(p))
	if err != nil {
		return err
	}
	old, err := m.stat(ctx, name, false)
	exists := err == nil
	switch {
	case exists && !old.Mode().IsRegular():
		return fmt.Errorf("path `%s` is not a file", name)
	case !exists && !errors.Is(explain(err), fs.ErrNotExist):
		return err
	}
	draft := path.Join(path.Dir(name), ".berth-"+rand.Text())
	handle, err := m.client.Open(ctx, wire.OpenParams{Path: wire.Path(draft), Mode: wire.OpenReplace, Draft: true, Sandbox: m.sandbox})
	if err != nil {
		return err
	}
	sink := blockWriter{handle: handle}
	defer func() {
		if handle.Close(); err != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
			defer cancel()
			_ = m.Remove(ctx, draft) // a plain machine does not
		}
	}()
	// The data is never more open to others than the old file was.
	if exists {
		err = errors.Unwrap(m.Chmod(ctx, draft, 0o600))
	}
	if err == nil {
		err = sink.drain(ctx, r)
	}
	if err == nil && exists {
		err = errors.Unwrap(m.Chmod(ctx, draft, old.Mode()))
	}
	if err == nil {
		err = errors.Unwrap(m.Rename(ctx, draft, name))
	}
	// These calls may have been made on a new connection, after the draft had gone with the old.
	_, closing := handle.Close().Wait(ctx)
	if errors.Is(err, fs.ErrNotExist) && execclient.Dropped(closing) {
		return closing
	}
	return err
}

// drain writes all that r gives, and waits for the server.
func (b *blockWriter) drain(ctx context.Context, r io.Reader) error {
	_, err := io.CopyBuffer(blockSink{ctx, b}, struct{ io.Reader }{r}, make([]byte, 256<<10))
	if err != nil {
		return err
	}
	return b.flush(ctx)
}

type blockSink struct {
	ctx    context.Context
	blocks *blockWriter
}

func (s blockSink) Write(data []byte) (int, error) { return s.blocks.write(s.ctx, data) }
