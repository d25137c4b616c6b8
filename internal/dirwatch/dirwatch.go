// Package dirwatch tells a caller of the changes in a machine's directory.
package dirwatch

import (
	"context"
	"errors"
	"io"

	"github.com/berth-sh/berth/internal/mux"
)

// Op is a kind of change.
type Op string

// The changes. A file that is moved is Renamed under its old name, and Created under its new.
const (
	Created Op = "create"
	Written Op = "write"
	Removed Op = "remove"
	Renamed Op = "rename"
	Chmoded Op = "chmod"
)

// Event is a change or, with a Fault, the end of a watch.
type Event struct {
	// Name is from the watched directory.
	Name  string     `json:"name,omitzero"`
	Op    Op         `json:"op,omitzero"`
	Fault *mux.Fault `json:"fault,omitzero"`
}

// Watch is the caller's end. It must be closed.
type Watch struct{ stream *mux.Stream }

// Open watches the directory at an absolute path. No later change is missed. ctx bounds only the opening.
func Open(ctx context.Context, s *mux.Session, dir string, recursive bool) (*Watch, error) {
	stream, err := s.Open(ctx, mux.Request{Service: mux.Watch, Root: []byte(dir), Recursive: recursive})
	if err != nil {
		return nil, err
	}
	return &Watch{stream}, nil
}

// Next waits for a change.
func (w *Watch) Next() (e Event, _ error) {
	const longest = 32 << 10
	if err := mux.ReadMessageUpTo(longest, w.stream, &e); errors.Is(err, io.EOF) {
		return e, &mux.LostError{Reason: "the machine has stopped"}
	} else if err != nil {
		return e, err
	}
	return e, e.Fault.Err()
}

// Close interrupts Next.
func (w *Watch) Close() { _ = w.stream.Close() }
