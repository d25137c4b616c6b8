package mux

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/berth-sh/berth/internal/execclient"
)

// Service is what a stream is for.
type Service string

// The services. Each but Calls answers with a reply before its data.
const (
	// Calls carries the exec-server protocol, a message to a line.
	Calls Service = "calls"
	// Notices carries each line for the user as a message.
	Notices Service = "notices"
	// Dial connects to Port on the machine's loopback.
	Dial Service = "dial"
	// Listen holds Port there for as long as the stream lasts.
	Listen Service = "listen"
	// Accept carries the next connection of the Listen on Stream.
	Accept Service = "accept"
	// Channel runs Argv, and carries frames.
	Channel Service = "channel"
	// SyncIn and SyncOut carry a tree into and out of the machine.
	SyncIn  Service = "syncIn"
	SyncOut Service = "syncOut"
	// Tree serves a working tree for its checkpoints: the one at Root, or else the project's.
	Tree Service = "tree"
	// Furnish brings the machine its Doors.
	Furnish Service = "furnish"
	// Depart carries the next connection that a command makes to the outside, after a
	// message that says where to.
	Depart Service = "depart"
	// Denials carries those of a guest that makes the connections itself, each as a message.
	Denials Service = "denials"
	// Worker starts a process of package code, and carries package launch's frames.
	Worker Service = "worker"
	// Begin and Halt act on the Worker on Stream.
	Begin Service = "begin"
	Halt  Service = "halt"
	// Desktop carries package deskwire.
	Desktop Service = "desktop"
	// Detached carries out package detached's Order, and Watch tells of the changes in Root.
	Detached Service = "detached"
	Watch    Service = "watch"
	// Activity carries package activity's events. Blocked adds the denial in Order to them.
	Activity Service = "activity"
	Blocked  Service = "blocked"
	// Onlook says that this caller will take no departures.
	Onlook Service = "onlook"
	// Kill kills the process of the Channel on Stream.
	Kill Service = "kill"
	// Abort ends all that Stream stands for. It replies when that is done.
	Abort Service = "abort"
)

// Request opens a stream.
type Request struct {
	Service Service `json:"service"`
	// Resumable keeps the session of Calls for a while after its stream.
	Resumable bool     `json:"resumable,omitzero"`
	Port      uint16   `json:"port,omitzero"`
	Stream    uint32   `json:"stream,omitzero"`
	Argv      []string `json:"argv,omitzero"`
	// Worker is package launch's Spec.
	Worker []byte `json:"worker,omitzero"`
	// Transfer is package treesync's request.
	Transfer []byte `json:"transfer,omitzero"`
	// Root is a path. Changes says that Tree may be asked to write.
	Root      []byte `json:"root,omitzero"`
	Changes   bool   `json:"changes,omitzero"`
	Recursive bool   `json:"recursive,omitzero"`
	Order     []byte `json:"order,omitzero"`
	// Own keeps Dial from a server that no command has started.
	Own bool `json:"own,omitzero"`
	// Doors is package doors' Setup. With Direct, the guest is to make the connections.
	Doors  []byte `json:"doors,omitzero"`
	Direct bool   `json:"direct,omitzero"`
}

type reply struct {
	Fault *Fault `json:"fault,omitzero"`
}

// CloseLimit is how long a guest has to acknowledge the end of a stream.
const CloseLimit = 10 * time.Second

// Stream is a [net.Conn] that can be closed for writing alone.
type Stream struct {
	stream  *yamux.Stream
	session *Session
	// aborts is set on the caller's side, where Close must tell the guest.
	aborts bool
	closed atomic.Bool
	close  func() error
}

func (s *Session) wrap(stream *yamux.Stream, aborts bool) *Stream {
	w := &Stream{stream: stream, session: s, aborts: aborts}
	w.close = sync.OnceValue(w.shutDown)
	return w
}

// Open returns a stream that the guest has agreed to serve. ctx bounds only the opening.
func (s *Session) Open(ctx context.Context, r Request) (*Stream, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	type result struct {
		stream *Stream
		err    error
	}
	// yamux takes no context, and waits while too many streams are unanswered.
	opened := make(chan result)
	go func() {
		stream, err := s.open(ctx, r)
		select {
		case opened <- result{stream, err}:
		case <-ctx.Done():
			if err == nil {
				_ = stream.Close()
			}
		}
	}()
	select {
	case got := <-opened:
		return got.stream, got.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Session) open(ctx context.Context, r Request) (*Stream, error) {
	raw, err := s.yamux.OpenStream()
	if err != nil {
		return nil, s.link.lost()
	}
	stream := s.wrap(raw, r.Service != Calls && r.Service != Abort && r.Service != Kill)
	if err = WriteMessage(stream, r); err == nil && r.Service != Calls {
		spare := context.AfterFunc(ctx, func() { _ = stream.Close() })
		var answer reply
		if err = ReadMessage(stream, &answer); !spare() {
			err = ctx.Err()
		} else if err == nil {
			err = answer.Fault.Err()
		}
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("the machine closed the stream without an answer")
	}
	if err != nil {
		_ = stream.Close()
		return nil, err
	}
	return stream, nil
}

// Ask makes a request that has only a reply.
func (s *Session) Ask(ctx context.Context, r Request) error {
	stream, err := s.Open(ctx, r)
	if err != nil {
		return err
	}
	return stream.Close()
}

// Accept returns the next stream, of which the guest then reads the Request.
func (s *Session) Accept() (*Stream, error) {
	raw, err := s.yamux.AcceptStream()
	if err != nil {
		return nil, err
	}
	return s.wrap(raw, false), nil
}

// Reply answers the Request, and returns why if the stream cannot go on.
func (s *Stream) Reply(refusal error) error {
	if err := WriteMessage(s, reply{FaultOf(refusal)}); refusal == nil {
		return err
	}
	return refusal
}

// ID is never used again in the session.
func (s *Stream) ID() uint32 { return s.stream.StreamID() }

// Session returns the session that carries s.
func (s *Stream) Session() *Session { return s.session }

var errLost = execclient.ErrLost

// Read gives io.EOF only if the peer has said that it has no more to send, and not if it has gone.
func (s *Stream) Read(data []byte) (int, error) {
	if s.closed.Load() {
		return 0, net.ErrClosed
	}
	n, err := s.stream.Read(data)
	if errors.Is(err, io.EOF) && !s.session.Ended() {
		return n, io.EOF
	}
	return n, s.explain(err)
}

func (s *Stream) Write(data []byte) (int, error) {
	n, err := s.stream.Write(data)
	return n, s.explain(err)
}

func (s *Stream) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case s.closed.Load():
		return net.ErrClosed
	case s.session.Ended():
		return s.session.link.lost()
	case errors.Is(err, yamux.ErrTimeout):
		return os.ErrDeadlineExceeded
	}
	return err
}

// CloseWrite tells the peer that nothing more will come.
func (s *Stream) CloseWrite() error { return s.stream.Close() }

// Close interrupts Read and Write. On the caller's side it waits until the guest
// has ended what the stream stands for, and drops a guest that does not.
func (s *Stream) Close() error { return s.close() }

func (s *Stream) shutDown() (err error) {
	s.closed.Store(true)
	_ = s.stream.SetDeadline(time.Unix(1, 0))
	go s.stream.Close() //nolint:errcheck // it waits for the connection, and fails only with it
	if s.aborts && !s.session.Ended() {
		// yamux cannot reset a stream, and its end may wait behind unread data.
		ctx, cancel := context.WithTimeout(context.Background(), s.session.closeLimit)
		defer cancel()
		if err = s.session.Ask(ctx, Request{Service: Abort, Stream: s.ID()}); ctx.Err() != nil {
			err = fmt.Errorf("%w: the machine did not close a stream in %v", errLost, s.session.closeLimit)
			_ = s.session.Close()
		}
	}
	return err
}

// LocalAddr implements [net.Conn].
func (s *Stream) LocalAddr() net.Addr { return s.stream.LocalAddr() }

// RemoteAddr implements [net.Conn].
func (s *Stream) RemoteAddr() net.Addr { return s.stream.RemoteAddr() }

// SetDeadline implements [net.Conn].
func (s *Stream) SetDeadline(t time.Time) error { return s.stream.SetDeadline(t) }

// SetReadDeadline implements [net.Conn].
func (s *Stream) SetReadDeadline(t time.Time) error { return s.stream.SetReadDeadline(t) }

// SetWriteDeadline implements [net.Conn].
func (s *Stream) SetWriteDeadline(t time.Time) error { return s.stream.SetWriteDeadline(t) }
