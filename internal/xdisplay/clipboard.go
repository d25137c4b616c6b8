package xdisplay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"
)

// clipboard is what the Display hands out while it owns the selection.
type clipboard struct {
	text atomic.Pointer[string]
	// reading is held for the property in which a paste arrives.
	reading sync.Mutex
}

// SetClipboard offers text to programs, until one of them copies.
func (d *Display) SetClipboard(text string) error {
	d.clipboard.text.Store(&text)
	// These are needed by answerPaste, which must not wait for the server.
	d.atom("TARGETS")
	d.atom("UTF8_STRING")
	return xproto.SetSelectionOwnerChecked(d.conn, d.own, d.atom("CLIPBOARD"), xproto.TimeCurrentTime).Check()
}

func (d *Display) answerPaste(e xproto.SelectionRequestEvent) {
	const chunk = 128 << 10 // a request has under twice that
	text := d.clipboard.text.Load()
	if text == nil {
		return
	}
	if e.Property == 0 {
		e.Property = e.Target
	}
	targets, utf8 := d.atom("TARGETS"), d.atom("UTF8_STRING")
	switch e.Target {
	case targets:
		list := make([]byte, 12)
		for i, atom := range []xproto.Atom{targets, utf8, xproto.AtomString} {
			xgb.Put32(list[4*i:], uint32(atom))
		}
		xproto.ChangeProperty(d.conn, xproto.PropModeReplace, e.Requestor, e.Property, xproto.AtomAtom, 32, 3, list)
	case utf8, xproto.AtomString:
		data := []byte(*text)
		if e.Target != utf8 {
			data = latin1(*text)
		}
		xproto.ChangeProperty(d.conn, xproto.PropModeReplace, e.Requestor, e.Property, e.Target, 8, 0, nil)
		for part := range slices.Chunk(data, chunk) {
			xproto.ChangeProperty(d.conn, xproto.PropModeAppend, e.Requestor, e.Property, e.Target, 8, uint32(len(part)), part)
		}
	default:
		e.Property = 0
	}
	done := xproto.SelectionNotifyEvent{Time: e.Time, Requestor: e.Requestor, Selection: e.Selection, Target: e.Target, Property: e.Property}
	xproto.SendEvent(d.conn, false, e.Requestor, 0, string(done.Bytes()))
}

func latin1(text string) (data []byte) {
	for _, r := range text {
		if r > 0xff {
			r = '?'
		}
		data = append(data, byte(r))
	}
	return data
}

// Clipboard returns the text that was copied, which is empty if there is none. It refuses more than limit bytes.
func (d *Display) Clipboard(ctx context.Context, limit int) (string, error) {
	d.clipboard.reading.Lock()
	defer d.clipboard.reading.Unlock()
	ctx, cancel := context.WithTimeoutCause(ctx, 5*time.Second, errors.New("the program that has the clipboard does not answer"))
	defer cancel()
	d.AwaitFocused(ctx) // it may have been told to copy just now
	into := d.atom("BERTH_PASTE")
	answer := watchFor(d, func(xproto.SelectionNotifyEvent) bool { return true })
	defer answer.stop()
	for _, target := range []xproto.Atom{d.atom("UTF8_STRING"), xproto.AtomString} {
		xproto.ConvertSelection(d.conn, d.own, d.atom("CLIPBOARD"), target, into, xproto.TimeCurrentTime)
		event, err := answer.next(ctx)
		if err != nil {
			return "", err
		}
		if e, _ := event.(xproto.SelectionNotifyEvent); e.Property != 0 {
			data, err := d.takePaste(ctx, into, limit)
			return decode(data), err
		}
	}
	return "", nil
}

// takePaste reads a property, or the parts in which a long text comes.
func (d *Display) takePaste(ctx context.Context, from xproto.Atom, limit int) (data []byte, _ error) {
	more := watchFor(d, func(e xproto.PropertyNotifyEvent) bool {
		return e.Window == d.own && e.Atom == from && e.State == xproto.PropertyNewValue
	})
	defer more.stop()
	for inParts := false; ; {
		part, err := xproto.GetProperty(d.conn, true, d.own, from, xproto.GetPropertyTypeAny, 0, uint32(limit/4+1)).Reply()
		switch {
		case err != nil:
			return nil, err
		case part.Type == d.atom("INCR"):
			inParts = true
		case len(data)+len(part.Value) > limit:
			return nil, fmt.Errorf("the clipboard has over %d bytes", limit)
		case !inParts || len(part.Value) == 0:
			return append(data, part.Value...), nil
		default:
			data = append(data, part.Value...)
		}
		if _, err := more.next(ctx); err != nil {
			return nil, err
		}
	}
}
