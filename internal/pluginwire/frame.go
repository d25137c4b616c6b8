// Package pluginwire is the protocol between berth and a plugin's worker: JSON-RPC 2.0,
// a message to a line. docs/plugins.md describes it.
package pluginwire

import (
	"bufio"
	"errors"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth-sh/berth/provider"
)

const (
	// APIVersion changes only if an older peer could not follow. New methods and fields need none.
	APIVersion = 1
	// MaxLine bounds a message.
	MaxLine = 16 << 20
	// MaxChunk bounds the data in one.
	MaxChunk = 256 << 10
	// Window is how much of a route's output may be unacknowledged.
	Window = 1 << 20
)

// Frame is a request, a notification, which has no ID, or an answer, which has no Method.
type Frame[P, R any] struct {
	Version string `json:"jsonrpc"`
	ID      uint64 `json:"id,omitzero"`
	Method  Method `json:"method,omitzero"`
	Params  P      `json:"params,omitzero"`
	Result  R      `json:"result,omitzero"`
	Error   *Error `json:"error,omitzero"`
}

// Received is a Frame whose content has yet to be decoded.
type Received = Frame[jsontext.Value, jsontext.Value]

// None is a result with nothing in it.
type None struct{}

// Call returns the line for a request or, if id is zero, a notification.
func Call[P any](id uint64, method Method, params P) []byte {
	return line(Frame[*P, *None]{ID: id, Method: method, Params: &params})
}

// Answer returns the line for a result, or for err if that is not nil.
func Answer[R any](id uint64, result R, err error) []byte {
	if err != nil {
		return line(Frame[*None, *None]{ID: id, Error: ErrorOf(err)})
	}
	return line(Frame[*None, *R]{ID: id, Result: &result})
}

func line[P, R any](f Frame[P, R]) []byte {
	f.Version = "2.0"
	data, _ := json.Marshal(f, jsontext.AllowInvalidUTF8(true)) // it has only plain data
	return append(data, '\n')
}

// Decode reads a line, or a part of a Received.
func Decode[V any](data []byte, v *V) error {
	return json.Unmarshal(data, v, jsontext.AllowInvalidUTF8(true))
}

// Lines splits a stream. A line that is too long ends it with [bufio.ErrTooLong].
func Lines(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), MaxLine+1)
	return lines
}

// Error is a failure on its way.
type Error struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    struct {
		// Kind is a [provider.Code], or "unsupported".
		Kind        string `json:"kind,omitzero"`
		NothingMade bool   `json:"nothing_made,omitzero"`
	} `json:"data,omitzero"`
}

const (
	codeFailed         = -32000
	codeNotImplemented = -32601
	kindUnsupported    = "unsupported"
)

// ErrNotImplemented is the answer to a verb that a worker does not serve.
var ErrNotImplemented = errors.New("not implemented")

// ErrorOf keeps what berth needs to know of err.
func ErrorOf(err error) *Error {
	e := &Error{Code: codeFailed, Message: err.Error()}
	if errors.Is(err, ErrNotImplemented) {
		e.Code = codeNotImplemented
	}
	if code, ok := errors.AsType[provider.Code](err); ok {
		e.Data.Kind = string(code)
	} else if errors.Is(err, errors.ErrUnsupported) {
		e.Data.Kind = kindUnsupported
	}
	if known, ok := errors.AsType[*provider.Error](err); ok {
		e.Data.NothingMade = known.NothingMade
	}
	return e
}

// Err undoes ErrorOf.
func (e *Error) Err() error {
	if e.Code == codeNotImplemented {
		return ErrNotImplemented
	}
	if e.Data.Kind == kindUnsupported {
		return &provider.Error{Err: Unsupported(e.Message), NothingMade: e.Data.NothingMade}
	}
	return &provider.Error{Code: provider.Code(e.Data.Kind), Err: errors.New(e.Message), NothingMade: e.Data.NothingMade}
}

// Unsupported is a message that matches [errors.ErrUnsupported].
type Unsupported string

func (u Unsupported) Error() string { return string(u) }
func (Unsupported) Unwrap() error   { return errors.ErrUnsupported }
