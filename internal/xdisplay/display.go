// Package xdisplay sees and drives an X display: its pixels, its pointer and keyboard
// through XTEST, its windows through EWMH, and its clipboard.
package xdisplay

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"log"
	"net"
	"sync"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/damage"
	"github.com/jezek/xgb/xproto"
	"github.com/jezek/xgb/xtest"
)

// Display is a connection to one. Its input methods must not overlap, and the others may.
type Display struct {
	conn *xgb.Conn
	root xproto.Window
	// own is a window that is never shown.
	own   xproto.Window
	Size  image.Point
	ended chan struct{}

	atoms     sync.Map
	events    events
	keyboard  keyboard
	clipboard clipboard
}

// Open speaks X on socket, and paints the background in the colour 0xRRGGBB.
func Open(socket net.Conn, background uint32) (*Display, error) {
	xgb.Logger = log.New(io.Discard, "", 0)
	conn, err := xgb.NewConnNet(socket)
	if err == nil {
		err = errors.Join(xtest.Init(conn), damage.Init(conn))
	}
	if err != nil {
		return nil, err
	}
	screen := xproto.Setup(conn).Roots[0]
	d := &Display{conn: conn, root: screen.Root, Size: image.Pt(int(screen.WidthInPixels), int(screen.HeightInPixels)), ended: make(chan struct{})}
	if d.own, err = xproto.NewWindowId(conn); err != nil {
		return nil, err
	}
	go d.receive()
	damage.QueryVersion(conn, 1, 1) // the server wants that first
	xproto.CreateWindow(conn, 0, d.own, d.root, 0, 0, 1, 1, 0, xproto.WindowClassInputOnly, 0, xproto.CwEventMask, []uint32{xproto.EventMaskPropertyChange})
	xproto.ChangeWindowAttributes(conn, d.root, xproto.CwBackPixel|xproto.CwEventMask,
		[]uint32{background, xproto.EventMaskPropertyChange | xproto.EventMaskSubstructureNotify})
	xproto.ClearArea(conn, false, d.root, 0, 0, 0, 0)
	return d, d.Sync()
}

// ErrEnded says that the display has gone.
var ErrEnded = errors.New("the display has ended")

// Err returns ErrEnded if that is known by now.
func (d *Display) Err() error {
	select {
	case <-d.ended:
		return ErrEnded
	default:
		return nil
	}
}

// Sync returns once the server has done all that was asked of it.
func (d *Display) Sync() error {
	if _, err := xproto.GetInputFocus(d.conn).Reply(); err != nil {
		return ErrEnded
	}
	return nil
}

// atom returns zero if the display has ended, which the next request then shows.
func (d *Display) atom(name string) xproto.Atom {
	if known, ok := d.atoms.Load(name); ok {
		atom, _ := known.(xproto.Atom)
		return atom
	}
	reply, err := xproto.InternAtom(d.conn, false, uint16(len(name)), name).Reply()
	if err != nil {
		return 0
	}
	d.atoms.Store(name, reply.Atom)
	return reply.Atom
}

// property is one that has been asked for. It is empty if it or its window does not exist.
type property struct{ cookie xproto.GetPropertyCookie }

func (d *Display) ask(w xproto.Window, name string) property {
	const longest = 16 << 10 // in words
	return property{xproto.GetProperty(d.conn, false, w, d.atom(name), xproto.GetPropertyTypeAny, 0, longest)}
}

func (p property) bytes() []byte {
	if reply, err := p.cookie.Reply(); err == nil && reply != nil {
		return reply.Value
	}
	return nil
}

func (p property) numbers() (numbers []uint32) {
	for data := p.bytes(); len(data) >= 4; data = data[4:] {
		numbers = append(numbers, xgb.Get32(data))
	}
	return numbers
}

func (p property) number() uint32 { return append(p.numbers(), 0)[0] }

func message(about xproto.Window, kind xproto.Atom, data ...uint32) string {
	data = append(data, make([]uint32, 5-len(data))...)
	return string(xproto.ClientMessageEvent{Format: 32, Window: about, Type: kind, Data: xproto.ClientMessageDataUnionData32New(data)}.Bytes())
}

// Capture returns the pixels of a region of the screen, as package raster takes them.
func (d *Display) Capture(region image.Rectangle) (*image.RGBA, error) {
	size := region.Size()
	reply, err := xproto.GetImage(d.conn, xproto.ImageFormatZPixmap, xproto.Drawable(d.root),
		int16(region.Min.X), int16(region.Min.Y), uint16(size.X), uint16(size.Y), ^uint32(0)).Reply()
	if err != nil {
		return nil, err
	}
	if len(reply.Data) != 4*size.X*size.Y {
		return nil, fmt.Errorf("the screen has %d bits for a pixel, and berth reads 24", reply.Depth)
	}
	return &image.RGBA{Pix: reply.Data, Stride: 4 * size.X, Rect: image.Rectangle{Max: size}}, nil
}

func (d *Display) cause(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return ErrEnded
}
