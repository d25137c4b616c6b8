package desk

import (
	"context"
	"image"
	"slices"
	"time"

	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/internal/xdisplay"
	"github.com/berth-sh/berth/provider"
)

const leftButton = 1

func (v *visitor) cursor(context.Context, request) (reply, error) {
	at, err := v.display.Pointer()
	return reply{Point: at}, err
}

// locate returns where a spot is now, which is where the pointer is for nil.
func (v *visitor) locate(ctx context.Context, spot *deskwire.Spot) (image.Point, error) {
	switch {
	case spot == nil:
		return v.display.Pointer()
	case spot.Element != nil:
		return v.reach(ctx, spot.Element)
	case !spot.Point.In(v.screen()):
		return spot.Point, provider.Errorf(deskwire.OutsideRaster, "%d,%d is outside the screen, which is %d×%d", spot.Point.X, spot.Point.Y, v.display.Size.X, v.display.Size.Y)
	}
	return spot.Point, nil
}

// at moves the pointer to r's spot, and does something there.
func (v *visitor) at(ctx context.Context, r request, act func()) (reply, error) {
	point, err := v.locate(ctx, r.At)
	if err != nil {
		return reply{}, err
	}
	v.display.Move(point)
	act()
	return reply{Point: point}, v.display.Sync()
}

func (v *visitor) setButton(button byte, down bool) {
	if v.held = slices.DeleteFunc(v.held, func(b byte) bool { return b == button }); down {
		v.held = append(v.held, button)
	}
	v.display.SetButton(button, down)
	v.clicked.Store(true)
}

func (v *visitor) releaseAll() {
	for len(v.held) > 0 {
		v.setButton(v.held[0], false)
		_ = v.display.Sync() // a display that has ended holds nothing
	}
}

func (v *visitor) move(ctx context.Context, r request) (reply, error) { return v.at(ctx, r, func() {}) }

func (v *visitor) press(ctx context.Context, r request) (reply, error) {
	return v.at(ctx, r, func() { v.setButton(r.Button, true) })
}

func (v *visitor) release(ctx context.Context, r request) (reply, error) {
	return v.at(ctx, r, func() { v.setButton(r.Button, false) })
}

func (v *visitor) click(ctx context.Context, r request) (reply, error) {
	return v.at(ctx, r, func() {
		for i := range r.Count {
			if i > 0 && r.Button == leftButton && v.display.Sync() == nil {
				time.Sleep(5 * time.Millisecond) // Chromium takes two clicks in one millisecond for the same
			}
			v.setButton(r.Button, true)
			v.setButton(r.Button, false)
		}
	})
}

// drag takes its time, since a program begins one only after some motion, and then asks the target.
func (v *visitor) drag(ctx context.Context, r request) (reply, error) {
	const steps, lingering, between = 12, 8, 25 * time.Millisecond
	to, err := v.locate(ctx, r.To)
	if err != nil {
		return reply{}, err
	}
	from, err := v.at(ctx, r, func() {})
	if err == nil && r.To != nil && r.To.Element != nil {
		to, err = v.stillShown(ctx, r.To.Element)
	}
	if err != nil {
		return reply{}, err
	}
	v.setButton(leftButton, true)
	for step := 1; step <= steps+lingering && err == nil; step++ {
		if err = xdisplay.Pause(ctx, between); err == nil {
			v.display.Move(from.Point.Add(to.Sub(from.Point).Mul(min(step, steps)).Div(steps)))
			err = v.display.Sync()
		}
		if step == 2 || step == steps || step == steps+lingering {
			v.display.AwaitFocused(ctx)
		}
	}
	if err == nil {
		v.setButton(leftButton, false)
		err = v.display.Sync()
	}
	return reply{Point: to}, err
}

// awaitFocus lets an earlier click move the keyboard.
func (v *visitor) awaitFocus(ctx context.Context) {
	if v.clicked.Load() {
		v.settle(ctx)
	}
}

func (v *visitor) typeText(ctx context.Context, r request) (reply, error) {
	keys, err := xdisplay.ParseText(r.Text)
	if err != nil {
		return reply{}, &provider.Error{Code: deskwire.BadArgs, Err: err}
	}
	v.awaitFocus(ctx)
	return reply{}, v.display.Type(ctx, keys)
}

func (v *visitor) key(ctx context.Context, r request) (reply, error) {
	keys, err := xdisplay.ParseChord(r.Text)
	if err != nil {
		return reply{}, &provider.Error{Code: deskwire.BadArgs, Err: err}
	}
	v.awaitFocus(ctx)
	defer v.clicked.Store(true) // it may be one of the window manager's
	return reply{}, v.display.Chord(ctx, keys, r.Count, time.Duration(r.Milliseconds)*time.Millisecond)
}
