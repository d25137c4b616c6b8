package mux

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/provider"
)

// maxMessage is above the kernel's limit on a command's arguments.
const maxMessage = 4 << 20

// WriteMessage writes v as JSON after its length.
func WriteMessage[V any](w io.Writer, v V) error { return writeAfter(w, "", v) }

func writeAfter[V any](w io.Writer, prefix string, v V) error {
	data, err := json.Marshal(v, jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint32([]byte(prefix), uint32(len(data))), data...))
	}
	return err
}

// ReadMessage reads what WriteMessage wrote, and no more.
func ReadMessage[V any](r io.Reader, v *V) error { return ReadMessageUpTo(maxMessage, r, v) }

// ReadSmallMessage is for a message of which a machine can send many at once.
func ReadSmallMessage[V any](r io.Reader, v *V) error { return ReadMessageUpTo(8<<10, r, v) }

// ReadMessageUpTo is ReadMessage with another limit.
func ReadMessageUpTo[V any](limit uint32, r io.Reader, v *V) error {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > limit {
		return fmt.Errorf("a message has %d bytes, and the limit is %d", size, limit)
	}
	data, err := codec.ReadBody(r, nil, int(size))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}

// ErrBusy says that a quota is full.
var ErrBusy = errors.New("busy")

// Fault is an error on its way.
type Fault struct {
	// Kind is a [provider.Code], or a key of kinds, or empty.
	Kind    string `json:"kind,omitzero"`
	Message string `json:"message"`
}

// kinds are named, since error numbers differ between systems.
var kinds = map[string]error{
	"not_found": fs.ErrNotExist, "permission": fs.ErrPermission, "unsupported": errors.ErrUnsupported,
	"refused": syscall.ECONNREFUSED, "in_use": syscall.EADDRINUSE, "busy": ErrBusy, "invalid": fs.ErrInvalid,
}

// FaultOf returns nil for a nil error.
func FaultOf(err error) *Fault {
	if err == nil {
		return nil
	}
	f := &Fault{Message: err.Error()}
	if code, ok := errors.AsType[provider.Code](err); ok {
		f.Kind = string(code)
		return f
	}
	for kind, target := range kinds {
		if errors.Is(err, target) {
			f.Kind = kind
		}
	}
	return f
}

// Err returns nil for a nil Fault. The text is made safe to print.
func (f *Fault) Err() error {
	if f == nil {
		return nil
	}
	const longest = 2000
	message := printable.Line(f.Message[:min(len(f.Message), longest)])
	if kind := kinds[f.Kind]; kind != nil {
		return &kindError{message, kind}
	}
	return &provider.Error{Code: provider.Code(f.Kind), Err: errors.New(message)}
}

// Refusal returns an error that matches kind, and says only message.
func Refusal(kind error, message string) error { return &kindError{message, kind} }

type kindError struct {
	message string
	kind    error
}

func (e *kindError) Error() string { return e.message }
func (e *kindError) Unwrap() error { return e.kind }
