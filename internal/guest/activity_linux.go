package guest

import (
	"context"

	"github.com/go-json-experiment/json"

	"github.com/berth-sh/berth/internal/activity"
	"github.com/berth-sh/berth/internal/egress"
	"github.com/berth-sh/berth/internal/mux"
)

func (g *guest) showActivity(ctx context.Context, t *task) {
	if t.Reply(nil) == nil {
		_ = g.journal.Follow(ctx, func(e activity.Event) error { return mux.WriteMessage(t, e) }) // it ends with the caller
	}
}

func (g *guest) noteBlocked(d egress.Denial) {
	g.journal.Block(egress.Target{Host: d.Host, Port: d.Port}.String(), d.Reason, d.Allow)
}

// hearBlocked is for what a caller on another host has refused.
func (g *guest) hearBlocked(_ context.Context, t *task) {
	var d egress.Denial
	err := json.Unmarshal(t.request.Order, &d)
	if err == nil {
		g.noteBlocked(d)
	}
	_ = t.Reply(err)
}

// notify is for a line that the user should see.
func (g *guest) notify(line string) {
	g.journal.Notice(line)
	g.notices.add(line)
}
