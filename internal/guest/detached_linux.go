package guest

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/berth-sh/berth/internal/detached"
	"github.com/berth-sh/berth/internal/execserver"
	"github.com/berth-sh/berth/internal/mux"
)

func (g *guest) detach(ctx context.Context, t *task) {
	defer g.settle.Reset(settleAfter) // its caller may stay for days
	var o detached.Order
	var follower *execserver.Follower
	err := json.Unmarshal(t.request.Order, &o)
	switch {
	case err != nil, o.Op == detached.OpList:
	case o.Op == detached.OpStart:
		follower, err = g.detached.Start(o.Spec, t.caller.label)
	case o.Op == detached.OpFollow:
		follower, err = g.detached.Follow(o.Of)
	default:
		err = g.detached.Do(ctx, o)
	}
	// If any write fails, the caller has gone.
	if _ = t.Reply(err); follower != nil {
		defer follower.Close()
		_ = follower.Send(ctx, func(e detached.Event) error { return mux.WriteMessage(t, e) })
	} else if o.Op == detached.OpList {
		for _, info := range g.detached.List() {
			_ = mux.WriteMessage(t, info)
		}
	}
}
