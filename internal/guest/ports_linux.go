package guest

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/egress"
	"github.com/berth-sh/berth/internal/mux"
)

func (g *guest) dial(ctx context.Context, t *task) {
	dial := g.client().Dial
	if t.request.Own && g.sharesLoopback() && g.online() {
		dial = g.client().DialOwn
	}
	conn, err := dial(ctx, t.request.Port)
	if err != nil {
		_ = t.Reply(err)
		return
	}
	t.carry(ctx, conn, nil)
}

// The caller's Close waits for closeWait while what it wrote is delivered, which goes on
// for deliverLimit.
const (
	closeWait    = mux.CloseLimit / 2
	deliverLimit = 2 * time.Minute
)

// carry is like [mux.Join], but either direction outlasts the other's failure, so that
// what the caller wrote before closing still arrives. announce, if set, writes first.
func (t *task) carry(ctx context.Context, conn egress.Conn, announce func()) {
	defer conn.Close() //nolint:errcheck // nobody is left to tell
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	t.caller.update(func() { t.conn = conn })
	_ = t.Reply(nil) // if that fails, so do the copies
	if announce != nil {
		announce()
	}
	var out sync.WaitGroup
	out.Go(func() {
		_ = mux.Copy(t, conn)
		_ = t.CloseWrite()
	})
	if mux.Copy(conn, t) == nil {
		_ = conn.CloseWrite()
	} else {
		_ = mux.Copy(io.Discard, t) // or the caller's writes would wait for ever
	}
	out.Wait()
}

// finishConn stops sending to a caller that has closed its end.
func (t *task) finishConn() {
	_, _ = t.conn.SetReadDeadline(time.Unix(1, 0)), t.SetWriteDeadline(time.Unix(1, 0))
	_ = t.conn.SetWriteDeadline(time.Now().Add(deliverLimit))
	select {
	case <-t.done:
	case <-time.After(closeWait):
	}
}

func (g *guest) listen(ctx context.Context, t *task) {
	listener, err := g.client().Listen(ctx, t.request.Port)
	if err == nil {
		defer listener.Close()
		t.caller.update(func() { t.listener = listener })
	}
	if t.Reply(err) == nil {
		<-ctx.Done()
	}
}

func (g *guest) accept(ctx context.Context, t *task) {
	owner := t.target()
	if owner.listener == nil {
		_ = t.Reply(net.ErrClosed)
		return
	}
	select {
	case conn := <-owner.listener.Accepted:
		t.carry(ctx, conn, nil)
	case <-owner.done:
		_ = t.Reply(net.ErrClosed)
	case <-ctx.Done():
	}
}
