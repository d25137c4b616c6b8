package desk

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/berth-sh/berth/internal/atspi"
	"github.com/berth-sh/berth/internal/xdisplay"
)

// pace lets an action return at once, and makes a look that follows closely wait for what it has done.
type pace struct {
	// acted is when the last action ended, or nil.
	acted atomic.Pointer[time.Time]
	// unsettled is set while the program may not have had it, and undrawn until the next picture.
	unsettled, undrawn atomic.Bool
	// clicked is set if it may have moved the keyboard to another window.
	clicked atomic.Bool
}

const (
	// A picture waits until the screen has been still for stillFor, but not past drawLimit.
	drawLimit, stillFor = time.Second, 80 * time.Millisecond
	// treeLag covers the time for which Chromium collects a page's changes.
	treeLag = 250 * time.Millisecond
)

func (p *pace) stir() {
	p.acted.Store(new(time.Now()))
	p.unsettled.Store(true)
	p.undrawn.Store(true)
}

// left returns what remains of a time that began with the last action.
func (p *pace) left(of time.Duration) time.Duration {
	if acted := p.acted.Load(); acted != nil {
		return of - time.Since(*acted)
	}
	return 0
}

// settle lets the input so far arrive.
func (d *desktop) settle(ctx context.Context) {
	if d.clicked.Swap(false) {
		d.display.AwaitManager(ctx)
	}
	if d.unsettled.Swap(false) {
		recent := d.left(treeLag) > 0
		if d.display.AwaitFocused(ctx); recent {
			d.acted.Store(new(time.Now())) // a busy program has had it only now
		}
	}
}

func (d *desktop) awaitDrawing(ctx context.Context) {
	if left := d.left(drawLimit); d.undrawn.Swap(false) && left > 0 {
		ctx, cancel := context.WithTimeout(ctx, left)
		defer cancel()
		d.display.AwaitStill(ctx, stillFor)
	}
}

func (d *desktop) awaitTree(ctx context.Context, e atspi.Element) {
	if left := d.left(treeLag); left > 0 && isBrowser(ctx, e) {
		_ = xdisplay.Pause(ctx, left) // the next call fails if ctx has ended
	}
}
