package desktop

import (
	"context"
	"image"

	"github.com/berth-sh/berth/internal/deskwire"
)

// Window is one that the window manager has, which a menu is not.
type Window struct {
	ID         uint32
	Title, App string
	// PID is the machine's number, and zero if the program does not say.
	PID int
	// Frame is in the screen's pixels, with the title bar.
	Frame             image.Rectangle
	Active, Minimized bool
}

func windowsIn(answer reply) []Window {
	windows := make([]Window, len(answer.Windows))
	for i, w := range answer.Windows {
		windows[i] = Window(w)
	}
	return windows
}

// Windows lists an application's, from the top down.
func (d *Desktop) Windows(ctx context.Context, app App) ([]Window, error) {
	answer, err := d.do(ctx, call{Request: request{Op: deskwire.Windows, App: deskwire.App(app)}})
	return windowsIn(answer), err
}

// SetFrame moves and sizes an application's top window, and returns it as its program has let it be.
func (d *Desktop) SetFrame(ctx context.Context, app App, frame image.Rectangle) (Window, error) {
	answer, err := d.do(ctx, call{
		Request: request{Op: deskwire.SetFrame, App: deskwire.App(app), Region: frame}, acts: true,
		invalid: need(!frame.Empty() && frame.In(image.Rect(-maxSide, -maxSide, 2*maxSide, 2*maxSide)), "want a frame that is not empty, and is near the screen"),
	})
	return append(windowsIn(answer), Window{})[0], err
}

// OpenOptions configure [Desktop.Open].
type OpenOptions struct {
	// URL, or a path, is the program's one argument.
	URL string
	// Background leaves the keyboard where it is.
	Background bool
}

// Open starts a program by its name or path, and waits up to 20 s for a window. If it is running
// and there is no URL, it is brought forward. Open returns the program's PID and its window, which
// is nil if it has none yet. The latest capture is discarded.
func (d *Desktop) Open(ctx context.Context, app App, o OpenOptions) (pid int, _ *Window, _ error) {
	answer, err := d.do(ctx, call{
		Request: request{Op: deskwire.Open, App: deskwire.App(app), Text: o.URL, Background: o.Background}, acts: true,
		invalid: need(app != App{} && (o.URL == "" || app == App{Name: app.Name}), "want an application, and only its name if there is a URL"),
		prepare: func(*request) error {
			d.seen.capture = nil
			return nil
		},
	})
	if windows := windowsIn(answer); len(windows) > 0 {
		return answer.PID, &windows[0], err
	}
	return answer.PID, nil, err
}

// Quit asks an application to close its windows, or with force kills it. It waits up to 3 s, and
// returns those that are left, such as one that asks whether to save.
func (d *Desktop) Quit(ctx context.Context, app App, force bool) ([]Window, error) {
	answer, err := d.do(ctx, call{
		Request: request{Op: deskwire.Kill, App: deskwire.App(app), Force: force}, acts: true, invalid: need(app != App{}, "want an application"),
	})
	return windowsIn(answer), err
}
