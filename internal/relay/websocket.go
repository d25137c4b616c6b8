package relay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/berth-sh/berth/internal/frontdoor"
)

// ServeWebSockets gives each client that gate admits a stream of its own, until
// the Relay is closed.
func (r *Relay) ServeWebSockets(listener net.Listener, gate frontdoor.Gate) error {
	return frontdoor.Serve(r.ctx, listener, gate, r.Upgrade)
}

// Upgrade serves one client that has been admitted.
func (r *Relay) Upgrade(w http.ResponseWriter, request *http.Request) {
	l, err := r.dial(true)
	if err != nil {
		r.options.Notify(err.Error())
		frontdoor.Refuse(w, http.StatusBadGateway, err.Error())
		return
	}
	defer l.close() //nolint:errcheck // lost has it, if it matters
	ws, err := websocket.Accept(w, request, nil)
	if err != nil {
		return // Accept has answered
	}
	defer ws.CloseNow() //nolint:errcheck // nobody is left to tell
	ws.SetReadLimit(-1)

	// Its end closes the WebSocket.
	ctx, drop := context.WithCancel(r.ctx)
	defer drop()
	go func() {
		if err := passMessages(ctx, l, ws); !errors.Is(err, errWrite) {
			drop()
		}
		_ = l.close()
	}()
	out := &framer{ctx: ctx, ws: ws, limit: r.stallLimit, stall: time.AfterFunc(r.stallLimit, func() {
		r.options.Notify("the client has not read for " + r.stallLimit.String() + ", so its connection was dropped; it can resume its session")
		drop()
	})}
	out.stall.Stop()
	if err := pass(out, l); ctx.Err() == nil && !errors.Is(err, errWrite) {
		const longestReason = 123
		reason := l.lost(err).Error()
		r.options.Notify(reason)
		_ = ws.Close(websocket.StatusBadGateway, strings.ToValidUTF8(reason[:min(len(reason), longestReason)], ""))
	}
}

// passMessages makes a line of each message.
func passMessages(ctx context.Context, to io.Writer, ws *websocket.Conn) error {
	buf := make([]byte, 64<<10)
	for {
		_, message, err := ws.Reader(ctx)
		if err != nil {
			return err
		}
		for whole := false; !whole; {
			n, err := fill(buf[:len(buf)-1], message)
			if whole = err == io.EOF; err != nil && !whole { //nolint:errorlint // a lost connection wraps it
				return err
			}
			// To JSON a tab is what a newline is: space between tokens, and a fault in a string.
			for i, c := range buf[:n] {
				if c == '\n' {
					buf[i] = '\t'
				}
			}
			if whole {
				buf[n], n = '\n', n+1
			}
			if _, err := to.Write(buf[:n]); err != nil {
				return errors.Join(errWrite, err)
			}
		}
	}
}

// fill is [io.ReadFull], but leaves the error as it is.
func fill(buf []byte, r io.Reader) (n int, err error) {
	for n < len(buf) && err == nil {
		var more int
		more, err = r.Read(buf[n:])
		n += more
	}
	return n, err
}

// framer makes a message of each line.
type framer struct {
	ctx context.Context
	ws  *websocket.Conn
	// stall fires if a write takes longer than limit.
	stall *time.Timer
	limit time.Duration
	// open is the message that the last write left unfinished.
	open io.WriteCloser
}

func (f *framer) Write(lines []byte) (n int, err error) {
	f.stall.Reset(f.limit)
	defer f.stall.Stop()
	for rest := lines; len(rest) > 0 && err == nil; {
		line, after, whole := bytes.Cut(rest, []byte{'\n'})
		if rest = after; whole && f.open == nil {
			err = f.ws.Write(f.ctx, websocket.MessageText, line)
			continue
		}
		if f.open == nil {
			if f.open, err = f.ws.Writer(f.ctx, websocket.MessageText); err != nil {
				return 0, err
			}
		}
		if _, err = f.open.Write(line); err == nil && whole {
			err, f.open = f.open.Close(), nil
		}
	}
	return len(lines), err
}
