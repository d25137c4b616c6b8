package tools

import (
	"cmp"
	"context"
	"errors"

	"github.com/berth-sh/berth/desktop"
	"github.com/berth-sh/berth/internal/xdisplay"
)

var (
	buttons    = map[string]desktop.Button{"": desktop.Left, "left": desktop.Left, "middle": desktop.Middle, "right": desktop.Right}
	directions = map[string]desktop.Direction{"up": desktop.ScrollUp, "down": desktop.ScrollDown, "left": desktop.ScrollLeft, "right": desktop.ScrollRight}
)

type clickArgs struct {
	Target *target `json:"target"`
	Button string  `json:"button,omitempty"`
	Clicks int     `json:"clicks,omitempty"`
	onComputer
}

func clickTool() *Tool {
	return onDesktop(Tool{
		Name: "click", Title: "Click",
		Description: `Click a target: {x, y} in pixels of the latest capture (or with space "screen", of the screen), or {index} of an element from get_app_state or find_elements. ` +
			"raster_id or state_id makes sure of the capture or tree.",
	}, func(ctx context.Context, s seat, args clickArgs) (done, error) {
		return done{}, s.Click(ctx, args.Target.get(), buttons[args.Button], cmp.Or(args.Clicks, 1))
	}, oneOf("button", "left", "middle", "right"), between("clicks", 1, 3))
}

type pointerArgs struct {
	Action string  `json:"action"`
	Target *target `json:"target,omitempty"`
	Button string  `json:"button,omitempty"`
	onComputer
}

func pointerTool() *Tool {
	return onDesktop(Tool{
		Name: "pointer", Title: "Move the pointer", Description: "Move the pointer, or press or release a button. Any failed call releases it.",
	}, func(ctx context.Context, s seat, args pointerArgs) (done, error) {
		switch at := args.Target.get(); {
		case args.Action == "down":
			defer s.set.pressed.Store(s.machine.ID, true)
			return done{}, s.Press(ctx, at, buttons[args.Button])
		case args.Action == "up":
			return done{}, s.Release(ctx, at, buttons[args.Button])
		case at == nil:
			return done{}, errBadTarget
		default:
			return done{}, s.Move(ctx, at)
		}
	}, oneOf("action", "move", "down", "up"), oneOf("button", "left", "middle", "right"))
}

type dragArgs struct {
	From *target `json:"from_target"`
	To   *target `json:"to"`
	onComputer
}

func dragTool() *Tool {
	return onDesktop(Tool{Name: "left_click_drag", Title: "Drag", Description: "Drag from one target to another."},
		func(ctx context.Context, s seat, args dragArgs) (done, error) {
			return done{}, s.Drag(ctx, args.From.get(), args.To.get())
		})
}

type scrollArgs struct {
	Target    *target `json:"target,omitempty"`
	Direction string  `json:"direction"`
	Amount    int     `json:"amount,omitempty" jsonschema:"notches; default 3"`
	onComputer
}

func scrollTool() *Tool {
	return onDesktop(Tool{Name: "scroll", Title: "Scroll", Description: "Turn the wheel over a target, or where the pointer is."},
		func(ctx context.Context, s seat, args scrollArgs) (done, error) {
			return done{}, s.Scroll(ctx, args.Target.get(), directions[args.Direction], cmp.Or(args.Amount, 3))
		}, oneOf("direction", "up", "down", "left", "right"), between("amount", 1, 100))
}

// focus does nothing for nil.
func (s seat) focus(ctx context.Context, e *element) error {
	if e == nil {
		return nil
	}
	return s.Focus(ctx, e.get())
}

type typeArgs struct {
	Text       string   `json:"text"`
	PressEnter bool     `json:"press_enter,omitempty"`
	Target     *element `json:"target,omitempty"`
	onComputer
}

func (args typeArgs) check() error {
	_, err := xdisplay.ParseText(args.Text)
	return err
}

func typeTool() *Tool {
	return onDesktop(Tool{Name: "type", Title: "Type text", Description: "Type any text into what has the keyboard, or into an element. A newline presses Return."},
		func(ctx context.Context, s seat, args typeArgs) (done, error) {
			if args.PressEnter {
				args.Text += "\n"
			}
			if err := s.focus(ctx, args.Target); err != nil {
				return done{}, err
			}
			return done{}, s.Type(ctx, args.Text)
		})
}

type keyArgs struct {
	Chord    string   `json:"chord"`
	Repeat   int      `json:"repeat,omitempty"`
	Duration float64  `json:"duration,omitempty" jsonschema:"seconds to hold it"`
	Target   *element `json:"target,omitempty"`
	onComputer
}

func (args keyArgs) check() error {
	if args.Repeat > 1 && args.Duration != 0 {
		return errors.New("give repeat or duration, and not both")
	}
	_, err := xdisplay.ParseChord(args.Chord)
	return err
}

func keyTool() *Tool {
	return onDesktop(Tool{Name: "key", Title: "Press keys", Description: `Press a chord, such as "enter", "ctrl+s" or "alt+f4", in what has the keyboard or in an element.`},
		func(ctx context.Context, s seat, args keyArgs) (done, error) {
			if err := s.focus(ctx, args.Target); err != nil {
				return done{}, err
			}
			if args.Duration != 0 {
				return done{}, s.Hold(ctx, args.Chord, seconds(args.Duration))
			}
			return done{}, s.Key(ctx, args.Chord, cmp.Or(args.Repeat, 1))
		}, between("repeat", 1, 100), between("duration", 0.05, 30))
}

type clipboardArgs struct {
	Action string  `json:"action"`
	Text   *string `json:"text,omitempty"`
	onComputer
}

type clipboardResult struct {
	Text *string `json:"text,omitempty"`
	done
}

func clipboardTool() *Tool {
	return onDesktop(Tool{Name: "clipboard", Title: "Use the clipboard", Local: true, savesItself: true, Description: "Read or write the text on the computer's clipboard."},
		func(ctx context.Context, s seat, args clipboardArgs) (r clipboardResult, _ error) {
			switch {
			case args.Action == "read":
				text, err := s.Clipboard(ctx)
				return clipboardResult{Text: new(s.fit(text))}, err
			case args.Text == nil:
				return r, badArgs("text: it is missing")
			}
			return r, s.SetClipboard(ctx, *args.Text)
		}, oneOf("action", "read", "write"))
}
