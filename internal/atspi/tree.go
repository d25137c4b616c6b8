package atspi

import (
	"context"
	"errors"
	"image"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	maxDepth = 100
	// MaxVisited bounds the elements that one walk looks at, and maxChildren those of one table.
	MaxVisited  = 10_000
	maxChildren = 1000
	// atOnce is how many elements are asked about together, since each answer takes a round trip.
	atOnce = 16
)

// Filter says which elements a walk returns.
type Filter struct {
	// Query is a part of the name or the value, in any case.
	Query string
	Role  string
	// Full adds those that are hidden, or serve only the layout.
	Full bool
}

// Node is an element that a walk has found.
type Node struct {
	Info
	// Depth counts the Nodes above it.
	Depth   int
	Value   string
	Actions []string
	Frame   image.Rectangle
}

// Walk looks at trees. It is used once.
type Walk struct {
	Filter
	// Cut is set if a tree was too large to look at all of it, and Silent if a program stopped answering.
	Cut, Silent atomic.Bool

	visited atomic.Int32
	slots   chan struct{}
}

type branch struct {
	// node is nil unless the filter takes it.
	node     *Node
	children []branch
}

// Below returns what it finds in root's tree, parents before their children.
func (w *Walk) Below(ctx context.Context, root Element) []Node {
	w.slots, w.Query, w.Role = make(chan struct{}, atOnce), strings.ToLower(w.Query), roleName(w.Role)
	return w.visit(ctx, root, nil, 0, false).flatten(nil, 0)
}

func (b branch) flatten(nodes []Node, depth int) []Node {
	if b.node != nil {
		b.node.Depth = depth
		nodes, depth = append(nodes, *b.node), depth+1
	}
	for _, child := range b.children {
		nodes = child.flatten(nodes, depth)
	}
	return nodes
}

func (w *Walk) visit(ctx context.Context, e Element, above *Node, depth int, inPage bool) (b branch) {
	if depth > maxDepth || w.visited.Add(1) > MaxVisited {
		w.Cut.Store(true)
		return b
	}
	w.slots <- struct{}{}
	info, children, err := w.open(ctx, e, inPage)
	if errors.Is(err, ErrSilent) {
		w.Silent.Store(true)
	} else if info.Role != "" && err == nil {
		b.node = w.take(ctx, info, above)
	}
	<-w.slots
	if b.node != nil {
		above = b.node
	}
	b.children = make([]branch, len(children))
	var visiting sync.WaitGroup
	for i, child := range children {
		visiting.Go(func() { b.children[i] = w.visit(ctx, child, above, depth+1, inPage || info.Role == "document web") })
	}
	visiting.Wait()
	return b
}

// open returns nothing for an element that is left out with all below it. In a page, that is not for being scrolled away.
func (w *Walk) open(ctx context.Context, e Element, inPage bool) (info Info, children []Element, _ error) {
	if w.Silent.Load() {
		return info, nil, ErrSilent
	}
	state, err := e.State(ctx)
	if shown := state.Has(Showing) || inPage && state.Has(Visible) || e.Path == rootPath; err != nil || !shown && !w.Full {
		return info, nil, err
	}
	if info, err = e.inspect(ctx, state); err != nil || info.children <= 0 {
		return info, nil, err
	}
	if e.Path == rootPath {
		info.State = Showing | Sensitive // a program as such has none
	}
	if info.children <= maxChildren || inPage {
		children, err = e.children(ctx)
		return info, children, err
	}
	// A table may have millions, which its program would make one by one.
	w.Cut.Store(true)
	for i := range int32(maxChildren) {
		child, err := call[reference](ctx, e, "Accessible.GetChildAtIndex", i)
		if err != nil {
			return info, children, err
		}
		children = append(children, Element{e.bus, child.Owner, child.Path})
	}
	return info, children, nil
}

// Browsers give every element these.
var idleActions = []string{"", "doDefault", "showContextMenu", "clickAncestor", "scrollBackward", "scrollForward", "scrollUp", "scrollDown", "scrollLeft", "scrollRight"}

// take returns nil if the filter does not want the element.
func (w *Walk) take(ctx context.Context, info Info, above *Node) *Node {
	if w.Role != "" && info.Role != w.Role {
		return nil
	}
	const searched = 64 << 10
	length := maxShown + 1
	if w.Query != "" {
		length = searched
	}
	value, _ := info.Value(ctx, length)
	if !strings.Contains(strings.ToLower(info.Name), w.Query) && !strings.Contains(strings.ToLower(value), w.Query) {
		return nil
	}
	n := &Node{Info: info, Value: shorten(strings.TrimRight(value, "\n"))}
	if !info.State.Has(Editable) && (strings.TrimSpace(n.Value) == n.Name || strings.TrimSpace(value) == "") {
		n.Value = ""
	}
	n.Actions = slices.DeleteFunc(info.Actions(ctx), func(name string) bool { return slices.Contains(idleActions, name) })
	if !w.Full && w.Role == "" && n.addsNothing(above) {
		return nil
	}
	n.Frame = info.Frame(ctx)
	return n
}

// addsNothing reports whether n can only be looked at, and says no more than the node above it, which may be nil.
func (n *Node) addsNothing(above *Node) bool {
	if n.State.Has(Editable) && n.Role != "static" || n.State.Has(Focusable) && n.Role != "panel" && n.Role != "scroll pane" || len(n.Actions) > 0 {
		return false
	}
	said := func(text string) bool {
		return text == "" || above != nil && above.Role != "application" && (text == above.Name || strings.Contains(above.Value, text))
	}
	return said(n.Name) && said(n.Value)
}
