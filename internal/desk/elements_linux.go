package desk

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/atspi"
	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/internal/xdisplay"
	"github.com/berth-sh/berth/provider"
)

func stale(ref *deskwire.Ref, what string) error {
	return provider.Errorf(deskwire.ElementStale, "the %s %q %s; look at the tree again", ref.Role, ref.Name, what)
}

func failed(ref *deskwire.Ref, err error) error {
	if _, coded := errors.AsType[provider.Code](err); err == nil || coded {
		return err
	}
	return fmt.Errorf("the %s %q: %w", ref.Role, ref.Name, err)
}

// find returns an element as it is now. It may have another name.
func (d *desktop) find(ctx context.Context, ref *deskwire.Ref) (atspi.Info, error) {
	bus, err := d.trees()
	if err != nil {
		return atspi.Info{}, err
	}
	element := bus.Element(ref.Bus, ref.Path)
	d.awaitTree(ctx, element)
	info, err := element.Inspect(ctx)
	switch {
	case errors.Is(err, atspi.ErrSilent):
		return info, failed(ref, err)
	case err != nil || info.Role != ref.Role:
		return info, stale(ref, "has gone")
	}
	return info, nil
}

// recheck is find before an action, for which "Delete" must not have taken the place of "Save".
func (d *desktop) recheck(ctx context.Context, ref *deskwire.Ref) (atspi.Info, error) {
	d.settle(ctx)
	info, err := d.find(ctx, ref)
	if err == nil && info.Name != ref.Name {
		err = stale(ref, fmt.Sprintf("is now called %q", info.Name))
	}
	return info, err
}

func elementOf(r request) (*deskwire.Ref, error) {
	if r.At == nil || r.At.Element == nil {
		return nil, provider.Errorf(deskwire.BadArgs, "%s needs an element", r.Op)
	}
	return r.At.Element, nil
}

// act does something with r's element, if that is still what it was.
func (v *visitor) act(ctx context.Context, r request, work func(*deskwire.Ref, atspi.Info) error) (reply, error) {
	ref, err := elementOf(r)
	if err != nil {
		return reply{}, err
	}
	info, err := v.recheck(ctx, ref)
	if err == nil {
		err = failed(ref, work(ref, info))
	}
	return reply{}, err
}

func (v *visitor) focus(ctx context.Context, r request) (reply, error) {
	return v.act(ctx, r, func(ref *deskwire.Ref, info atspi.Info) error { return v.giveKeyboard(ctx, ref, info) })
}

func (d *desktop) giveKeyboard(ctx context.Context, ref *deskwire.Ref, info atspi.Info) error {
	if d.display.PopupOpen() && !isInMenu(info) {
		return errPopupOpen
	}
	if top, err := d.bringForward(ctx, ref, info); err != nil || top.Element == info.Element {
		return err
	}
	focused := func() bool {
		state, _ := info.Element.State(ctx)
		return state.Has(atspi.Focused)
	}
	if focused() {
		return nil // asking again would select all its text
	}
	if err := info.Focus(ctx); err != nil {
		return fmt.Errorf("it does not take the keyboard: %w", err)
	}
	// A browser answers before its page has heard.
	if !poll(ctx, focused) {
		return errors.New("it does not take the keyboard")
	}
	return nil
}

func (v *visitor) value(ctx context.Context, r request) (reply, error) {
	ref, err := elementOf(r)
	if err != nil {
		return reply{}, err
	}
	info, err := v.find(ctx, ref)
	if err != nil {
		return reply{}, err
	}
	text, err := info.Value(ctx, deskwire.MaxText)
	if !info.State.Has(atspi.Editable) && !info.IsChoice() {
		text = cmp.Or(text, info.Name)
	}
	return reply{Text: text}, failed(ref, err)
}

func (v *visitor) setValue(ctx context.Context, r request) (reply, error) {
	return v.act(ctx, r, func(ref *deskwire.Ref, info atspi.Info) error {
		if info.IsChoice() {
			return v.choose(ctx, info, r.Text)
		}
		err := info.SetValue(ctx, r.Text)
		if !errors.Is(err, atspi.ErrNoSetter) || !info.State.Has(atspi.Editable) {
			return err
		}
		keys, err := xdisplay.ParseText(r.Text)
		if err != nil {
			return &provider.Error{Code: deskwire.BadArgs, Err: err}
		}
		if strings.Contains(r.Text, "\t") || strings.ContainsAny(r.Text, "\r\n") && !info.State.Has(atspi.MultiLine) {
			return errors.New("its value has to be typed, and a tab or a new line would leave it")
		}
		if err := v.giveKeyboard(ctx, ref, info); err != nil {
			return err
		}
		for _, chord := range []string{"ctrl+a", "backspace"} {
			keys, _ := xdisplay.ParseChord(chord)
			if err := v.display.Chord(ctx, keys, 1, 0); err != nil {
				return err
			}
		}
		return v.display.Type(ctx, keys)
	})
}

func (v *visitor) choose(ctx context.Context, box atspi.Info, name string) error {
	var names []string
	for _, option := range (&atspi.Walk{Filter: atspi.Filter{Role: "menu item", Full: true}}).Below(ctx, box.Element) {
		if names = append(names, option.Name); option.Name == name {
			_, err := v.click(ctx, request{At: &deskwire.Spot{Element: new(refTo(option.Info))}, Button: leftButton, Count: 1})
			return err
		}
	}
	return provider.Errorf(deskwire.BadArgs, "the combo box has no option %.80q; it has %.500s", name, fmt.Sprintf("%q", names))
}

func (v *visitor) selectText(ctx context.Context, r request) (reply, error) {
	return v.act(ctx, r, func(ref *deskwire.Ref, info atspi.Info) error {
		if info.State.Has(atspi.Focusable) {
			if err := v.giveKeyboard(ctx, ref, info); err != nil {
				return err
			}
		}
		return info.Select(ctx, r.Start, r.End)
	})
}

func (v *visitor) perform(ctx context.Context, r request) (reply, error) {
	return v.act(ctx, r, func(ref *deskwire.Ref, info atspi.Info) error {
		actions := info.Actions(ctx)
		i := slices.IndexFunc(actions, func(name string) bool { return r.Text == "" || strings.EqualFold(name, r.Text) })
		switch {
		case i < 0:
			return provider.Errorf(deskwire.BadArgs, "the %s has no action %q; it has: %s", info.Role, r.Text, cmp.Or(strings.Join(actions, ", "), "none"))
		case !info.State.Has(atspi.Sensitive):
			return errors.New("it is disabled")
		}
		// GTK would run a dialog inside the call, and answer no other until that has closed.
		if actions[i] == "click" && info.Toolkit(ctx) == "gtk" && (info.State.Has(atspi.Showing) || isInMenu(info)) {
			_, err := v.click(ctx, request{At: &deskwire.Spot{Element: ref}, Button: leftButton, Count: 1})
			return err
		}
		defer v.clicked.Store(true)
		return info.Perform(ctx, i)
	})
}
