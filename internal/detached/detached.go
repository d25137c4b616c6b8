// Package detached is the protocol for commands that belong to a machine and to no caller.
// They go on when a caller leaves, and any other can then take them up.
package detached

import (
	"context"
	"errors"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/berth-sh/berth/internal/mux"
)

// Spec is a command.
type Spec struct {
	Argv []string          `json:"argv"`
	Env  map[string]string `json:"env,omitempty"`
	// Dir is absolute.
	Dir string `json:"dir"`
	// Tag is a name for it.
	Tag string `json:"tag,omitzero"`
	// Size, unless zero, gives it a terminal. Otherwise it has an input only with Stdin.
	Size  Size `json:"size,omitzero"`
	Stdin bool `json:"stdin,omitzero"`
	// LimitMs, unless zero, is when it is killed.
	LimitMs int64 `json:"limit_ms,omitzero"`
}

// Limit returns LimitMs.
func (s Spec) Limit() time.Duration { return time.Duration(s.LimitMs) * time.Millisecond }

// Size is a terminal's.
type Size struct {
	Rows uint16 `json:"rows"`
	Cols uint16 `json:"cols"`
}

// Selector finds a command by its PID, or else by its Tag.
type Selector struct {
	PID int    `json:"pid,omitzero"`
	Tag string `json:"tag,omitzero"`
}

// Op is what an Order asks for.
type Op string

// The operations. The first two are answered with Events, and OpList with each Info.
const (
	OpStart      Op = "start"
	OpFollow     Op = "follow"
	OpList       Op = "list"
	OpWrite      Op = "write"
	OpCloseStdin Op = "closeStdin"
	OpResize     Op = "resize"
	OpSignal     Op = "signal"
)

// Order opens a stream.
type Order struct {
	Op     Op             `json:"op"`
	Spec   Spec           `json:"spec,omitzero"`
	Of     Selector       `json:"of,omitzero"`
	Data   []byte         `json:"data,omitempty"`
	Size   Size           `json:"size,omitzero"`
	Signal syscall.Signal `json:"signal,omitzero"`
}

// Info describes a command that is running.
type Info struct {
	// PID is as the machine's commands see it.
	PID  int  `json:"pid"`
	Spec Spec `json:"spec"`
}

// Event has the PID, which comes first, or output, or the Exit, which comes last.
type Event struct {
	PID int `json:"pid,omitzero"`
	// Stream is "stdout", "stderr" or "pty".
	Stream string `json:"stream,omitzero"`
	Data   []byte `json:"data,omitempty"`
	Exit   *Exit  `json:"exit,omitzero"`
}

// Exit is how a command ended.
type Exit struct {
	// Code is 128+n after signal n, which Signal then names.
	Code     int    `json:"code"`
	Signal   string `json:"signal,omitzero"`
	TimedOut bool   `json:"timed_out,omitzero"`
}

const (
	// MaxRunning is how many a machine has at once.
	MaxRunning = 256
	// MaxData bounds an Event's, and maxInput an Order's.
	MaxData  = 64 << 10
	maxInput = 512 << 10
)

func open(ctx context.Context, s *mux.Session, o Order) (*mux.Stream, error) {
	data, err := json.Marshal(o, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return nil, err
	}
	return s.Open(ctx, mux.Request{Service: mux.Detached, Order: data})
}

// Follow carries out OpStart or OpFollow, and passes on each Event up to the Exit. While it does,
// the command writes no faster than take reads. If ctx ends, the command goes on.
//
// One who follows first gets what nobody has had, up to the last MiB of that.
func Follow(ctx context.Context, s *mux.Session, o Order, take func(Event) error) error {
	stream, err := open(ctx, s, o)
	if err != nil {
		return err
	}
	defer func() { go stream.Close() }() //nolint:errcheck // it waits for the machine, and the outcome is known
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	for {
		var e Event
		if err := mux.ReadMessageUpTo(2*MaxData, stream, &e); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if errors.Is(err, io.EOF) {
			return &mux.LostError{Reason: "the machine has stopped"}
		} else if err != nil {
			return err
		}
		if err := take(e); err != nil || e.Exit != nil {
			return err
		}
	}
}

// Do carries out an Order that has no answer. For a command that is not running, the error matches [io/fs.ErrNotExist].
func Do(ctx context.Context, s *mux.Session, o Order) error {
	pieces := slices.Collect(slices.Chunk(o.Data, maxInput))
	if pieces == nil {
		pieces = [][]byte{nil}
	}
	for _, o.Data = range pieces {
		stream, err := open(ctx, s, o)
		if err != nil {
			return err
		}
		_ = stream.Close() // it has been done
	}
	return nil
}

// List returns the commands that are running, oldest first.
func List(ctx context.Context, s *mux.Session) (running []Info, _ error) {
	stream, err := open(ctx, s, Order{Op: OpList})
	if err != nil {
		return nil, err
	}
	defer stream.Close() //nolint:errcheck // it was only read
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	const maxList = 16 << 20
	for rest := io.LimitReader(stream, maxList); len(running) < MaxRunning; {
		var info Info
		if err := mux.ReadMessage(rest, &info); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		running = append(running, info)
	}
	return running, nil
}
