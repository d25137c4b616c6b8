package guest

import (
	"context"
	"fmt"

	"github.com/berth-sh/berth/internal/dirwatch"
	"github.com/berth-sh/berth/internal/fileop"
	"github.com/berth-sh/berth/internal/mux"
)

// maxWatches leaves the user's other programs some of the kernel's 128.
const maxWatches = 32

func (g *guest) watchDir(ctx context.Context, t *task) {
	defer g.watches.Add(-1)
	if g.watches.Add(1) > maxWatches {
		_ = t.Reply(fmt.Errorf("%w: a machine has at most %d watches", mux.ErrBusy, maxWatches))
		return
	}
	watcher, err := dirwatch.New(func(c fileop.Call) (int, error) {
		system, done, err := g.client().Files(ctx, nil, false)
		if err != nil {
			return -1, err
		}
		defer done()
		return system(c)
	}, string(t.request.Root), t.request.Recursive)
	if _ = t.Reply(err); err != nil {
		return
	}
	defer watcher.Close()
	defer context.AfterFunc(ctx, watcher.Close)()
	if err := watcher.Send(func(e dirwatch.Event) error { return mux.WriteMessage(t, e) }); ctx.Err() == nil {
		_ = mux.WriteMessage(t, dirwatch.Event{Fault: mux.FaultOf(err)})
	}
}
