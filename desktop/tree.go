package desktop

import (
	"context"
	"errors"
	"fmt"
	"image"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/deskwire"
)

// Tree is what applications say that their windows have.
type Tree struct {
	ID string
	// Elements has parents before their children.
	Elements []Element
	// Removed has the indexes of those that have gone since the query's earlier tree.
	Removed []int
	// Gaps says what is missing, and why.
	Gaps []string
}

// Element is one in a Tree. As a target it needs only its Index, and is looked up anew: it is
// followed if it has moved, and refused if it has gone or has another role or name.
type Element struct {
	// Index stays with it from tree to tree. Tree, if set, is the ID of the one to take it from.
	Index int
	Tree  string

	// Depth counts the elements above it that are listed.
	Depth int
	// Role is such as "button", "entry" or "menu item". Name and Value are cut at 200 characters.
	Role, Name, Value string
	// States has words such as "focused", "checked", "disabled" and "hidden".
	States, Actions []string
	// Frame is in the screen's pixels.
	Frame image.Rectangle
}

// Query selects elements by all the fields that are set.
type Query struct {
	App App
	// Text is a part of the name or the value, in any case.
	Text, Role string
	// Full adds those that are hidden, as in a closed menu, or that serve only the layout.
	Full bool
	// Since is the ID of an earlier tree of the same query. Elements that are as they were in that are left out.
	Since string
}

// Tree reads the accessibility trees.
func (d *Desktop) Tree(ctx context.Context, q Query) (*Tree, error) {
	return d.read(ctx, q, func(reply) bool { return true })
}

// read returns nil for a tree that is not wanted, and does not remember that.
func (d *Desktop) read(ctx context.Context, q Query, wanted func(reply) bool) (t *Tree, _ error) {
	before, plain := &seenTree{}, q
	plain.Since = ""
	_, err := d.do(ctx, call{
		Request: request{Op: deskwire.Tree, App: deskwire.App(q.App), Text: q.Text, Role: q.Role, Full: q.Full},
		prepare: func(*request) (err error) {
			if q.Since == "" {
				return nil
			}
			if before, err = d.seen.tree(q.Since); err != nil {
				return err
			}
			return need(before.query == plain, "that tree was read with another query, so the two cannot be compared")
		},
		note: func(answer reply) error {
			if wanted(answer) {
				t, d.blind = d.seen.describe(plain, answer, before), nil
			}
			return nil
		},
	})
	return t, err
}

func (o *observations) describe(q Query, answer reply, before *seenTree) *Tree {
	id, indexes := o.addTree(q, answer.Nodes)
	t := &Tree{ID: id, Gaps: answer.Gaps}
	for i, n := range answer.Nodes {
		if !reflect.DeepEqual(n, before.nodes[indexes[i]]) {
			t.Elements = append(t.Elements, Element{indexes[i], id, n.Depth, n.Role, n.Name, n.Value, n.States, n.Actions, n.Frame})
		}
	}
	for index := range before.nodes {
		if _, still := o.trees[len(o.trees)-1].nodes[index]; !still {
			t.Removed = append(t.Removed, index)
		}
	}
	slices.Sort(t.Removed)
	return t
}

// WaitFor reads the trees until the query finds something, or until it finds nothing if present is false.
// It goes on for as long as ctx does, and its error then says what could not be seen.
func (d *Desktop) WaitFor(ctx context.Context, q Query, present bool) (*Tree, error) {
	var gaps []string
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		t, err := d.read(ctx, q, func(answer reply) bool {
			gaps = answer.Gaps
			// What was not looked at is not known to be absent.
			return len(answer.Nodes) > 0 == present && (present || !answer.Partial)
		})
		switch unopened := errors.Is(err, AppNotFound); {
		case unopened && !present:
			return &Tree{Gaps: []string{err.Error()}}, nil
		case unopened:
			gaps = []string{err.Error()}
		case t != nil || err != nil && ctx.Err() == nil:
			return t, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			if len(gaps) > 0 {
				return nil, fmt.Errorf("%w; %.500s", context.Cause(ctx), strings.Join(gaps, "; "))
			}
			return nil, context.Cause(ctx)
		}
	}
}

// Focus brings an element's window forward, and gives it the keyboard.
func (d *Desktop) Focus(ctx context.Context, e Element) error {
	return d.act(ctx, call{Request: request{Op: deskwire.Focus}, at: e})
}

// Value returns all of an element's text, or its number, or else its name.
func (d *Desktop) Value(ctx context.Context, e Element) (string, error) {
	answer, err := d.do(ctx, call{Request: request{Op: deskwire.Value}, at: e})
	return answer.Text, err
}

// SetValue replaces an element's text or number, in a browser by typing, or picks a combo box's option.
func (d *Desktop) SetValue(ctx context.Context, e Element, value string) error {
	return d.act(ctx, call{Request: request{Op: deskwire.SetValue, Text: value}, at: e, takes: typingTime(value)})
}

// Select selects an element's characters from start up to end, or up to the last if end is negative.
func (d *Desktop) Select(ctx context.Context, e Element, start, end int) error {
	return d.act(ctx, call{Request: request{Op: deskwire.Select, Start: start, End: end}, at: e})
}

// Perform does one of an element's Actions, or its default one if action is empty.
func (d *Desktop) Perform(ctx context.Context, e Element, action string) error {
	return d.act(ctx, call{Request: request{Op: deskwire.Perform, Text: action}, at: e})
}
