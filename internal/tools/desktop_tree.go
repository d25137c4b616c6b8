package tools

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/berth-sh/berth/desktop"
	"github.com/berth-sh/berth/provider"
)

type treeQuery struct {
	App    appRef `json:"app_ref,omitzero"`
	Query  string `json:"query,omitempty"   jsonschema:"part of a name or value"`
	Role   string `json:"role,omitempty"`
	Detail string `json:"detail,omitempty"`
	onComputer
}

func (q treeQuery) get() desktop.Query {
	return desktop.Query{App: q.App.get(), Text: q.Query, Role: q.Role, Full: q.Detail == "full"}
}

// findArgs is a query that would not find everything.
type findArgs struct{ treeQuery }

func (q findArgs) check() error {
	if q.Query == "" && q.Role == "" {
		return badArgs("give query, role or both")
	}
	return nil
}

var details = oneOf("detail", "compact", "full")

type elementInfo struct {
	Index   int      `json:"index"`
	Depth   int      `json:"depth,omitempty"`
	Role    string   `json:"role"`
	Name    string   `json:"name,omitempty"`
	Value   string   `json:"value,omitempty"`
	States  []string `json:"states,omitempty"`
	Actions []string `json:"actions,omitempty"`
	Frame   box      `json:"frame,omitzero"`
}

type treeResult struct {
	StateID  string        `json:"state_id"`
	Total    int           `json:"total"`
	Elements []elementInfo `json:"elements"`
	// NextOffset is zero on the last page.
	NextOffset int   `json:"next_offset,omitempty"`
	Removed    []int `json:"removed,omitempty"`
	done
}

const maxElements = 200

func (s seat) page(t *desktop.Tree, offset, limit int, withFrames bool) treeResult {
	r := treeResult{StateID: t.ID, Total: len(t.Elements), Elements: []elementInfo{}, Removed: t.Removed}
	room := s.budget(fileBudget)
	for i, e := range t.Elements[min(offset, len(t.Elements)):] {
		info := elementInfo{Index: e.Index, Depth: e.Depth, Role: e.Role, Name: e.Name, Value: e.Value, States: e.States, Actions: e.Actions}
		if withFrames {
			info.Frame = boxOf(e.Frame)
		}
		if room -= len(encode(info)); i == limit || room < 0 && i > 0 {
			r.NextOffset = offset + i
			break
		}
		r.Elements = append(r.Elements, info)
	}
	s.notes = append(s.notes, t.Gaps[:min(len(t.Gaps), 10)]...)
	return r
}

type appStateArgs struct {
	treeQuery
	Limit  int    `json:"limit,omitempty"`
	Offset int    `json:"offset,omitempty"`
	Since  string `json:"since,omitempty" jsonschema:"a state_id, to get only what has changed"`
}

func appStateTool() *Tool {
	return onDesktop(Tool{
		Name: "get_app_state", Title: "Read the accessibility tree", ReadOnly: true, Local: true,
		Description: "Read the accessibility tree of all applications or of one, which is cheaper and more exact than a screenshot. An element keeps its index, and is a target. " +
			"Full detail adds frames, and hidden elements such as closed menus' items.",
	}, func(ctx context.Context, s seat, args appStateArgs) (r treeResult, _ error) {
		q := args.get()
		q.Since = args.Since
		t, err := s.Tree(ctx, q)
		if err != nil {
			return r, err
		}
		return s.page(t, args.Offset, cmp.Or(args.Limit, maxElements), q.Full), nil
	}, details, between("limit", 1, maxElements), atLeast("offset", 0))
}

const maxFoundElements = 50

func findTool() *Tool {
	return onDesktop(Tool{
		Name: "find_elements", Title: "Find elements", ReadOnly: true, Local: true,
		Description: `Find elements by text, by a role such as "button", "entry", "link" or "menu item", or by both. Frames are in screen pixels.`,
	}, func(ctx context.Context, s seat, args findArgs) (r treeResult, _ error) {
		t, err := s.Tree(ctx, args.get())
		if err != nil {
			return r, err
		}
		return s.page(t, 0, maxFoundElements, true), nil
	}, details)
}

type waitForArgs struct {
	findArgs
	State   string  `json:"state,omitempty"`
	Timeout float64 `json:"timeout_seconds,omitempty" jsonschema:"default 10"`
}

func waitForTool() *Tool {
	return onDesktop(Tool{
		Name: "wait_for", Title: "Wait for an element", ReadOnly: true, Local: true, Description: "Wait until find_elements finds something, or with state absent, nothing.",
	}, func(ctx context.Context, s seat, args waitForArgs) (r treeResult, _ error) {
		limit, state := seconds(cmp.Or(args.Timeout, 10)), cmp.Or(args.State, "present")
		ctx, cancel := context.WithTimeoutCause(ctx, limit, provider.Errorf(codeWaitTimeout, "such an element was not seen to be %s within %v", state, limit))
		defer cancel()
		t, err := s.WaitFor(ctx, args.get(), state == "present")
		if err != nil {
			return r, err
		}
		return s.page(t, 0, maxFoundElements, true), nil
	}, details, oneOf("state", "present", "absent"), between("timeout_seconds", 0, 60))
}

type onElement struct {
	Target element `json:"target"`
	onComputer
}

func focusTool() *Tool {
	return onDesktop(Tool{Name: "focus", Title: "Focus an element", Description: "Bring an element's window forward, and give it the keyboard."},
		func(ctx context.Context, s seat, args onElement) (done, error) {
			return done{}, s.Focus(ctx, args.Target.get())
		})
}

type valueResult struct {
	Value string `json:"value"`
	done
}

// fit cuts a text that is too long for the caller.
func (s seat) fit(text string) string {
	if room := s.budget(fileBudget); len(text) > room {
		s.notes = append(s.notes, fmt.Sprintf("these are the first %d of %d bytes", room, len(text)))
		return strings.ToValidUTF8(text[:room], "")
	}
	return text
}

func getValueTool() *Tool {
	return onDesktop(Tool{Name: "get_value", Title: "Read an element", ReadOnly: true, Local: true, Description: "Read all of an element's text, or its number."},
		func(ctx context.Context, s seat, args onElement) (valueResult, error) {
			value, err := s.Value(ctx, args.Target.get())
			return valueResult{Value: s.fit(value)}, err
		})
}

type setValueArgs struct {
	onElement
	Value string `json:"value"`
}

func setValueTool() *Tool {
	return onDesktop(Tool{Name: "set_value", Title: "Set an element's value", Description: "Replace an element's text or number, or pick a combo box's option."},
		func(ctx context.Context, s seat, args setValueArgs) (done, error) {
			return done{}, s.SetValue(ctx, args.Target.get(), args.Value)
		})
}

type selectArgs struct {
	onElement
	Range *struct {
		Start int `json:"start"`
		End   int `json:"end"`
	} `json:"range,omitempty"`
}

func selectTool() *Tool {
	return onDesktop(Tool{Name: "select_text", Title: "Select text", Description: "Select a range of an element's characters, by default all. An empty one places the caret."},
		func(ctx context.Context, s seat, args selectArgs) (done, error) {
			start, end := 0, -1
			if args.Range != nil {
				if start, end = args.Range.Start, args.Range.End; start < 0 || end < start {
					return done{}, badArgs("range: want a start from 0 up, and an end that is not before it")
				}
			}
			return done{}, s.Select(ctx, args.Target.get(), start, end)
		})
}

type performArgs struct {
	onElement
	Action string `json:"action,omitempty"`
}

func performTool() *Tool {
	return onDesktop(Tool{Name: "perform_action", Title: "Use an element", Description: "Do one of an element's actions, by default its first."},
		func(ctx context.Context, s seat, args performArgs) (done, error) {
			return done{}, s.Perform(ctx, args.Target.get(), args.Action)
		})
}
