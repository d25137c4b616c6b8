package desk

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/internal/xdisplay"
	"github.com/berth-sh/berth/provider"
)

type window = xdisplay.Window

func onWire(windows ...window) (all []deskwire.Window) {
	for _, w := range windows {
		all = append(all, deskwire.Window{
			ID: w.ID, Title: w.Title, App: cmp.Or(w.Class, w.Instance), PID: w.PID, Frame: w.Frame, Active: w.Active, Minimized: w.Minimized,
		})
	}
	return all
}

func filter(windows []window, keep func(window) bool) []window {
	return slices.DeleteFunc(slices.Clone(windows), func(w window) bool { return !keep(w) })
}

// isCalled reports whether a window's program has a name, or is of that kind.
func isCalled(w window, name string) bool {
	comm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", w.PID))
	return slices.ContainsFunc(programNames(name), func(name string) bool {
		const kept = 15 // by the kernel
		name = filepath.Base(name)
		return strings.EqualFold(name, w.Class) || strings.EqualFold(name, w.Instance) || name[:min(len(name), kept)]+"\n" == string(comm)
	})
}

func ofProgram(windows []window, app deskwire.App) []window {
	return filter(windows, func(w window) bool {
		return (app.PID == 0 || w.PID == app.PID) && (app.Window == 0 || w.ID == app.Window) && (app.Name == "" || isCalled(w, app.Name))
	})
}

// selectWindows takes a name for a part of a title, unless a program has it.
func selectWindows(windows []window, app deskwire.App) []window {
	if named := ofProgram(windows, app); len(named) > 0 {
		return named
	}
	return filter(ofProgram(windows, deskwire.App{PID: app.PID, Window: app.Window}), func(w window) bool {
		return strings.Contains(strings.ToLower(w.Title), strings.ToLower(app.Name))
	})
}

// windowsOf returns at least one, unless app is zero.
func (d *desktop) windowsOf(app deskwire.App) ([]window, error) {
	all, err := d.display.Windows()
	if err != nil || app == (deskwire.App{}) {
		return all, err
	}
	if found := selectWindows(all, app); len(found) > 0 {
		return found, nil
	}
	return nil, notFound(all)
}

func notFound(open []window) error {
	var names []string
	for _, w := range onWire(open...) {
		names = append(names, fmt.Sprintf("%s (pid %d)", w.App, w.PID))
	}
	slices.Sort(names)
	return provider.Errorf(deskwire.AppNotFound, "no such application has a window; open are: %s", cmp.Or(strings.Join(slices.Compact(names), ", "), "none"))
}

func (v *visitor) listWindows(_ context.Context, r request) (reply, error) {
	windows, err := v.windowsOf(r.App)
	return reply{Windows: onWire(windows...)}, err
}

func (v *visitor) setFrame(ctx context.Context, r request) (reply, error) {
	windows, err := v.windowsOf(r.App)
	if err != nil {
		return reply{}, err
	} else if len(windows) == 0 {
		return reply{}, notFound(nil)
	}
	w, ok := v.display.SetFrame(ctx, windows[0].ID, r.Region)
	if !ok {
		return reply{}, provider.Errorf(deskwire.AppNotFound, "the window has closed")
	}
	return reply{Windows: onWire(w)}, nil
}

// activate leaves alone a window that has the keyboard, whose menus would close.
func (d *desktop) activate(ctx context.Context, w window) error {
	switch {
	case w.Active:
	case d.display.PopupOpen():
		return errPopupOpen
	case !d.display.Activate(ctx, w.ID):
		return provider.Errorf(deskwire.WindowNotActive, "the window %q does not take the keyboard; a dialog may be waiting for an answer", w.Title)
	default:
		d.display.AwaitProgram(ctx, w.ID)
	}
	return nil
}

var errPopupOpen = provider.Errorf(deskwire.PopupOpen, "a menu or popup is open, and would take this; choose from it, or press Escape")
