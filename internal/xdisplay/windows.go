package xdisplay

import (
	"bytes"
	"context"
	"errors"
	"image"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jezek/xgb/xproto"
)

// Window is one that the window manager has.
type Window struct {
	ID uint32
	// Instance and Class are the names of its program.
	Title, Instance, Class string
	// PID is zero if the program does not say.
	PID int
	// Frame includes what the window manager draws around Inside.
	Frame, Inside     image.Rectangle
	Active, Minimized bool
}

// ErrUnmanaged says that no window manager is running.
var ErrUnmanaged = errors.New("the display has no window manager")

// Managed reports whether a window manager has announced itself, and is still there.
func (d *Display) Managed() bool {
	w := d.ask(d.root, "_NET_SUPPORTING_WM_CHECK").number()
	return w != 0 && d.ask(xproto.Window(w), "_NET_SUPPORTING_WM_CHECK").number() == w
}

const maxWindows = 500

// Windows lists them from the top down.
func (d *Display) Windows() ([]Window, error) {
	stack, active := d.ask(d.root, "_NET_CLIENT_LIST_STACKING"), d.ask(d.root, "_NET_ACTIVE_WINDOW")
	ids, activeID := stack.numbers(), active.number()
	if !d.Managed() {
		return nil, ErrUnmanaged
	}
	slices.Reverse(ids)
	windows := []Window{}
	for _, id := range ids[:min(len(ids), maxWindows)] {
		if w, ok := d.describe(xproto.Window(id)); ok {
			w.Active = id == activeID
			windows = append(windows, w)
		}
	}
	return windows, nil
}

// describe fails for a window that has just gone.
func (d *Display) describe(id xproto.Window) (_ Window, ok bool) {
	title, oldTitle, class := d.ask(id, "_NET_WM_NAME"), d.ask(id, "WM_NAME"), d.ask(id, "WM_CLASS")
	pid, state, extents := d.ask(id, "_NET_WM_PID"), d.ask(id, "_NET_WM_STATE"), d.ask(id, "_NET_FRAME_EXTENTS")
	askedSize, askedPlace := xproto.GetGeometry(d.conn, xproto.Drawable(id)), xproto.TranslateCoordinates(d.conn, id, d.root, 0, 0)

	w := Window{ID: uint32(id), Title: text(title.bytes()), PID: int(pid.number())}
	if old := oldTitle.bytes(); w.Title == "" {
		w.Title = text(old)
	}
	instance, rest, _ := bytes.Cut(class.bytes(), []byte{0})
	w.Instance, w.Class = text(instance), text(bytes.TrimRight(rest, "\x00"))
	w.Minimized = slices.Contains(state.numbers(), uint32(d.atom("_NET_WM_STATE_HIDDEN")))
	size, sizeErr := askedSize.Reply()
	place, placeErr := askedPlace.Reply()
	if sizeErr != nil || placeErr != nil {
		return w, false
	}
	w.Inside = image.Rect(0, 0, int(size.Width), int(size.Height)).Add(image.Pt(int(place.DstX), int(place.DstY)))
	w.Frame = w.Inside
	if e := extents.numbers(); len(e) == 4 { // left, right, top, bottom
		w.Frame.Min, w.Frame.Max = w.Inside.Min.Sub(image.Pt(int(e[0]), int(e[2]))), w.Inside.Max.Add(image.Pt(int(e[1]), int(e[3])))
	}
	return w, true
}

func text(data []byte) string {
	const longest = 300
	all := []rune(decode(data))
	return string(all[:min(len(all), longest)])
}

// decode takes what is not UTF-8 for Latin-1, which is X's own.
func decode(data []byte) string {
	if utf8.Valid(data) {
		return string(data)
	}
	var out strings.Builder
	for _, c := range data {
		out.WriteRune(rune(c))
	}
	return out.String()
}

// fromPager marks a request as the user's own, which a window manager does not second-guess.
const fromPager = 2

func (d *Display) tellManager(about uint32, kind string, data ...uint32) {
	xproto.SendEvent(d.conn, false, d.root, xproto.EventMaskSubstructureRedirect|xproto.EventMaskSubstructureNotify,
		message(xproto.Window(about), d.atom(kind), data...))
}

// AwaitManager returns once the window manager has dealt with all requests so far, or has had a while to.
func (d *Display) AwaitManager(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	extents := d.atom("_NET_FRAME_EXTENTS")
	answer := watchFor(d, func(e xproto.PropertyNotifyEvent) bool { return e.Window == d.own && e.Atom == extents })
	defer answer.stop()
	// Openbox overlooks what comes while it starts, until something else does. Not every one answers at all.
	for wait := 5 * time.Millisecond; ctx.Err() == nil && d.Err() == nil; wait += wait / 2 {
		d.tellManager(uint32(d.own), "_NET_REQUEST_FRAME_EXTENTS")
		select {
		case <-answer.seen:
			return
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// Activate raises a window and gives it the keyboard. It reports whether that worked.
func (d *Display) Activate(ctx context.Context, id uint32) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	d.tellManager(id, "_NET_ACTIVE_WINDOW", fromPager)
	return d.Await(ctx, func() bool { return d.ask(d.root, "_NET_ACTIVE_WINDOW").number() == id }) == nil
}

// SetFrame asks for a window's place and size, and returns it as it then is.
func (d *Display) SetFrame(ctx context.Context, id uint32, frame image.Rectangle) (Window, bool) {
	const remove, topLeft, allFour = 0, xproto.GravityNorthWest, 0xf << 8
	d.tellManager(id, "_NET_WM_STATE", remove, uint32(d.atom("_NET_WM_STATE_MAXIMIZED_VERT")), uint32(d.atom("_NET_WM_STATE_MAXIMIZED_HORZ")), fromPager)
	d.tellManager(id, "_NET_WM_STATE", remove, uint32(d.atom("_NET_WM_STATE_FULLSCREEN")), 0, fromPager)
	d.AwaitManager(ctx)
	w, ok := d.describe(xproto.Window(id))
	// A program that has just opened may still be asking for a size of its own. Some take only certain sizes.
	for tries := 0; ok && w.Frame != frame && tries < 3; tries++ {
		size := frame.Size().Sub(w.Frame.Size().Sub(w.Inside.Size()))
		d.tellManager(id, "_NET_MOVERESIZE_WINDOW", topLeft|allFour|fromPager<<12, uint32(frame.Min.X), uint32(frame.Min.Y), uint32(max(size.X, 1)), uint32(max(size.Y, 1)))
		d.AwaitManager(ctx)
		d.AwaitProgram(ctx, id)
		d.AwaitManager(ctx)
		w, ok = d.describe(xproto.Window(id))
	}
	w.Active = d.ask(d.root, "_NET_ACTIVE_WINDOW").number() == id
	return w, ok
}

// CloseWindow asks a program to close one.
func (d *Display) CloseWindow(id uint32) { d.tellManager(id, "_NET_CLOSE_WINDOW", 0, fromPager) }

// Disconnect cuts a window's program off from the display.
func (d *Display) Disconnect(id uint32) { xproto.KillClient(d.conn, id) }
