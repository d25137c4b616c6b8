package desktop

import (
	"crypto/rand"
	"fmt"
	"image"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/provider"
)

// observations are what a Desktop has shown, and so what a target can mean.
type observations struct {
	// prefix begins each ID that it gives.
	prefix string
	ids    int
	// capture is the latest, without its pixels, or nil.
	capture *Capture
	// trees has the newest last.
	trees     []*seenTree
	lastIndex int
}

type seenTree struct {
	id    string
	query Query
	nodes map[int]deskwire.Node
}

const keptTrees = 16

var (
	// process keeps an ID from an earlier run from meaning anything.
	process  = sync.OnceValue(func() string { return strings.ToLower(rand.Text()[:4]) })
	desktops atomic.Int64
)

func newObservations() observations {
	return observations{prefix: fmt.Sprintf("%s%d-", process(), desktops.Add(1))}
}

func (o *observations) newID() string {
	o.ids++
	return fmt.Sprint(o.prefix, o.ids)
}

func (o *observations) discard() { o.capture, o.trees = nil, nil }

// latest returns the latest capture, which must have id if that is set.
func (o *observations) latest(id string) (*Capture, error) {
	switch {
	case id != "" && (o.capture == nil || id != o.capture.ID):
		return nil, provider.Errorf(CaptureStale, "the capture %.40q is not the latest of this desktop; take a screenshot, and use its pixels", id)
	case o.capture == nil:
		return nil, provider.Errorf(NoCapture, "there is no capture for those pixels to be in; take a screenshot first")
	}
	return o.capture, nil
}

func (c *Capture) outside(what string) error {
	return provider.Errorf(OutsideCapture, "%s is not inside the latest capture, which is %d×%d", what, c.Size.X, c.Size.Y)
}

// spot is the screen's pixel under the middle of p.
func (p Pixel) spot(o *observations) (*deskwire.Spot, error) {
	c, err := o.latest(p.Capture)
	if err != nil {
		return nil, err
	}
	if !image.Pt(p.X, p.Y).In(image.Rectangle{Max: c.Size}) {
		return nil, c.outside(fmt.Sprintf("%d,%d", p.X, p.Y))
	}
	return &deskwire.Spot{Point: c.Region.Min.Add(image.Pt((2*p.X+1)*c.Region.Dx()/(2*c.Size.X), (2*p.Y+1)*c.Region.Dy()/(2*c.Size.Y)))}, nil
}

func (p ScreenPixel) spot(*observations) (*deskwire.Spot, error) { //nolint:unparam // as a Target
	return &deskwire.Spot{Point: image.Point(p)}, nil
}

func (o *observations) tree(id string) (*seenTree, error) {
	if i := slices.IndexFunc(o.trees, func(t *seenTree) bool { return t.id == id }); i >= 0 {
		return o.trees[i], nil
	}
	if strings.HasPrefix(id, process()) && !strings.HasPrefix(id, o.prefix) {
		return nil, provider.Errorf(WrongDesktop, "the tree %.40q was read on another computer", id)
	}
	return nil, provider.Errorf(UnknownTree, "the tree %.40q is not among the last %d that were read since the desktop started; read it again", id, keptTrees)
}

func (e Element) spot(o *observations) (*deskwire.Spot, error) {
	trees := o.trees
	if e.Tree != "" {
		t, err := o.tree(e.Tree)
		if err != nil {
			return nil, err
		}
		trees = []*seenTree{t}
	} else if len(trees) == 0 {
		return nil, provider.Errorf(UnknownTree, "there is no tree for that index to be in; read one first")
	}
	for _, t := range slices.Backward(trees) {
		if node, ok := t.nodes[e.Index]; ok {
			return &deskwire.Spot{Element: &node.Ref}, nil
		}
	}
	return nil, provider.Errorf(UnknownElement, "no element has the index %d; read the tree again", e.Index)
}

// addTree returns each node's index. That is the one that it had before, and never another's.
func (o *observations) addTree(q Query, nodes []deskwire.Node) (id string, indexes []int) {
	known := map[deskwire.Address]int{}
	for _, t := range o.trees {
		for index, node := range t.nodes {
			known[node.Address] = index
		}
	}
	t := &seenTree{o.newID(), q, make(map[int]deskwire.Node, len(nodes))}
	for _, node := range nodes {
		if known[node.Address] == 0 {
			o.lastIndex++
			known[node.Address] = o.lastIndex
		}
		t.nodes[known[node.Address]], indexes = node, append(indexes, known[node.Address])
	}
	o.trees = append(slices.Delete(o.trees, 0, max(len(o.trees)+1-keptTrees, 0)), t)
	return t.id, indexes
}
