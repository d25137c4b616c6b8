package xdisplay

import (
	"context"
	"sync"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"
)

// events passes what the server tells on to those who wait for it.
type events struct {
	mu      sync.Mutex
	waiting map[*watch]struct{}
}

// watch keeps the first event of a kind that has not been taken yet.
type watch struct {
	display *Display
	wanted  func(xgb.Event) bool
	seen    chan xgb.Event
}

func (d *Display) receive() {
	defer close(d.ended)
	for {
		event, refusal := d.conn.WaitForEvent()
		switch event := event.(type) {
		case nil:
			if refusal == nil {
				return
			}
		case xproto.SelectionRequestEvent:
			d.answerPaste(event)
		default:
			d.events.tell(event)
		}
	}
}

func (e *events) tell(event xgb.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for w := range e.waiting {
		if w.wanted(event) {
			select {
			case w.seen <- event:
			default:
			}
		}
	}
}

// watchFor comes before whatever causes the event. The caller calls stop.
func watchFor[E xgb.Event](d *Display, wanted func(E) bool) *watch {
	w := &watch{display: d, seen: make(chan xgb.Event, 1), wanted: func(event xgb.Event) bool {
		e, ok := event.(E)
		return ok && wanted(e)
	}}
	d.events.mu.Lock()
	defer d.events.mu.Unlock()
	if d.events.waiting == nil {
		d.events.waiting = map[*watch]struct{}{}
	}
	d.events.waiting[w] = struct{}{}
	return w
}

func (w *watch) stop() {
	w.display.events.mu.Lock()
	defer w.display.events.mu.Unlock()
	delete(w.display.events.waiting, w)
}

func (w *watch) next(ctx context.Context) (xgb.Event, error) {
	select {
	case event := <-w.seen:
		return event, nil
	case <-w.display.ended:
	case <-ctx.Done():
	}
	return nil, w.display.cause(ctx)
}

// Await returns once done does, which it asks again whenever the window manager has news.
func (d *Display) Await(ctx context.Context, done func() bool) error {
	news := watchFor(d, func(e xproto.PropertyNotifyEvent) bool { return e.Window == d.root })
	defer news.stop()
	for !done() {
		if _, err := news.next(ctx); err != nil {
			return err
		}
	}
	return nil
}
