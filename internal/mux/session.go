// Package mux is the one byte stream between berth and the guest in a machine.
//
// The guest sends a [Hello], and yamux follows. Only the caller opens streams,
// each with a [Request], so a machine can reach nothing on the caller's side.
package mux

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/berth-sh/berth/provider"
)

const (
	// Window is how much of one stream may be unread.
	Window = 2 << 20
	// pingEvery is the time between two looks at whether the peer still answers.
	pingEvery = 10 * time.Second
)

// Session is one connection.
type Session struct {
	yamux *yamux.Session
	link  *link
	// closeLimit is CloseLimit, except in tests.
	closeLimit time.Duration
	// Hello is what the guest said. On the caller's side it is not to be trusted.
	Hello Hello
}

func newSession(l *link, hello Hello, begin func(io.ReadWriteCloser, *yamux.Config) (*yamux.Session, error)) *Session {
	// The library's timeouts would drop a caller that is only suspended.
	session, _ := begin(l, &yamux.Config{ // fails only for a bad configuration
		AcceptBacklog: 256, MaxStreamWindowSize: Window, LogOutput: io.Discard,
		KeepAliveInterval: pingEvery, ConnectionWriteTimeout: 365 * 24 * time.Hour,
	})
	return &Session{yamux: session, link: l, closeLimit: CloseLimit, Hello: hello}
}

// Connect waits for the guest's Hello on rwc, which it closes if it fails.
func Connect(ctx context.Context, rwc io.ReadWriteCloser) (*Session, error) {
	l := newLink(rwc)
	stop := context.AfterFunc(ctx, func() { _ = l.Close() })
	hello, err := readHello(l.in)
	if !stop() {
		return nil, fmt.Errorf("the machine did not answer: %w", context.Cause(ctx))
	}
	if err != nil {
		if why := l.Close(); why != nil && errors.Is(err, ErrNoHello) {
			err = why
		}
		return nil, err
	}
	s := newSession(l, hello, yamux.Client)
	go func() {
		_, _ = s.yamux.AcceptStream() // a guest that opens one is not berth
		_ = s.Close()
	}()
	go s.Watch(3)
	return s, nil
}

// Greet is the guest's side of Connect. It closes rwc if it fails, or if hello is a refusal.
func Greet(rwc io.ReadWriteCloser, hello Hello) (*Session, error) {
	err := writeHello(rwc, hello)
	if err == nil {
		err = hello.Fault.Err()
	}
	if err != nil {
		return nil, errors.Join(err, rwc.Close())
	}
	return newSession(newLink(rwc), hello, yamux.Server), nil
}

// Watch closes the session once a ping has gone unanswered for so many periods. It
// counts them and reads no clock, so that being suspended is no fault of the peer.
func (s *Session) Watch(periods int) {
	ticker := time.NewTicker(pingEvery)
	defer ticker.Stop()
	s.watch(periods, ticker.C)
}

func (s *Session) watch(periods int, ticks <-chan time.Time) {
	answered := make(chan struct{}, 1)
	for waited := 0; waited <= periods; {
		select {
		case <-s.Done():
			return
		case <-answered:
			waited = 0
		case <-ticks:
			if s.link.heard.Swap(false) {
				waited = min(waited, 1) // the answer may be behind much data
			}
			if waited++; waited == 1 {
				go func() {
					_, _ = s.yamux.Ping()
					answered <- struct{}{}
				}()
			}
		}
	}
	_ = s.Close()
}

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.yamux.CloseChan() }

// Ended reports whether Done is closed.
func (s *Session) Ended() bool { return s.yamux.IsClosed() }

// Close ends every stream, and returns the error of closing the connection.
func (s *Session) Close() error {
	_ = s.yamux.Close()
	return s.link.Close()
}

// link is the connection under yamux.
type link struct {
	in    *bufio.Reader
	out   io.Writer
	close func() error
	// frame holds a header until its body comes.
	frame []byte

	heard atomic.Bool
	// reason is set if the provider has said why the connection ended.
	reason atomic.Pointer[provider.Error]
}

func newLink(rwc io.ReadWriteCloser) *link {
	return &link{in: bufio.NewReaderSize(rwc, 32<<10), out: rwc, close: sync.OnceValue(rwc.Close)}
}

func (l *link) Read(data []byte) (int, error) {
	n, err := l.in.Read(data)
	l.heard.Store(true)
	return n, l.note(err)
}

func (l *link) note(err error) error {
	if reason, ok := errors.AsType[*provider.Error](err); ok {
		l.reason.CompareAndSwap(nil, reason)
	}
	return err
}

// lost is the error of a stream whose session has ended.
func (l *link) lost() error {
	if reason := l.reason.Load(); reason != nil {
		return &LostError{reason.Error()}
	}
	return errLost
}

// LostError is [execclient.ErrLost], with the provider's reason.
type LostError struct{ Reason string }

func (e *LostError) Error() string { return fmt.Sprintf("%v (%s)", errLost, e.Reason) }
func (*LostError) Unwrap() error   { return errLost }

// Write joins the header of a small frame to its body. yamux writes them apart,
// which would wake each relay on the way twice.
func (l *link) Write(data []byte) (int, error) {
	const headerSize, typeData, small = 12, 0, 16 << 10
	if len(l.frame) > 0 {
		l.frame = append(l.frame, data...)
		_, err := l.out.Write(l.frame)
		l.frame = l.frame[:0]
		return len(data), l.note(err)
	}
	// A body that comes alone is never this short.
	if len(data) == headerSize && data[1] == typeData {
		if size := binary.BigEndian.Uint32(data[8:]); size > 0 && size <= small {
			l.frame = append(l.frame, data...)
			return len(data), nil
		}
	}
	n, err := l.out.Write(data)
	return n, l.note(err)
}

func (l *link) Close() error { return l.close() }
