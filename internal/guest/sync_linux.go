package guest

import (
	"context"
	"io"
	"net"
	"time"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/treesync"
)

// tidyLimit is how long a transfer that was broken off has to remove its temporary files.
const tidyLimit = mux.CloseLimit / 2

// sync joins a stream to the sandbox, which sends or receives a tree itself.
func (g *guest) sync(ctx context.Context, t *task) {
	var r treesync.Request
	if err := codec.Unmarshal(t.request.Transfer, &r); err != nil {
		_ = t.Reply(err)
		return
	}
	r.Out = t.request.Service == mux.SyncOut
	inside, done, err := g.client().Transfer(ctx, r)
	if err != nil {
		_ = t.Reply(err)
		return
	}
	t.join(ctx, inside, t, done)
}

// join accepts the stream and relays it, reading through from. It calls done once the sandbox has finished.
func (t *task) join(ctx context.Context, inside *net.UnixConn, from io.Reader, done func()) {
	defer t.CloseWrite() //nolint:errcheck // it fails only if the caller has gone
	defer done()
	defer context.AfterFunc(ctx, func() {
		_, _ = inside.CloseWrite(), inside.SetDeadline(time.Now().Add(tidyLimit))
	})()
	_ = t.Reply(nil) // if that fails, ctx ends
	go func() {
		relay(inside, from)
		_ = inside.CloseWrite()
	}()
	relay(t, inside)
	_, _ = io.Copy(io.Discard, inside) // the sandbox closes when it has stopped writing files
}

func relay(to io.Writer, from io.Reader) {
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 256<<10))
}
