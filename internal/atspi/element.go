package atspi

import (
	"context"
	"errors"
	"fmt"
	"image"
	"slices"
	"strconv"
	"strings"

	"github.com/godbus/dbus/v5"
)

// Info is what an element is.
type Info struct {
	Element
	Role, Name string
	State      State

	interfaces []string
	children   int32
}

// maxShown bounds a name, and a value in a tree, in characters.
const maxShown = 200

// Inspect fails if the element has gone.
func (e Element) Inspect(ctx context.Context) (Info, error) {
	state, err := e.State(ctx)
	if err != nil {
		return Info{}, err
	}
	return e.inspect(ctx, state)
}

func (e Element) inspect(ctx context.Context, state State) (i Info, err error) {
	if i = (Info{Element: e, State: state}); state.Has(Defunct) {
		return i, errors.New("the element has gone")
	}
	if i.Role, err = call[string](ctx, e, "Accessible.GetRoleName"); err != nil {
		return i, err
	}
	if i.interfaces, err = call[[]string](ctx, e, "Accessible.GetInterfaces"); err != nil {
		return i, err
	}
	if i.children, err = get[int32](ctx, e, "Accessible", "ChildCount"); err != nil {
		return i, err
	}
	name, err := get[string](ctx, e, "Accessible", "Name")
	i.Role, i.Name = roleName(i.Role), shorten(strings.TrimSpace(name))
	return i, err
}

// roleName returns the one name of a role that toolkits and their versions call differently.
func roleName(role string) string {
	if role = strings.ReplaceAll(strings.ToLower(role), "_", " "); role == "push button" {
		return "button"
	}
	return role
}

func shorten(text string) string {
	if all := []rune(text); len(all) > maxShown {
		return string(all[:maxShown]) + "…"
	}
	return text
}

func (i Info) has(name string) bool { return slices.Contains(i.interfaces, prefix+name) }

// Frame returns where the element is on the screen, or nothing.
func (i Info) Frame(ctx context.Context) image.Rectangle {
	const onScreen, far = uint32(0), 1 << 20
	if !i.has("Component") {
		return image.Rectangle{}
	}
	box, err := call[struct{ X, Y, Width, Height int32 }](ctx, i.Element, "Component.GetExtents", onScreen)
	if err != nil || box.Width <= 0 || box.Height <= 0 || box.X < -far || box.Y < -far {
		return image.Rectangle{}
	}
	return image.Rect(0, 0, int(box.Width), int(box.Height)).Add(image.Pt(int(box.X), int(box.Y)))
}

// Value returns the element's number, or up to limit characters of its text.
func (i Info) Value(ctx context.Context, limit int) (string, error) {
	switch {
	case i.IsChoice():
		return i.chosen(ctx), nil
	case i.has("Value") && !i.State.Has(Editable):
		number, err := get[float64](ctx, i.Element, "Value", "CurrentValue")
		return strconv.FormatFloat(number, 'g', -1, 64), err
	case i.has("Text"):
		count, err := get[int32](ctx, i.Element, "Text", "CharacterCount")
		if err != nil || count <= 0 {
			return "", err
		}
		text, err := call[string](ctx, i.Element, "Text.GetText", int32(0), min(count, int32(limit)))
		return strings.ReplaceAll(text, "\ufffc", ""), err // that stands for a child
	}
	return "", nil
}

// IsChoice reports whether the element's value is one of the options below it.
func (i Info) IsChoice() bool { return i.Role == "combo box" && !i.State.Has(Editable) }

// chosen asks the element, as GTK has it, and then its list, as a browser does.
func (i Info) chosen(ctx context.Context) string {
	lists, _ := i.Element.children(ctx)
	for _, list := range append([]Element{i.Element}, lists[:min(len(lists), 1)]...) {
		if option, err := call[reference](ctx, list, "Selection.GetSelectedChild", int32(0)); err == nil && option.Path != nullPath {
			name, _ := get[string](ctx, Element{i.bus, option.Owner, option.Path}, "Accessible", "Name")
			return name
		}
	}
	return ""
}

// ErrNoSetter says that only the keyboard can change an element's value.
var ErrNoSetter = errors.New("it has no value that can be set")

// SetValue replaces the element's text or number.
func (i Info) SetValue(ctx context.Context, value string) error {
	switch {
	case i.has("EditableText") && i.State.Has(Editable):
		return i.do(ctx, "EditableText.SetTextContents", value)
	case i.has("Value") && !i.State.Has(Editable):
		number, err := strconv.ParseFloat(value, 64)
		if err != nil {
			return fmt.Errorf("it takes a number, and not %.40q", value)
		}
		return i.send(ctx, "org.freedesktop.DBus.Properties.Set", prefix+"Value", "CurrentValue", dbus.MakeVariant(number)).Err
	}
	return ErrNoSetter
}

// do is for a method that says whether it has worked.
func (e Element) do(ctx context.Context, method string, args ...any) error {
	done, err := call[bool](ctx, e, method, args...)
	if err == nil && !done {
		err = errors.New("the program refused")
	}
	return err
}

// Select selects the characters from start up to end, or up to the last if end is negative.
func (i Info) Select(ctx context.Context, start, end int) error {
	if !i.has("Text") {
		return errors.New("it has no text")
	}
	count, err := get[int32](ctx, i.Element, "Text", "CharacterCount")
	if end < 0 {
		end = int(count)
	}
	switch {
	case err != nil:
		return err
	case start < 0 || start > end || end > int(count):
		return fmt.Errorf("it has %d characters, and so none from %d to %d", count, start, end)
	case start == end:
		return i.do(ctx, "Text.SetCaretOffset", int32(start))
	}
	if selections, _ := call[int32](ctx, i.Element, "Text.GetNSelections"); selections > 0 {
		return i.do(ctx, "Text.SetSelection", int32(0), int32(start), int32(end))
	}
	return i.do(ctx, "Text.AddSelection", int32(start), int32(end))
}

// Actions names what the element can do, its default first.
func (i Info) Actions(ctx context.Context) (names []string) {
	const most = 16
	if !i.has("Action") {
		return nil
	}
	count, _ := get[int32](ctx, i.Element, "Action", "NActions")
	for n := range min(count, most) {
		name, _ := call[string](ctx, i.Element, "Action.GetName", n)
		names = append(names, shorten(name))
	}
	return names
}

// Perform does the action with an index in Actions.
func (i Info) Perform(ctx context.Context, action int) error {
	return i.do(ctx, "Action.DoAction", int32(action))
}

// Focus gives the element its window's keyboard.
func (i Info) Focus(ctx context.Context) error { return i.do(ctx, "Component.GrabFocus") }

// Edge is a place in a view, by AT-SPI's numbers.
type Edge uint32

// The places.
const (
	TopEdge    Edge = 2
	BottomEdge Edge = 3
	Anywhere   Edge = 6
)

// ScrollTo asks the program to show the element.
func (i Info) ScrollTo(ctx context.Context, edge Edge) error {
	return i.do(ctx, "Component.ScrollTo", uint32(edge))
}

// At returns the innermost element at a point of the screen, which is e if it knows of none.
func (e Element) At(ctx context.Context, p image.Point) Element {
	const onScreen = uint32(0)
	for range maxDepth {
		inner, err := call[reference](ctx, e, "Component.GetAccessibleAtPoint", int32(p.X), int32(p.Y), onScreen)
		if err != nil || inner.Path == nullPath || inner.Path == e.Path {
			break
		}
		e = Element{e.bus, inner.Owner, inner.Path}
	}
	return e
}

// Within reports whether e is other, or is below it.
func (e Element) Within(ctx context.Context, other Element) bool {
	for depth, ok := 0, true; ok && depth < maxDepth; depth++ {
		if e == other {
			return true
		}
		e, ok, _ = e.Parent(ctx)
	}
	return false
}
