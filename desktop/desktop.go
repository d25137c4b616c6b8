// Package desktop sees and drives the screen of a machine that has one: see Desktop in
// [provider.Settings].
//
// A [Desktop] remembers what it has shown, and refuses to act on what may no longer hold: a
// pixel of an earlier screenshot, an element that has changed, or anything at all after the
// machine has restarted. Whenever a call fails, the buttons that it holds are released.
package desktop

import (
	"context"
	"image"

	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/provider"
)

// The kinds of failure, for [errors.Is]. A lost connection gives berth's ErrLost.
const (
	// Unavailable: the machine has no desktop, or lacks that part of one, or it has ended.
	Unavailable = deskwire.Unavailable
	BadArgs     = deskwire.BadArgs
	// ActionFailed: a program did not do what it was asked.
	ActionFailed = deskwire.ActionFailed
	// Timeout: the machine has not answered in 30 s, besides the time that the input takes.
	Timeout provider.Code = "remote_timeout"

	// Restarted, and ObservationRequired if the machine is in another place now, is the error of
	// each action until a screenshot or a tree has been read.
	Restarted           provider.Code = "remote_session_restarted"
	ObservationRequired provider.Code = "computer_observation_required"

	// BadTarget: the target is nil.
	BadTarget provider.Code = "bad_target"
	// NoCapture, CaptureStale and OutsideCapture are for a [Pixel].
	NoCapture      provider.Code = "no_raster"
	CaptureStale   provider.Code = "raster_stale"
	OutsideCapture               = deskwire.OutsideRaster
	// UnknownTree, WrongDesktop, UnknownElement and ElementStale are for an [Element].
	UnknownTree    provider.Code = "unknown_state"
	WrongDesktop   provider.Code = "state_wrong_computer"
	UnknownElement provider.Code = "unknown_element"
	ElementStale                 = deskwire.ElementStale

	AppNotFound = deskwire.AppNotFound
	// PopupOpen: a menu would get the input. WindowNotActive: the window does not come forward.
	PopupOpen       = deskwire.PopupOpen
	WindowNotActive = deskwire.WindowNotActive
)

// Machine is a *berth.Machine.
type Machine interface{ deskwire.Machine }

// Desktop is one caller's view of a machine's. It is safe for concurrent use, and makes one call at a time.
type Desktop struct {
	dial deskwire.Dial
	// turn is held for a call, and guards what follows.
	turn chan struct{}
	// link is nil while there is none. The next one is compared with route and boot.
	link        *link
	route, boot string
	// holding has a bit for each button that is down.
	holding uint8
	// blind is the error of an action, or nil.
	blind error
	seen  observations
}

// New returns a Desktop, which connects when it is first used. It must be closed, before the machine is.
func New(m Machine) *Desktop {
	return &Desktop{dial: deskwire.DialOf(m), turn: make(chan struct{}, 1), seen: newObservations()}
}

// Close releases the buttons that are down, and disconnects. A later call connects again.
func (d *Desktop) Close() {
	d.turn <- struct{}{}
	defer func() { <-d.turn }()
	d.hangUp()
}

// Target is where the pointer is to go: a [Pixel], a [ScreenPixel] or an [Element].
type Target interface {
	spot(*observations) (*deskwire.Spot, error)
}

// Pixel is one of the latest capture, however that is cut and scaled.
type Pixel struct {
	X, Y int
	// Capture, if set, must be the ID of that one.
	Capture string
}

// ScreenPixel is one of the screen itself.
type ScreenPixel image.Point

// App selects applications by all the fields that are set. The zero App is all of them.
type App struct {
	// Name is that of a program, or "browser", "editor" or "terminal". If no program has it, a part of
	// a window's title will do, except to open or to quit.
	Name   string
	PID    int
	Window uint32
}

// Clipboard returns the text that was copied, of up to 1 MiB.
func (d *Desktop) Clipboard(ctx context.Context) (string, error) {
	answer, err := d.do(ctx, call{Request: request{Op: deskwire.ReadClipboard}})
	return answer.Text, err
}

// SetClipboard offers text for pasting, until something else is copied.
func (d *Desktop) SetClipboard(ctx context.Context, text string) error {
	return d.act(ctx, call{Request: request{Op: deskwire.WriteClipboard, Text: text}})
}
