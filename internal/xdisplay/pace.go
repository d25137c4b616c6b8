package xdisplay

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/jezek/xgb/damage"
	"github.com/jezek/xgb/xproto"
)

// Pause waits for some time, unless ctx ends first.
func Pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// AwaitStill returns once nothing has been drawn for a while, or ctx has ended.
func (d *Display) AwaitStill(ctx context.Context, while time.Duration) {
	id, err := damage.NewDamageId(d.conn)
	if err != nil {
		return
	}
	drawn := watchFor(d, func(e damage.NotifyEvent) bool { return e.Damage == id })
	defer drawn.stop()
	damage.Create(d.conn, id, xproto.Drawable(d.root), damage.ReportLevelNonEmpty)
	defer damage.Destroy(d.conn, id)
	for ctx.Err() == nil {
		select {
		case <-drawn.seen:
			damage.Subtract(d.conn, id, 0, 0)
		case <-time.After(while):
			return
		case <-ctx.Done():
		}
	}
}

// AwaitFocused is AwaitProgram for the window that has the keyboard.
func (d *Display) AwaitFocused(ctx context.Context) {
	d.AwaitProgram(ctx, d.ask(d.root, "_NET_ACTIVE_WINDOW").number())
}

// AwaitProgram returns once a window's program has dealt with the input so far, or has had a while to.
func (d *Display) AwaitProgram(ctx context.Context, window uint32) {
	if window == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	w := xproto.Window(window)
	protocols, pid := d.ask(w, "WM_PROTOCOLS").numbers(), d.ask(w, "_NET_WM_PID").number()
	if slices.Contains(protocols, uint32(d.atom("_NET_WM_PING"))) {
		d.ping(ctx, w)
	} else {
		d.awaitIdle(ctx, pid)
	}
}

// ping is answered in turn with the program's other events.
func (d *Display) ping(ctx context.Context, w xproto.Window) {
	ping := uint32(d.atom("_NET_WM_PING"))
	// It stands where a time would, so the window manager must not take it for one of its own.
	const mark = 1
	answer := watchFor(d, func(e xproto.ClientMessageEvent) bool {
		return e.Format == 32 && slices.Equal(e.Data.Data32[:3], []uint32{ping, mark, uint32(w)})
	})
	defer answer.stop()
	if xproto.SendEventChecked(d.conn, false, w, 0, message(w, d.atom("WM_PROTOCOLS"), ping, mark, uint32(w))).Check() == nil {
		_, _ = answer.next(ctx) // a program that hangs is not waited for
	}
}

// awaitIdle waits until a process has slept through two looks, with the server awake between them.
func (d *Display) awaitIdle(ctx context.Context, pid uint32) {
	const between, unknown = 10 * time.Millisecond, 100 * time.Millisecond
	for before := []byte(nil); d.Sync() == nil && Pause(ctx, between) == nil; {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		if err != nil {
			_ = Pause(ctx, unknown)
			return
		}
		// It counts the times that the process has woken.
		if bytes.Contains(status, []byte("State:\tS")) && bytes.Equal(status, before) {
			return
		}
		before = status
	}
}
