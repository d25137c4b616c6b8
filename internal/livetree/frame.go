package livetree

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/codec"
)

// A frame is its kind, the length of its body in four bytes, and the body. A frameEnd or a
// frameFailure ends each answer.
const (
	// frameList has paths to cover. A frameTop answers it, then a frameDir for each
	// directory, before those in it.
	frameList byte = iota + 1
	frameTop
	frameDir
	// frameRead has paths. Each gets a frameChunk or more and a frameEnd, or one of the next two.
	frameRead
	frameGone
	frameUnreadable
	frameChunk
	// frameSteps is followed by a frameStep for each, with content as above, and a frameEnd.
	frameSteps
	frameStep
	frameEnd
	frameFailure
)

const (
	// ChunkSize is the length of every piece of a file but the last.
	ChunkSize = 1 << 20
	maxBody   = 128 << 20
)

var (
	errCutShort  = errors.New("the connection ended too early")
	errMalformed = errors.New("the machine's answer is malformed")
)

// link carries frames.
type link struct {
	in  *bufio.Reader
	out *bufio.Writer
	buf []byte
}

func newLink(conn io.ReadWriter) *link {
	return &link{in: bufio.NewReaderSize(conn, 128<<10), out: bufio.NewWriterSize(conn, 128<<10)}
}

func (l *link) write(kind byte, body []byte) error {
	_, _ = l.out.Write(binary.BigEndian.AppendUint32(append(l.out.AvailableBuffer(), kind), uint32(len(body))))
	_, err := l.out.Write(body)
	return err
}

// finish writes a frame that the peer is waiting for.
func (l *link) finish(kind byte, body []byte) error {
	_ = l.write(kind, body) // the error stays
	return l.out.Flush()
}

// read returns the next frame, which is good until the one after. The peer's failure is an error.
func (l *link) read() (kind byte, body []byte, err error) {
	var header [5]byte
	if _, err = io.ReadFull(l.in, header[:]); err == nil {
		size := binary.BigEndian.Uint32(header[1:])
		if size > maxBody {
			return 0, nil, errMalformed
		}
		body, err = codec.ReadBody(l.in, l.buf, int(size))
		l.buf = body
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutShort
	}
	if err == nil && header[0] == frameFailure {
		f := new(failure)
		if err = codec.Unmarshal(body, f); err == nil {
			f.text, err = f.text[:min(len(f.text), 2000)], f
		}
	}
	return header[0], body, err
}

func (l *link) expect(want byte) ([]byte, error) {
	kind, body, err := l.read()
	if err == nil && kind != want {
		err = errMalformed
	}
	return body, err
}

// end closes an answer.
func (l *link) end(outcome error) error {
	if outcome == nil {
		return l.finish(frameEnd, nil)
	}
	f := failure{text: outcome.Error()}
	if errno, ok := errors.AsType[syscall.Errno](outcome); ok {
		f.errno = unix.ErrnoName(errno)
	}
	return l.finish(frameFailure, codec.Append(nil, &f))
}

// failure is the peer's error. Its errno goes by name, since numbers differ between systems.
type failure struct{ errno, text string }

func (f *failure) Code(c *codec.Coder) {
	codec.String(c, &f.errno)
	codec.String(c, &f.text)
}

func (f *failure) Error() string { return f.text }

func (f *failure) Unwrap() error {
	for errno := syscall.Errno(1); errno < 256 && f.errno != ""; errno++ {
		if unix.ErrnoName(errno) == f.errno {
			return errno
		}
	}
	return nil
}

type paths []string

func (p *paths) Code(c *codec.Coder) { codec.Strings(c, (*[]string)(p)) }

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	if path == "" {
		path = "."
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
