package desktop

import (
	"cmp"
	"context"
	"image"
	"time"

	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/provider"
)

// Button is one of the mouse's.
type Button byte

// The buttons.
const (
	Left Button = iota + 1
	Middle
	Right
)

// Direction is where the wheel moves a view.
type Direction byte

// The directions.
const (
	ScrollUp Direction = iota + 4
	ScrollDown
	ScrollLeft
	ScrollRight
)

const (
	maxRepeat = 100
	maxHold   = 30 * time.Second
)

func need(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return provider.Errorf(BadArgs, format, args...)
}

func needTargets(targets ...Target) error {
	for _, t := range targets {
		if t == nil {
			return provider.Errorf(BadTarget, "the target is nil")
		}
	}
	return nil
}

func (b Button) check() error { return need(Left <= b && b <= Right, "there is no button %d", b) }

// Cursor returns where the pointer is on the screen.
func (d *Desktop) Cursor(ctx context.Context) (image.Point, error) {
	answer, err := d.do(ctx, call{Request: request{Op: deskwire.Cursor}})
	return answer.Point, err
}

// Move puts the pointer on a target.
func (d *Desktop) Move(ctx context.Context, to Target) error {
	return d.act(ctx, call{Request: request{Op: deskwire.Move}, at: to, invalid: needTargets(to)})
}

// Click clicks up to three times, or once with another button than the left. Here and for Press,
// Release and Scroll, a nil target is where the pointer is.
func (d *Desktop) Click(ctx context.Context, at Target, button Button, clicks int) error {
	return d.act(ctx, call{
		Request: request{Op: deskwire.Click, Button: byte(button), Count: clicks}, at: at,
		invalid: cmp.Or(button.check(), need(clicks == 1 || button == Left && 1 < clicks && clicks <= 3, "want one click, or up to three with the left button")),
	})
}

// Press holds a button down until Release, Close or a failure.
func (d *Desktop) Press(ctx context.Context, at Target, button Button) error {
	return d.act(ctx, call{Request: request{Op: deskwire.Press, Button: byte(button)}, at: at, invalid: button.check(), note: func(reply) error {
		d.holding |= 1 << button
		return nil
	}})
}

// Release lets a button go.
func (d *Desktop) Release(ctx context.Context, at Target, button Button) error {
	return d.act(ctx, call{Request: request{Op: deskwire.Release, Button: byte(button)}, at: at, invalid: button.check(), note: func(reply) error {
		d.holding &^= 1 << button
		return nil
	}})
}

// Drag moves the pointer with the left button down.
func (d *Desktop) Drag(ctx context.Context, from, to Target) error {
	return d.act(ctx, call{Request: request{Op: deskwire.Drag}, at: from, to: to, invalid: needTargets(from, to)})
}

// Scroll turns the wheel by 1 to 100 notches.
func (d *Desktop) Scroll(ctx context.Context, at Target, direction Direction, notches int) error {
	return d.act(ctx, call{
		Request: request{Op: deskwire.Click, Button: byte(direction), Count: notches}, at: at,
		invalid: need(ScrollUp <= direction && direction <= ScrollRight && 1 <= notches && notches <= maxRepeat, "want a direction, and 1 to %d notches", maxRepeat),
	})
}

// Type types any text into what has the keyboard. A new line presses Return.
func (d *Desktop) Type(ctx context.Context, text string) error {
	return d.act(ctx, call{Request: request{Op: deskwire.Type, Text: text}, takes: typingTime(text)})
}

// typingTime allows for a program that is slow to take it.
func typingTime(text string) time.Duration { return time.Duration(len(text)) * 15 * time.Millisecond }

// Key presses a chord, such as "ctrl+shift+t", "enter" or "ü", 1 to 100 times.
func (d *Desktop) Key(ctx context.Context, chord string, times int) error {
	return d.act(ctx, call{Request: request{Op: deskwire.Key, Text: chord, Count: times}, invalid: need(1 <= times && times <= maxRepeat, "want 1 to %d presses", maxRepeat)})
}

// Hold keeps a chord down for up to 30 s.
func (d *Desktop) Hold(ctx context.Context, chord string, length time.Duration) error {
	return d.act(ctx, call{
		Request: request{Op: deskwire.Key, Text: chord, Count: 1, Milliseconds: length.Milliseconds()}, takes: length,
		invalid: need(0 < length && length <= maxHold, "a key can be held for up to %v", maxHold),
	})
}
