package desk

import (
	"bufio"
	"context"
	"errors"
	"image"
	"os"

	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/raster"
	"github.com/berth-sh/berth/internal/xdisplay"
	"github.com/berth-sh/berth/provider"
)

type (
	request = deskwire.Request
	reply   = deskwire.Reply
)

// visitor is one caller.
type visitor struct {
	*desktop
	environ []string
	// held are the buttons that it has pressed.
	held []byte
}

// operation serves one kind of request. Those that give input take turns with each other.
type operation struct {
	run   func(*visitor, context.Context, request) (reply, error)
	input bool
}

var operations = map[deskwire.Op]operation{
	deskwire.Capture:        {run: (*visitor).capture},
	deskwire.Cursor:         {run: (*visitor).cursor},
	deskwire.Move:           {(*visitor).move, true},
	deskwire.Press:          {(*visitor).press, true},
	deskwire.Release:        {(*visitor).release, true},
	deskwire.Click:          {(*visitor).click, true},
	deskwire.Drag:           {(*visitor).drag, true},
	deskwire.Type:           {(*visitor).typeText, true},
	deskwire.Key:            {(*visitor).key, true},
	deskwire.Windows:        {run: (*visitor).listWindows},
	deskwire.SetFrame:       {(*visitor).setFrame, true},
	deskwire.Open:           {run: (*visitor).open},
	deskwire.Kill:           {run: (*visitor).kill},
	deskwire.Tree:           {run: (*visitor).tree},
	deskwire.Focus:          {(*visitor).focus, true},
	deskwire.Value:          {run: (*visitor).value},
	deskwire.SetValue:       {(*visitor).setValue, true},
	deskwire.Select:         {(*visitor).selectText, true},
	deskwire.Perform:        {(*visitor).perform, true},
	deskwire.ReadClipboard:  {run: (*visitor).readClipboard},
	deskwire.WriteClipboard: {run: (*visitor).writeClipboard},
}

// serve answers a caller. The end of its stream cancels its request, and releases its buttons.
func (d *desktop) serve(stream *os.File, environ []string) {
	defer stream.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	v := &visitor{desktop: d, environ: environ}
	defer v.releaseAll()
	requests := make(chan request, 1)
	go func() {
		defer close(requests)
		defer cancel()
		for in := bufio.NewReader(stream); ; {
			var r request
			if mux.ReadMessageUpTo(deskwire.MaxMessage, in, &r) != nil {
				return
			}
			select {
			case requests <- r:
			default:
				return // it has not waited for its answers
			}
		}
	}()
	_ = mux.WriteMessage(stream, deskwire.Hello{Boot: d.boot}) // if that fails, so does the reading
	for r := range requests {
		answer, err := v.answer(ctx, r)
		if err != nil {
			v.releaseAll()
			answer = reply{Fault: mux.FaultOf(v.explain(err))}
		}
		if answer.Write(stream) != nil {
			return
		}
	}
}

func (v *visitor) answer(ctx context.Context, r request) (reply, error) {
	op, known := operations[r.Op]
	if !known {
		return reply{}, provider.Errorf(deskwire.Unavailable, "berth in this machine is too old for %q; make the machine anew", r.Op)
	}
	if !op.input {
		v.settle(ctx)
		answer, err := op.run(v, ctx, r)
		return answer, errors.Join(err, v.display.Err())
	}
	select {
	case v.turn <- struct{}{}:
		defer func() { <-v.turn }()
	case <-ctx.Done():
		return reply{}, ctx.Err()
	}
	defer v.stir()
	return op.run(v, ctx, r)
}

func (d *desktop) explain(err error) error {
	if d.display.Sync() != nil {
		return deskwire.Ended("the machine's display has ended")
	} else if errors.Is(err, xdisplay.ErrUnmanaged) {
		return deskwire.Ended("the desktop's window manager has ended")
	} else if _, coded := errors.AsType[provider.Code](err); coded {
		return err
	}
	return &provider.Error{Code: deskwire.ActionFailed, Err: err}
}

func (d *desktop) screen() image.Rectangle { return image.Rectangle{Max: d.display.Size} }

func (v *visitor) capture(ctx context.Context, r request) (answer reply, _ error) {
	v.awaitDrawing(ctx)
	switch answer.Region = v.screen(); {
	case r.App != deskwire.App{}:
		windows, err := v.windowsOf(r.App)
		if err != nil {
			return answer, err
		}
		if answer.Region = windows[0].Frame.Intersect(v.screen()); answer.Region.Empty() || windows[0].Minimized {
			return answer, provider.Errorf(deskwire.WindowNotActive, "the window %q is not on the screen; open its application, or set its frame", windows[0].Title)
		}
	case r.Region.Empty():
	case !r.Region.In(v.screen()):
		return answer, provider.Errorf(deskwire.OutsideRaster, "the region is not inside the screen, which is %d×%d", v.display.Size.X, v.display.Size.Y)
	default:
		answer.Region = r.Region
	}
	pixels, err := v.display.Capture(answer.Region)
	if err != nil {
		return answer, err
	}
	pixels = raster.Fit(pixels, r.Longest, r.Enlarge)
	answer.PNG, answer.Point = raster.PNG(pixels), pixels.Rect.Size()
	return answer, ctx.Err()
}

func (v *visitor) readClipboard(ctx context.Context, _ request) (reply, error) {
	text, err := v.display.Clipboard(ctx, deskwire.MaxText)
	return reply{Text: text}, err
}

func (v *visitor) writeClipboard(_ context.Context, r request) (reply, error) {
	return reply{}, v.display.SetClipboard(r.Text)
}
