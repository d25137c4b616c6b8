package berth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"sync"
	"syscall"

	"github.com/berth-sh/berth/internal/execclient"
	"github.com/berth-sh/berth/internal/wire"
)

// File is a file or directory that is open for reading. It is safe for
// concurrent use.
//
// A server has 128 handles for each connection. A File gives its own back when
// it is closed, when its context ends, and when Read or WriteTo reaches the end.
// If it needs one again, after a Seek or a dropped connection, it opens its name
// anew, and fails unless the size and the time of modification are as they were.
type File struct {
	machine *Machine
	name    string
	info    fileInfo
	// ctx ends with Close, or a moment after caller.
	caller, ctx context.Context
	cancel      context.CancelCauseFunc

	// mu guards the fields below.
	mu      sync.Mutex
	handle  *execclient.Handle
	source  *blocks // continues after unread
	unread  []byte
	offset  int64
	entries []fs.DirEntry // those not yet returned, once listed
	listed  bool
	closed  bool
}

var _ interface {
	fs.ReadDirFile
	io.ReaderAt
	io.Seeker
	io.WriterTo
} = (*File)(nil)

// Open opens a regular file or a directory. ctx applies for as long as it is open.
func (m *Machine) Open(ctx context.Context, name string) (*File, error) {
	f := &File{machine: m, name: name, caller: ctx}
	var err error
	// In this order, a change between the two calls can only make the file look changed.
	if f.info, err = m.stat(ctx, name, true); err == nil && !f.info.IsDir() {
		f.handle, err = m.openHandle(ctx, name, wire.OpenRead)
	}
	if err != nil {
		return nil, pathError("open", name, err)
	}
	f.ctx, f.cancel = context.WithCancelCause(ctx)
	context.AfterFunc(f.ctx, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.release()
	})
	return f, nil
}

// Close interrupts the calls in progress, and frees the handle.
func (f *File) Close() error {
	f.cancel(fs.ErrClosed)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return pathError("close", f.name, fs.ErrClosed)
	}
	f.release()
	f.closed, f.source, f.unread, f.entries = true, nil, nil, nil
	return nil
}

// Stat describes the file as it was when it was opened.
func (f *File) Stat() (fs.FileInfo, error) { return f.info, nil }

// Read implements [io.Reader]. It reads ahead by up to 4 MiB.
func (f *File) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	data, err := f.take(len(p))
	return copy(p, data), err
}

// WriteTo implements [io.WriterTo].
func (f *File) WriteTo(w io.Writer) (total int64, err error) {
	for {
		data, err := f.take(wire.MaxBlock)
		if err == io.EOF { //nolint:errorlint // it is never wrapped
			return total, nil
		} else if err != nil {
			return total, err
		}
		n, err := w.Write(data)
		if total += int64(n); err == nil && n < len(data) {
			err = io.ErrShortWrite
		}
		if err != nil {
			return total, err
		}
	}
}

// take returns up to limit bytes from the offset, and moves past them.
func (f *File) take(limit int) ([]byte, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.ended() != nil:
		return nil, f.failure("read", f.ended())
	case len(f.unread) > 0:
	case f.source != nil && f.source.eof:
		f.release()
		return nil, io.EOF
	default:
		var err error
		f.unread, err = f.withHandle(func() ([]byte, error) {
			if f.source == nil || f.source.handle != f.handle {
				f.source = &blocks{handle: f.handle, asked: f.offset}
			}
			return f.source.next(f.ctx)
		})
		if err != nil {
			return nil, f.failure("read", err)
		}
	}
	n := min(limit, len(f.unread))
	data := f.unread[:n]
	f.unread, f.offset = f.unread[n:], f.offset+int64(n)
	return data, nil
}

// ReadAt implements [io.ReaderAt].
func (f *File) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 || offset > math.MaxInt64-int64(len(p)) {
		return 0, pathError("read", f.name, syscall.EINVAL)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for n < len(p) {
		length := min(len(p)-n, wire.MaxBlock)
		data, err := f.withHandle(func() ([]byte, error) {
			block, err := f.handle.Read(offset+int64(n), length).Wait(f.ctx)
			return block.Chunk, err
		})
		if err != nil {
			return n, f.failure("read", err)
		}
		if n += copy(p[n:], data); len(data) < length {
			return n, io.EOF
		}
	}
	return n, nil
}

// Seek implements [io.Seeker]. The end is where it was when the file was opened.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.ended(); err != nil {
		return 0, f.failure("seek", err)
	}
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += f.offset
	case io.SeekEnd:
		offset += f.info.Size()
	default:
		offset = -1
	}
	if offset < 0 {
		return 0, pathError("seek", f.name, syscall.EINVAL)
	}
	if skip := offset - f.offset; skip >= 0 && skip <= int64(len(f.unread)) {
		f.unread = f.unread[skip:]
	} else {
		f.unread, f.source = nil, nil
	}
	f.offset, f.listed = offset, false
	return offset, nil
}

// ReadDir implements [fs.ReadDirFile].
func (f *File) ReadDir(n int) (entries []fs.DirEntry, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.ended(); err != nil {
		return nil, f.failure("readdir", err)
	}
	if !f.listed {
		if f.entries, err = f.machine.ReadDir(f.ctx, f.name); err != nil {
			return nil, err
		}
		f.listed = true
	}
	if n > 0 && len(f.entries) == 0 {
		return nil, io.EOF
	}
	if n <= 0 || n > len(f.entries) {
		n = len(f.entries)
	}
	entries, f.entries = f.entries[:n:n], f.entries[n:]
	return entries, nil
}

// withHandle calls read while f.handle is set, and again if the connection drops.
func (f *File) withHandle(read func() ([]byte, error)) ([]byte, error) {
	if f.info.IsDir() {
		return nil, syscall.EISDIR
	}
	if err := f.ended(); err != nil {
		return nil, err
	}
	var dropped error
	return execclient.Again(func() ([]byte, error) {
		if f.handle == nil {
			if err := f.reopen(); err != nil {
				return nil, both(dropped, explain(err))
			}
		}
		data, err := read()
		if execclient.Dropped(err) {
			dropped = ErrLost
		}
		if err != nil {
			f.release() // a server may have closed it already
		}
		return data, err
	})
}

func (f *File) reopen() error {
	handle, err := f.machine.openHandle(f.ctx, f.name, wire.OpenRead)
	if err != nil {
		return fmt.Errorf("the file could not be opened again: %w", explain(err))
	}
	now, err := f.machine.stat(f.ctx, f.name, true)
	// The size of a file such as those in /proc says nothing of its content.
	unsized := f.info.Size() == 0 && f.offset > 0
	if err == nil && (now != f.info || unsized) {
		err = errors.New("the file has changed since it was opened")
	}
	if err != nil {
		handle.Close()
		return err
	}
	f.handle = handle
	return nil
}

// release need not wait: the close is sent before any later open.
func (f *File) release() {
	if f.handle != nil {
		f.handle.Close()
		f.handle = nil
	}
}

func (f *File) ended() error { return cmp.Or(f.ctx.Err(), f.caller.Err()) }

func (f *File) failure(op string, err error) error {
	switch {
	case err == io.EOF: //nolint:errorlint // it is never wrapped
		return err
	case errors.Is(context.Cause(f.ctx), fs.ErrClosed):
		err = fs.ErrClosed
	}
	return pathError(op, f.name, err)
}
