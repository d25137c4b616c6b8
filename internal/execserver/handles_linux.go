package execserver

import (
	"math"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/files"
	"github.com/berth-sh/berth/internal/wire"
)

// handles are a connection's open files.
type handles struct {
	mu     sync.Mutex
	open   map[string]*handle
	closed bool
}

// handle is an open file. Its lock is held to open and close it, and shared to use it.
type handle struct {
	sync.RWMutex
	file *files.File // nil unless open
	done func()
	// draft is its path, if it is one. It never changes.
	draft wire.Path
}

func checkHandleID(id string) error {
	if len(id) > wire.MaxHandleID {
		return wire.Errorf(wire.InvalidRequest, "file handle ID must not exceed %d bytes", wire.MaxHandleID)
	}
	return nil
}

// reserve takes id for h.
func (hs *handles) reserve(id string, h *handle) error {
	hs.mu.Lock()
	defer hs.mu.Unlock()
	switch {
	case hs.closed:
		return wire.Errorf(wire.Internal, "the connection has ended")
	case hs.open[id] != nil:
		return wire.Errorf(wire.InvalidRequest, "file handle `%s` already exists", id)
	case len(hs.open) >= wire.MaxHandles:
		return wire.Errorf(wire.InvalidRequest, "at most %d file handles may be open per connection", wire.MaxHandles)
	case hs.open == nil:
		hs.open = map[string]*handle{}
	}
	hs.open[id] = h
	return nil
}

func (hs *handles) use(id string, call func(*files.File) error) error {
	if err := checkHandleID(id); err != nil {
		return err
	}
	hs.mu.Lock()
	h := hs.open[id]
	if hs.mu.Unlock(); h != nil {
		h.RLock()
		defer h.RUnlock()
	}
	if h == nil || h.file == nil {
		return wire.Errorf(wire.NotFound, "unknown file handle `%s`", id)
	}
	return call(h.file)
}

// syncDraft puts the draft at name on the disk, if there is one.
func (hs *handles) syncDraft(name wire.Path) error {
	hs.mu.Lock()
	var id string
	found := false
	for key, h := range hs.open {
		if h.draft == name {
			id, found = key, true
		}
	}
	if hs.mu.Unlock(); !found {
		return nil
	}
	return hs.use(id, func(f *files.File) error { return unix.Fsync(f.FD) })
}

func (hs *handles) close(id string) error {
	hs.mu.Lock()
	h := hs.open[id]
	delete(hs.open, id)
	if hs.mu.Unlock(); h == nil {
		return nil
	}
	return h.close()
}

func (h *handle) close() error {
	h.Lock()
	defer h.Unlock()
	if h.file == nil {
		return nil
	}
	defer h.done()
	file := h.file
	h.file = nil
	return file.Close()
}

func (hs *handles) closeAll() {
	hs.mu.Lock()
	open := hs.open
	hs.open, hs.closed = nil, true
	hs.mu.Unlock()
	for _, h := range open {
		_ = h.close() // nobody is left to tell
	}
}

func (c *conn) open(p *wire.OpenParams) (wire.HandleRef, error) {
	if err := checkHandleID(p.HandleID); err != nil {
		return wire.HandleRef{}, err
	}
	h := new(handle)
	if p.Draft {
		// It may be removed even if it could not be opened.
		if h.draft = p.Path; !strings.HasPrefix(path.Base(string(p.Path)), ".berth-") {
			return wire.HandleRef{}, wire.Errorf(wire.InvalidParams, "the name of a draft must begin with .berth-")
		}
	}
	h.Lock()
	err := c.handles.reserve(p.HandleID, h)
	if err != nil {
		return wire.HandleRef{}, err
	}
	h.file, h.done, err = c.openFile(p)
	if h.Unlock(); err != nil {
		_ = c.handles.close(p.HandleID)
	}
	return wire.HandleRef{HandleID: p.HandleID}, err
}

// openFile keeps a file that is being written counting as a call, so that the
// workspace is checked when it is closed.
func (c *conn) openFile(p *wire.OpenParams) (f *files.File, done func(), err error) {
	if p.Mode != wire.OpenReplace {
		f, err = look(c, p.Sandbox, func(s files.System) (*files.File, error) { return s.Open(p.Path, noLinks(p.FollowSymlinks)) })
		return f, func() {}, err
	}
	system, end, err := c.files(p.Sandbox, true)
	if err != nil {
		return nil, nil, err
	}
	if p.Draft {
		f, err = system.CreateDraft(p.Path, 0o666)
	} else {
		f, err = system.Create(p.Path, noLinks(p.FollowSymlinks))
	}
	if err != nil {
		end()
	}
	return f, func() {
		if p.Draft {
			system.Discard(p.Path)
		}
		end()
	}, err
}

func (c *conn) readBlock(r reply[wire.Block], p *wire.ReadBlockParams) {
	if p.Len == 0 || p.Len > wire.MaxBlock {
		r.fail(wire.Errorf(wire.InvalidRequest, "file read block length must be between 1 and %d", wire.MaxBlock))
		return
	}
	b, _ := blocks.Get().(*block)
	defer blocks.Put(b)
	var data []byte
	var readErr error
	err := c.handles.use(p.HandleID, func(f *files.File) error {
		if readErr = unix.EINVAL; p.Offset <= math.MaxInt64 {
			data, readErr = b.read(f, int64(p.Offset), int(p.Len))
		}
		return readErr
	})
	if readErr != nil {
		_ = c.handles.close(p.HandleID)
	}
	if err != nil {
		r.fail(err)
		return
	}
	b.line = append(wire.AppendBlock(b.line[:0], r.id, wire.Block{Chunk: data, EOF: uint64(len(data)) < p.Len}), '\n')
	c.send(b.line)
}

func (c *conn) writeBlock(p *wire.WriteBlockParams) (wire.Empty, error) {
	switch size := uint64(len(p.Chunk)); {
	case len(p.HandleID) > wire.MaxHandleID:
		return wire.Empty{}, checkHandleID(p.HandleID)
	case size == 0 || size > wire.MaxBlock:
		return wire.Empty{}, wire.Errorf(wire.InvalidRequest, "file write block length must be between 1 and %d", wire.MaxBlock)
	case p.Offset > math.MaxInt64-size:
		return wire.Empty{}, wire.Errorf(wire.InvalidRequest, "file write range exceeds the signed 64-bit file offset limit")
	}
	return wire.Empty{}, c.handles.use(p.HandleID, func(f *files.File) error { return f.WriteAt(p.Chunk, int64(p.Offset)) })
}

func (c *conn) close(p *wire.HandleRef) (wire.Empty, error) {
	if err := checkHandleID(p.HandleID); err != nil {
		return wire.Empty{}, err
	}
	return wire.Empty{}, c.handles.close(p.HandleID)
}
