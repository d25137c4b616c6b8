package xdisplay

import (
	"image"

	"github.com/jezek/xgb/xproto"
	"github.com/jezek/xgb/xtest"
)

// Pointer returns where the pointer is.
func (d *Display) Pointer() (image.Point, error) {
	reply, err := xproto.QueryPointer(d.conn, d.root).Reply()
	if err != nil {
		return image.Point{}, err
	}
	return image.Pt(int(reply.RootX), int(reply.RootY)), nil
}

// Move puts the pointer at p. Like SetButton, it does not wait for the server.
func (d *Display) Move(p image.Point) {
	xtest.FakeInput(d.conn, xproto.MotionNotify, 0, 0, d.root, int16(p.X), int16(p.Y), 0)
}

// SetButton presses or releases a button.
func (d *Display) SetButton(button byte, down bool) {
	kind := byte(xproto.ButtonRelease)
	if down {
		kind = xproto.ButtonPress
	}
	xtest.FakeInput(d.conn, kind, button, 0, d.root, 0, 0, 0)
}

// PopupOpen reports whether a menu, or the like, has taken the keyboard.
func (d *Display) PopupOpen() bool {
	// A grab for a hidden window always fails, so no program notices, and the server says why.
	reply, err := xproto.GrabKeyboard(d.conn, false, d.own, xproto.TimeCurrentTime, xproto.GrabModeAsync, xproto.GrabModeAsync).Reply()
	return err == nil && reply.Status == xproto.GrabStatusAlreadyGrabbed
}

// InPopup reports whether the window on top at p is one that the window manager leaves alone, as menus are.
func (d *Display) InPopup(p image.Point) bool {
	at, err := xproto.TranslateCoordinates(d.conn, d.root, d.root, int16(p.X), int16(p.Y)).Reply()
	if err != nil || at.Child == 0 {
		return false
	}
	attributes, err := xproto.GetWindowAttributes(d.conn, at.Child).Reply()
	// A tooltip goes when the pointer comes.
	return err == nil && attributes.OverrideRedirect && d.ask(at.Child, "_NET_WM_WINDOW_TYPE").number() != uint32(d.atom("_NET_WM_WINDOW_TYPE_TOOLTIP"))
}
