package xdisplay

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jezek/xgb/xproto"
	"github.com/jezek/xgb/xtest"
)

// keyboard remembers the keys that were lent to characters which the layout lacks. They keep
// that meaning until they are needed for another, since a program looks it up only when it gets
// to the key press.
type keyboard struct {
	// lent has the key that was used longest ago first.
	lent []loan
}

type loan struct {
	code xproto.Keycode
	sym  Keysym
}

// stroke is how a Keysym is made.
type stroke struct {
	code    xproto.Keycode
	shifted bool
}

// layout is the keyboard as it stands.
type layout struct {
	strokes map[Keysym]stroke
	unused  []xproto.Keycode
}

func (d *Display) readLayout() (layout, error) {
	setup := xproto.Setup(d.conn)
	count := int(setup.MaxKeycode-setup.MinKeycode) + 1
	reply, err := xproto.GetKeyboardMapping(d.conn, setup.MinKeycode, byte(count)).Reply()
	if err != nil {
		return layout{}, err
	}
	l, width := layout{strokes: make(map[Keysym]stroke, 2*count)}, int(reply.KeysymsPerKeycode)
	of := func(code xproto.Keycode) []Keysym { return reply.Keysyms[int(code-setup.MinKeycode)*width:][:width] }
	for i := range count {
		code := setup.MinKeycode + xproto.Keycode(i)
		syms := of(code)
		for level, sym := range syms[:min(2, width)] {
			if _, known := l.strokes[sym]; !known && sym != 0 {
				l.strokes[sym] = stroke{code, level == 1}
			}
		}
		// Chromium drops the first, which stands for no key.
		if i > 0 && slices.Max(syms) == 0 {
			l.unused = append(l.unused, code)
		}
	}
	// A program may have loaded another layout.
	d.keyboard.lent = slices.DeleteFunc(d.keyboard.lent, func(k loan) bool { return of(k.code)[0] != k.sym })
	return l, nil
}

// provide makes as many of keys typeable at once as it can, and returns their number.
func (d *Display) provide(ctx context.Context, l *layout, keys []Keysym) (int, error) {
	k, inUse, settled, changed := &d.keyboard, 0, false, false
	defer func() {
		if changed {
			d.AwaitManager(ctx) // which reads the whole layout for each change
			d.awaitKeys(ctx)
		}
	}()
	for n, sym := range keys {
		if i := slices.IndexFunc(k.lent, func(k loan) bool { return k.sym == sym }); i >= 0 {
			if used := k.lent[i]; i < len(k.lent)-inUse {
				k.lent, inUse = append(slices.Delete(k.lent, i, i+1), used), inUse+1
			}
			continue
		} else if _, known := l.strokes[sym]; known {
			continue
		}
		var code xproto.Keycode
		switch {
		case len(l.unused) > 0:
			code, l.unused = l.unused[0], l.unused[1:]
		case len(k.lent) == 0:
			return 0, errors.New("the keyboard's layout has no spare key for other characters")
		case inUse == len(k.lent):
			return n, nil
		default:
			if !settled {
				d.awaitKeys(ctx)
			}
			delete(l.strokes, k.lent[0].sym)
			code, k.lent, settled = k.lent[0].code, k.lent[1:], true
		}
		// With one symbol, the server would make a capital letter small.
		xproto.ChangeKeyboardMapping(d.conn, 1, code, 2, []Keysym{sym, sym})
		l.strokes[sym], k.lent, inUse, changed = stroke{code: code}, append(k.lent, loan{code, sym}), inUse+1, true
	}
	return len(keys), nil
}

// awaitKeys asks twice, since Chromium hears of keys on one connection and of the layout on another.
// Between two answers it has looked at both.
func (d *Display) awaitKeys(ctx context.Context) {
	d.AwaitFocused(ctx)
	d.AwaitFocused(ctx)
}

func (d *Display) setKey(code xproto.Keycode, down bool) {
	kind := byte(xproto.KeyRelease)
	if down {
		kind = xproto.KeyPress
	}
	xtest.FakeInput(d.conn, kind, byte(code), 0, d.root, 0, 0, 0)
}

// strike presses keys in turn, calls meanwhile if it is set, and releases them all.
func (d *Display) strike(l layout, keys []Keysym, meanwhile func()) {
	var down []xproto.Keycode
	press := func(code xproto.Keycode) {
		if !slices.Contains(down, code) {
			d.setKey(code, true)
			down = append(down, code)
		}
	}
	for _, sym := range keys {
		if l.strokes[sym].shifted {
			press(l.strokes[keyShift].code)
		}
		press(l.strokes[sym].code)
	}
	if meanwhile != nil {
		meanwhile()
	}
	for _, code := range slices.Backward(down) {
		d.setKey(code, false)
	}
}

// Type strikes each key in turn.
func (d *Display) Type(ctx context.Context, keys []Keysym) error {
	// So many are sent before the program has to catch up, which also lets a call be cancelled.
	const burst = 200
	l, err := d.readLayout()
	if err != nil {
		return err
	}
	if state, err := xproto.QueryPointer(d.conn, d.root).Reply(); err == nil && state.Mask&xproto.ModMaskLock != 0 {
		d.strike(l, []Keysym{keyCapsLock}, nil)
		defer d.strike(l, []Keysym{keyCapsLock}, nil)
	}
	for len(keys) > 0 {
		n, err := d.provide(ctx, &l, keys[:min(len(keys), burst)])
		if err != nil {
			return err
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		for i := range n {
			d.strike(l, keys[i:i+1], nil)
		}
		if keys = keys[n:]; n == burst && len(keys) > 0 {
			d.AwaitFocused(ctx)
		}
	}
	return d.Sync()
}

// Chord presses keys together so many times, and holds them each time for as long as it is told.
func (d *Display) Chord(ctx context.Context, keys []Keysym, times int, hold time.Duration) error {
	l, err := d.readLayout()
	if err != nil {
		return err
	}
	if n, err := d.provide(ctx, &l, keys); err != nil {
		return err
	} else if n < len(keys) {
		return errors.New("the keyboard's layout has too few spare keys for that chord")
	}
	for range times {
		d.strike(l, keys, func() {
			if hold > 0 {
				_ = Pause(ctx, hold) // if ctx has ended, nobody waits for the answer
			}
		})
	}
	return d.Sync()
}
