package desk

import (
	"context"
	"errors"
	"fmt"
	"image"
	"slices"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/atspi"
	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/internal/xdisplay"
)

// reach brings an element into view, and returns a point at which the pointer is on it.
func (v *visitor) reach(ctx context.Context, ref *deskwire.Ref) (image.Point, error) {
	info, err := v.recheck(ctx, ref)
	if err != nil {
		return image.Point{}, err
	}
	top, err := v.bringForward(ctx, ref, info)
	if err != nil {
		return image.Point{}, err
	}
	shown := v.shownPart(ctx, info)
	if shown.Empty() && isInMenu(info) {
		shown = v.openMenus(ctx, info, maxMenuDepth)
	}
	if shown.Empty() && info.ScrollTo(ctx, atspi.Anywhere) == nil {
		shown = v.awaitShown(ctx, info)
	}
	if shown.Empty() {
		return image.Point{}, stale(ref, "is not on the screen")
	}
	// A menu's own items and titles work while it is open. Others would be covered, or only close it.
	mayBeInPopup := top.Role == "window" || slices.Contains([]string{"list item", "table cell"}, info.Role)
	if covered := v.display.InPopup(centre(shown)); !isInMenu(info) && (covered && !mayBeInPopup || !covered && v.display.PopupOpen()) {
		return image.Point{}, errPopupOpen
	}
	if isInMenu(info) || mayBeInPopup || !isBrowser(ctx, info.Element) {
		return centre(shown), nil
	}
	return v.uncover(ctx, ref, top, info, shown)
}

// stillShown is for an element that was reached before another, which may have scrolled it away.
func (d *desktop) stillShown(ctx context.Context, ref *deskwire.Ref) (image.Point, error) {
	info, err := d.find(ctx, ref)
	if err != nil {
		return image.Point{}, err
	}
	shown := d.shownPart(ctx, info)
	if shown.Empty() {
		err = failed(ref, errors.New("it is not on the screen together with the start; hold the button down, and scroll"))
	}
	return centre(shown), err
}

func isBrowser(ctx context.Context, e atspi.Element) bool {
	return slices.Contains([]string{"chromium", "gecko"}, e.Toolkit(ctx))
}

// uncover looks for a point of a page's element, which may wrap over lines, be clipped, or lie under a banner.
func (d *desktop) uncover(ctx context.Context, ref *deskwire.Ref, top, info atspi.Info, shown image.Rectangle) (image.Point, error) {
	hit := func(p image.Point) atspi.Element {
		// Chromium answers with a guess, and asks the page for the next time.
		top.At(ctx, p)
		_ = xdisplay.Pause(ctx, 25*time.Millisecond) // the next call fails if ctx has ended
		return top.At(ctx, p)
	}
	var over atspi.Info
	for _, edge := range []atspi.Edge{atspi.Anywhere, atspi.TopEdge, atspi.BottomEdge} {
		if edge != atspi.Anywhere {
			if info.ScrollTo(ctx, edge) != nil || xdisplay.Pause(ctx, treeLag) != nil {
				break
			}
			shown = d.awaitShown(ctx, info)
		}
		in := shown.Inset(3)
		for _, p := range []image.Point{centre(shown), {in.Max.X - 1, in.Min.Y + 2}, {in.Min.X, in.Max.Y - 3}, in.Min, in.Max} {
			if p.In(shown) && hit(p).Within(ctx, info.Element) {
				return p, nil
			}
		}
		// A control is often hidden under its label, and plain text takes no hits of its own.
		over, _ = hit(centre(shown)).Inspect(ctx)
		if !shown.Empty() && (over.Role == "label" || over.Name == info.Name && info.Name != "" || !info.State.Has(atspi.Focusable) && info.Within(ctx, over.Element)) {
			return centre(shown), nil
		}
	}
	return image.Point{}, failed(ref, fmt.Errorf("the %s %q is over it; deal with that first, or perform its action, which needs no pointer", over.Role, over.Name))
}

func centre(r image.Rectangle) image.Point { return r.Min.Add(r.Size().Div(2)) }

func isInMenu(info atspi.Info) bool { return strings.Contains(info.Role, "menu") }

// bringForward activates the window that has an element, and returns that.
func (d *desktop) bringForward(ctx context.Context, ref *deskwire.Ref, info atspi.Info) (top atspi.Info, _ error) {
	element, err := info.TopLevel(ctx)
	if err == nil {
		top, err = element.Inspect(ctx)
	}
	if err != nil {
		return top, stale(ref, "has gone")
	}
	all, err := d.display.Windows()
	if err != nil {
		return top, err
	}
	// A popup is none of the window manager's, and two windows may have one title.
	frame, best, bestFit := top.Frame(ctx), window{Active: true}, 0
	for _, w := range ofProgram(all, deskwire.App{PID: info.PID(ctx)}) {
		fit := 0
		if frame == w.Frame || frame == w.Inside {
			fit += 2
		}
		if w.Title != "" && strings.HasPrefix(top.Name, w.Title) {
			fit++
		}
		if fit > bestFit {
			best, bestFit = w, fit
		}
	}
	return top, d.activate(ctx, best)
}

func (d *desktop) shownPart(ctx context.Context, info atspi.Info) image.Rectangle {
	if state, _ := info.Element.State(ctx); !state.Has(atspi.Showing) {
		return image.Rectangle{}
	}
	return info.Frame(ctx).Intersect(d.screen())
}

// poll gives done a while to hold. Not every toolkit sends events for what it asks.
func poll(ctx context.Context, done func() bool) bool {
	for deadline := time.Now().Add(2 * time.Second); !done(); {
		if time.Now().After(deadline) || xdisplay.Pause(ctx, 15*time.Millisecond) != nil {
			return false
		}
	}
	return true
}

// awaitShown returns an element's place once it has stopped moving, or nothing.
func (d *desktop) awaitShown(ctx context.Context, info atspi.Info) (shown image.Rectangle) {
	poll(ctx, func() bool {
		before := shown
		shown = d.shownPart(ctx, info)
		return !shown.Empty() && shown == before
	})
	return shown
}

const maxMenuDepth = 8

// openMenus clicks on those that lead to an item, as a user would.
func (v *visitor) openMenus(ctx context.Context, item atspi.Info, depth int) (shown image.Rectangle) {
	parent, ok, _ := item.Parent(ctx)
	if shown = v.shownPart(ctx, item); !shown.Empty() || !ok || depth == 0 {
		return shown
	}
	menu, err := parent.Inspect(ctx)
	if err != nil || menu.Role != "menu" && menu.Role != "combo box" {
		return shown
	}
	title := v.openMenus(ctx, menu, depth-1)
	if title.Empty() {
		return shown
	}
	// While another is open, the pointer alone opens it, and a click would close it again.
	v.display.Move(centre(title))
	if v.display.AwaitFocused(ctx); v.shownPart(ctx, item).Empty() {
		v.setButton(leftButton, true)
		v.setButton(leftButton, false)
	}
	return v.awaitShown(ctx, item)
}
