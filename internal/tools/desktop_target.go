package tools

import (
	"bytes"
	"encoding/json"
	"image"
	"math"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/berth-sh/berth/desktop"
	"github.com/berth-sh/berth/provider"
)

// target is a pixel or an element.
type target struct {
	X        *float64 `json:"x,omitempty"`
	Y        *float64 `json:"y,omitempty"`
	RasterID string   `json:"raster_id,omitempty"`
	Space    string   `json:"space,omitempty"`
	Index    *int     `json:"index,omitempty"`
	StateID  string   `json:"state_id,omitempty"`
}

// element is a target for the tools that take no pixel.
type element struct {
	Index   *int   `json:"index"`
	StateID string `json:"state_id,omitempty"`
}

var (
	errBadTarget = provider.Errorf(desktop.BadTarget, `want {"x": 10, "y": 20} in pixels of the latest capture, with "raster_id" to name that or `+
		`"space": "screen" for the screen's own, or {"index": 3} for an element, with "state_id" to name its tree`)
	errNoElement = provider.Errorf(desktop.BadTarget, `want an element of get_app_state or find_elements, such as {"index": 3}, with "state_id" to name its tree`)
)

// targetError returns the error for a bad argument that has the schema of one of those, and otherwise nil.
func targetError(s *jsonschema.Schema) error {
	switch {
	case s.Properties["state_id"] == nil:
		return nil
	case s.Properties["x"] == nil:
		return errNoElement
	}
	return errBadTarget
}

func decodeStrictly[V any](data []byte, v *V) bool {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	return decoder.Decode(v) == nil
}

func (t *target) UnmarshalJSON(data []byte) error {
	type plain target
	if !decodeStrictly(data, (*plain)(t)) {
		return errBadTarget
	}
	isPixel := t.X != nil && t.Y != nil && t.Index == nil && t.StateID == "" && (t.Space == "" || t.Space == "raster" || t.Space == "screen" && t.RasterID == "")
	if !isPixel && (t.Index == nil || *t != target{Index: t.Index, StateID: t.StateID}) {
		return errBadTarget
	}
	return nil
}

func (e *element) UnmarshalJSON(data []byte) error {
	type plain element
	if !decodeStrictly(data, (*plain)(e)) || e.Index == nil {
		return errNoElement
	}
	return nil
}

// get returns nil for a nil target.
func (t *target) get() desktop.Target {
	switch {
	case t == nil:
		return nil
	case t.Index != nil:
		return element{t.Index, t.StateID}.get()
	case t.Space == "screen":
		return desktop.ScreenPixel{X: whole(*t.X), Y: whole(*t.Y)}
	}
	return desktop.Pixel{X: whole(*t.X), Y: whole(*t.Y), Capture: t.RasterID}
}

func (e element) get() desktop.Element { return desktop.Element{Index: *e.Index, Tree: e.StateID} }

// whole keeps a number that is far outside any screen from overflowing.
func whole(n float64) int { return int(math.Floor(max(min(n, 1e6), -1e6))) }

// box is a rectangle.
type box struct {
	X      float64 `json:"x"`
	Y      float64 `json:"y"`
	Width  float64 `json:"width"`
	Height float64 `json:"height"`
}

func boxOf(r image.Rectangle) box {
	return box{float64(r.Min.X), float64(r.Min.Y), float64(r.Dx()), float64(r.Dy())}
}

// get returns a rectangle that is empty, and not zero, for a size that is not positive.
func (b box) get() image.Rectangle {
	if b.Width < 1 || b.Height < 1 {
		return image.Rectangle{Min: image.Pt(1, 1)}
	}
	return image.Rect(0, 0, whole(b.Width), whole(b.Height)).Add(image.Pt(whole(b.X), whole(b.Y)))
}

// appRef selects applications.
type appRef struct {
	Name     string `json:"name,omitempty"`
	PID      int    `json:"pid,omitempty"`
	WindowID uint32 `json:"window_id,omitempty"`
}

// UnmarshalJSON takes no misspelt field for all applications.
func (a *appRef) UnmarshalJSON(data []byte) error {
	type plain appRef
	if !decodeStrictly(data, (*plain)(a)) {
		return badArgs("app_ref: want an object with name, pid or window_id")
	}
	return nil
}

func (a appRef) get() desktop.App { return desktop.App{Name: a.Name, PID: a.PID, Window: a.WindowID} }
