package tools

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/berth-sh/berth/desktop"
)

// modelSide is the longest that models take without scaling it down themselves, which would shift their coordinates.
const modelSide = 1568

type screenshotArgs struct {
	Region       *box   `json:"region,omitempty"        jsonschema:"in screen pixels"`
	App          appRef `json:"app_ref,omitzero"`
	MaxDimension int    `json:"max_dimension,omitempty" jsonschema:"default 1568"`
	Path         string `json:"path,omitempty"          jsonschema:"also save it there, as .png"`
	Display      int    `json:"display,omitempty"`
	onComputer
}

type captureResult struct {
	RasterID string `json:"raster_id"`
	Width    int    `json:"width"`
	Height   int    `json:"height"`
	Region   box    `json:"region"`
	done
	images []Image
}

func (r *captureResult) reply() Reply { return Reply{Images: r.images} }

func (s seat) show(c *desktop.Capture) captureResult {
	r := captureResult{RasterID: c.ID, Width: c.Size.X, Height: c.Size.Y, Region: boxOf(c.Region)}
	if len(c.PNG) <= maxImage {
		r.images = []Image{{"image/png", c.PNG}}
	} else {
		s.notes = append(s.notes, fmt.Sprintf("the image has %d bytes, which is too many to show; ask for a smaller max_dimension", len(c.PNG)))
	}
	return r
}

func screenshotTool() *Tool {
	return onDesktop(Tool{
		Name: "screenshot", Title: "Take a screenshot", Local: true, savesItself: true,
		Description: "See the computer's screen, a region or one window. The x and y of a later target are pixels of the latest capture, however that is cut or scaled.",
	}, func(ctx context.Context, s seat, args screenshotArgs) (r captureResult, _ error) {
		o := desktop.ScreenshotOptions{App: args.App.get(), MaxDimension: cmp.Or(args.MaxDimension, modelSide)}
		if args.Region != nil {
			o.Region = args.Region.get()
		}
		if args.Path != "" && (checkPath(args.Path) != nil || !strings.HasSuffix(strings.ToLower(args.Path), ".png")) {
			return r, badArgs("path: want a name that ends in .png")
		}
		capture, err := s.Screenshot(ctx, o)
		if err == nil && args.Path != "" {
			if err = s.set.beforeChange(ctx, s.call, s.machine); err == nil {
				err = s.set.store(ctx, s.machine, absolute(s.machine, args.Path), capture.PNG)
			}
		}
		if err != nil {
			return r, err
		}
		return s.show(capture), nil
	}, between("max_dimension", 256, 8192), between("display", 0, 1))
}

type zoomArgs struct {
	Region   box    `json:"region"`
	RasterID string `json:"raster_id,omitempty"`
	onComputer
}

func zoomTool() *Tool {
	return onDesktop(Tool{
		Name: "zoom", Title: "Zoom in", ReadOnly: true, Local: true,
		Description: "Enlarge a region of the latest capture, given in its pixels. The result is then the latest capture.",
	}, func(ctx context.Context, s seat, args zoomArgs) (r captureResult, _ error) {
		capture, err := s.Zoom(ctx, args.Region.get(), desktop.ZoomOptions{Capture: args.RasterID})
		if err != nil {
			return r, err
		}
		return s.show(capture), nil
	})
}

type cursorResult struct {
	X int `json:"x"`
	Y int `json:"y"`
	done
}

func cursorTool() *Tool {
	return onDesktop(Tool{Name: "cursor_position", Title: "Find the pointer", ReadOnly: true, Local: true, Description: "Where the pointer is, in screen pixels."},
		func(ctx context.Context, s seat, _ onComputer) (cursorResult, error) {
			at, err := s.Cursor(ctx)
			return cursorResult{X: at.X, Y: at.Y}, err
		})
}
