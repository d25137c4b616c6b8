package e2b

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"mime"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/web"
)

// These speak Connect, with JSON.
const (
	processService    = "/process.Process/"
	filesystemService = "/filesystem.Filesystem/"

	unaryType  = "application/json"
	streamType = "application/connect+json"
	// maxMessage bounds a request, or one message of a stream.
	maxMessage = 8 << 20
	// lastFrame is the flag of the frame that ends a stream.
	lastFrame = 2
)

type none struct{}

type rpcError struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

var rpcCodes = map[int]string{
	http.StatusBadRequest: "invalid_argument", http.StatusUnauthorized: "unauthenticated", http.StatusForbidden: "permission_denied",
	http.StatusNotFound: "not_found", http.StatusConflict: "already_exists", http.StatusRequestEntityTooLarge: "invalid_argument",
	http.StatusTooManyRequests: "resource_exhausted", http.StatusInsufficientStorage: "resource_exhausted", http.StatusNotImplemented: "unimplemented",
	http.StatusBadGateway: "unavailable", http.StatusServiceUnavailable: "unavailable", http.StatusGatewayTimeout: "deadline_exceeded",
}

func rpcErrorOf(err error) *rpcError {
	return &rpcError{cmp.Or(rpcCodes[web.StatusOf(err)], "internal"), web.Message(err)}
}

// Fail answers any request with an error, in the form that its client expects.
func Fail(w http.ResponseWriter, r *http.Request, err error) {
	switch status := web.StatusOf(err); {
	case !strings.HasPrefix(r.URL.Path, processService) && !strings.HasPrefix(r.URL.Path, filesystemService):
		web.Fail(w, err)
	case mediaType(r) == streamType && status == http.StatusBadRequest:
		// With any other status, the SDK would show no message.
		newStream(w).end(err)
	default:
		web.Reply(w, status, rpcErrorOf(err))
	}
}

func mediaType(r *http.Request) string {
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	return kind
}

func needType(r *http.Request, want string) error {
	if mediaType(r) != want {
		return web.Errorf(http.StatusUnsupportedMediaType, "want the Content-Type %s; berth speaks Connect with JSON alone", want)
	}
	return nil
}

// timeoutOf is zero for a request that has none.
func timeoutOf(r *http.Request) time.Duration {
	ms, _ := strconv.ParseUint(r.Header.Get("Connect-Timeout-Ms"), 10, 40)
	return time.Duration(ms) * time.Millisecond
}

var errDeadline = web.Errorf(http.StatusGatewayTimeout, "the request's time is up")

func withTimeout(r *http.Request) (context.Context, context.CancelFunc) {
	if limit := timeoutOf(r); limit > 0 {
		return context.WithTimeoutCause(r.Context(), limit, errDeadline)
	}
	return context.WithCancel(r.Context())
}

func unary[Q, A any](call func(*link, context.Context, Q) (A, error)) handler {
	return func(l *link, w http.ResponseWriter, r *http.Request) error {
		var q Q
		if err := cmp.Or(needType(r, unaryType), web.Read(w, r, maxMessage, &q)); err != nil {
			return err
		}
		ctx, cancel := withTimeout(r)
		defer cancel()
		answer, err := call(l, ctx, q)
		if err == nil {
			web.Reply(w, http.StatusOK, answer)
		}
		return err
	}
}

func streaming[Q any](call func(*link, context.Context, Q, *stream) error) handler {
	return func(l *link, w http.ResponseWriter, r *http.Request) error {
		var q Q
		if err := cmp.Or(needType(r, streamType), web.Limit(w, r, maxMessage)); err != nil {
			return err
		}
		if err := readFrame(r.Body, &q); errors.Is(err, io.EOF) {
			return refuse("the request has no message")
		} else if err != nil {
			return err
		}
		_, _ = io.Copy(io.Discard, r.Body) // the server notices that a client has left only after that
		ctx, cancel := withTimeout(r)
		defer cancel()
		out := newStream(w)
		seconds, _ := strconv.ParseUint(r.Header.Get("Keepalive-Ping-Interval"), 10, 16)
		out.timeout, out.pingEvery = timeoutOf(r), time.Duration(cmp.Or(seconds, 50))*time.Second
		// A client that has stopped reading must not outlast its deadline, or the server.
		defer context.AfterFunc(ctx, func() { out.hurry() })()
		out.end(call(l, ctx, q, out))
		return nil
	}
}

// readFrame gives io.EOF if there is no other.
func readFrame[V any](body io.Reader, v *V) error {
	var header [5]byte
	_, err := io.ReadFull(body, header[:])
	switch size := binary.BigEndian.Uint32(header[1:]); {
	case err == io.EOF: //nolint:errorlint // only this one is the end
		return err
	case err != nil:
	case header[0] != 0:
		return refuse("berth takes no compressed message")
	case size > maxMessage:
		return &http.MaxBytesError{Limit: maxMessage}
	default:
		var data []byte
		if data, err = io.ReadAll(io.LimitReader(body, int64(size))); err == nil && len(data) == int(size) {
			return web.Decode(data, v)
		}
	}
	return refuse("the request ends inside a message: %w", cmp.Or(err, io.ErrUnexpectedEOF))
}

// stream is the answer to a streaming call.
type stream struct {
	timeout, pingEvery time.Duration
	control            *http.ResponseController

	// writing guards what follows.
	writing sync.Mutex
	w       *bufio.Writer
	pinger  *time.Timer
	// ending guards ended against hurry, which must not wait for a write.
	ending sync.Mutex
	ended  bool
}

func newStream(w http.ResponseWriter) *stream {
	w.Header().Set("Content-Type", streamType)
	return &stream{w: bufio.NewWriterSize(w, 512), control: http.NewResponseController(w)}
}

func (s *stream) frame(flag byte, message []byte) {
	// The next Flush has the error.
	_, _ = s.w.Write(binary.BigEndian.AppendUint32([]byte{flag}, uint32(len(message))))
	_, _ = s.w.Write(message)
}

// hold queues a message that the end will follow at once.
func (s *stream) hold(message []byte) {
	s.writing.Lock()
	defer s.writing.Unlock()
	s.frame(0, message)
}

func (s *stream) send(message []byte) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.ended {
		return io.ErrClosedPipe
	}
	if s.frame(0, message); s.pinger != nil {
		s.pinger.Reset(s.pingEvery)
	}
	return cmp.Or(s.w.Flush(), s.control.Flush())
}

// begin sends the first message, and from then on ping whenever the stream has been silent.
func (s *stream) begin(message []byte, ping string) error {
	s.writing.Lock()
	s.pinger = time.AfterFunc(s.pingEvery, func() { _ = s.send([]byte(ping)) }) // if that fails, the client has left
	s.writing.Unlock()
	return s.send(message)
}

func (s *stream) hurry() {
	s.ending.Lock()
	defer s.ending.Unlock()
	if !s.ended {
		_ = s.control.SetWriteDeadline(time.Now().Add(2 * time.Second))
	}
}

func (s *stream) end(err error) {
	var last struct {
		Error *rpcError `json:"error,omitzero"`
	}
	if err != nil {
		last.Error = rpcErrorOf(err)
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	s.frame(lastFrame, web.Encode(last))
	if _ = s.w.Flush(); s.pinger != nil {
		s.pinger.Stop()
	}
	s.ending.Lock()
	defer s.ending.Unlock()
	s.ended = true
}

// IsStream reports whether a request's answer may go on for as long as its client likes.
func IsStream(r *http.Request) bool { return mediaType(r) == streamType }
