package treesync

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/codec"
)

// A frame is its kind, the length of its body in four bytes, and the body.
const (
	// frameList has a batch of entries, and frameWants answers it with a bit for each.
	frameList byte = iota + 1
	frameWants
	// frameFiles has the next few wanted files, each after its record.
	frameFiles
	// frameLarge has the record of one, whose content follows in a frameChunk or more.
	frameLarge
	frameChunk
	// frameEnd has Stats. The sender's ends the tree, and the receiver's confirms it.
	frameEnd
	frameFailure
)

const (
	headerSize = 5
	maxBody    = 256 << 10
	// A batch has at most batchSize entries, and window batches may wait for their files.
	batchSize = 512
	window    = 32
)

var errCutShort = errors.New("the connection ended in the middle of the transfer")

// link carries frames.
type link struct {
	conn io.ReadWriteCloser
	in   *bufio.Reader
	// writing is held while frames are written that belong together.
	writing sync.Mutex
}

func newLink(conn io.ReadWriteCloser) *link {
	return &link{conn: conn, in: bufio.NewReaderSize(conn, 16<<10)}
}

// newFrame begins a frame in buf, for its body to be appended.
func newFrame(buf []byte, kind byte) []byte { return append(buf[:0], kind, 0, 0, 0, 0) }

func (l *link) write(frame []byte) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	return l.writeLocked(frame)
}

func (l *link) writeLocked(frame []byte) error {
	binary.BigEndian.PutUint32(frame[1:], uint32(len(frame)-headerSize))
	_, err := l.conn.Write(frame)
	return err
}

// read returns the next frame, in buf if it fits. The peer's failure is an error.
func (l *link) read(buf []byte) (kind byte, body []byte, err error) {
	var header [headerSize]byte
	if _, err = io.ReadFull(l.in, header[:]); err == nil {
		size := binary.BigEndian.Uint32(header[1:])
		if size > maxBody {
			return 0, nil, errMalformed
		}
		if int(size) > cap(buf) {
			buf = make([]byte, size, min(2*size, maxBody))
		}
		body = buf[:size]
		_, err = io.ReadFull(l.in, body)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutShort
	}
	if err == nil && header[0] == frameFailure {
		err = decodeFailure(body)
	}
	return header[0], body, err
}

// drain waits for the peer to close. Closing first, with data unread, could lose the last frame.
func (l *link) drain() { _, _ = io.Copy(io.Discard, l.in) }

// batch is the body of a frameList.
type batch []Entry

func (b *batch) Code(c *codec.Coder) {
	count := c.Count(len(*b), batchSize)
	if count != len(*b) {
		*b = append((*b)[:0], make([]Entry, count)...)
	}
	for i := range *b {
		(*b)[i].Code(c)
	}
}

// recordSize is that of a file's mode, time and size, as they were when it was opened.
const recordSize = 24

func appendRecord(buf []byte, e Entry) []byte {
	buf = binary.BigEndian.AppendUint32(buf, e.Mode)
	buf = binary.BigEndian.AppendUint32(buf, uint32(e.Time.Nsec))
	buf = binary.BigEndian.AppendUint64(buf, uint64(e.Time.Sec))
	return binary.BigEndian.AppendUint64(buf, uint64(e.Size))
}

func cutRecord(body []byte) (e Entry, rest []byte, ok bool) {
	if len(body) < recordSize {
		return e, nil, false
	}
	e.Mode, e.Time.Nsec = binary.BigEndian.Uint32(body), int64(binary.BigEndian.Uint32(body[4:]))
	e.Time.Sec, e.Size = int64(binary.BigEndian.Uint64(body[8:])), int64(binary.BigEndian.Uint64(body[16:]))
	return e, body[recordSize:], e.valid()
}

// failure is an error on its way. Its errno goes by name, since numbers differ between systems.
type failure struct{ op, path, errno, text string }

func (f *failure) Code(c *codec.Coder) {
	codec.String(c, &f.op)
	codec.String(c, &f.path)
	codec.String(c, &f.errno)
	codec.String(c, &f.text)
}

func (l *link) report(err error) { _ = l.write(failureFrame(err)) } // or the peer has gone

func failureFrame(err error) []byte {
	var f failure
	if at, ok := errors.AsType[*fs.PathError](err); ok {
		f.op, f.path, err = at.Op, at.Path, at.Err
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		f.errno = unix.ErrnoName(errno)
	}
	f.text, f.path = err.Error(), clip(f.path)
	return codec.Append(newFrame(nil, frameFailure), &f)
}

func clip(text string) string { return text[:min(len(text), 2000)] }

func decodeFailure(body []byte) error {
	var f failure
	if codec.Unmarshal(body, &f) != nil {
		return errMalformed
	}
	err := errors.New(clip(f.text))
	for errno := syscall.Errno(1); errno < 256 && f.errno != ""; errno++ {
		if unix.ErrnoName(errno) == f.errno {
			err = errno
		}
	}
	if f.path == "" {
		return err
	}
	return &fs.PathError{Op: clip(f.op), Path: clip(f.path), Err: err}
}
