package desktop

import (
	"cmp"
	"context"
	"errors"
	"image"

	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/provider"
)

// Capture is a picture of the screen, or of a part. It does not show the pointer.
type Capture struct {
	ID  string
	PNG []byte
	// Size is the picture's, and Region what it shows of the screen.
	Size   image.Point
	Region image.Rectangle
}

// ScreenshotOptions say what [Desktop.Screenshot] shows, which by default is all of the screen as it is.
type ScreenshotOptions struct {
	// Region is in the screen's pixels. App stands for the frame of its top window. At most one is set.
	Region image.Rectangle
	App    App
	// MaxDimension, unless zero, is a length to which a longer side is scaled down.
	MaxDimension int
}

const (
	maxSide     = 8192
	defaultZoom = 1280
)

// Screenshot returns a capture, which is then the latest.
func (d *Desktop) Screenshot(ctx context.Context, o ScreenshotOptions) (*Capture, error) {
	c := call{Request: request{Region: o.Region, App: deskwire.App(o.App), Longest: o.MaxDimension}}
	if (o.Region != image.Rectangle{}) && (o.Region.Empty() || o.App != App{}) {
		c.invalid = provider.Errorf(BadArgs, "want a region that is not empty, or an application, and not both")
	}
	return d.capture(ctx, c)
}

// ZoomOptions configure [Desktop.Zoom].
type ZoomOptions struct {
	// Capture is as in [Pixel].
	Capture string
	// MaxDimension is the length of the picture's longer side. Zero means 1280.
	MaxDimension int
}

// Zoom captures anew what a region of the latest capture shows, and enlarges it. That is then the latest.
func (d *Desktop) Zoom(ctx context.Context, region image.Rectangle, o ZoomOptions) (*Capture, error) {
	return d.capture(ctx, call{Request: request{Longest: cmp.Or(o.MaxDimension, defaultZoom), Enlarge: true}, prepare: func(r *request) error {
		of, err := d.seen.latest(o.Capture)
		switch {
		case d.blind != nil:
			return d.blind
		case err != nil:
			return err
		case region.Empty():
			return provider.Errorf(BadArgs, "the region is empty")
		case !region.In(image.Rectangle{Max: of.Size}):
			return of.outside("the region")
		}
		w, h, size := of.Region.Dx(), of.Region.Dy(), of.Size
		r.Region = image.Rect(region.Min.X*w/size.X, region.Min.Y*h/size.Y, (region.Max.X*w+size.X-1)/size.X, (region.Max.Y*h+size.Y-1)/size.Y).Add(of.Region.Min)
		return nil
	}})
}

func (d *Desktop) capture(ctx context.Context, c call) (made *Capture, _ error) {
	if c.Op = deskwire.Capture; c.Longest < 0 || c.Longest > maxSide {
		c.invalid = provider.Errorf(BadArgs, "a picture's side can have up to %d pixels", maxSide)
	}
	c.note = func(answer reply) error {
		if answer.Region.Empty() || answer.Point.X <= 0 || answer.Point.Y <= 0 || max(answer.Point.X, answer.Point.Y) > maxSide {
			return errors.New("the machine has sent a picture of no possible size")
		}
		made = &Capture{ID: d.seen.newID(), Size: answer.Point, Region: answer.Region}
		d.seen.capture, d.blind = new(*made), nil
		made.PNG = answer.PNG
		return nil
	}
	_, err := d.do(ctx, c)
	return made, err
}
