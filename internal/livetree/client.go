package livetree

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/glob"
)

// maxListing bounds the memory that a listing takes. It has room for several million files.
const (
	maxListing = 256 << 20
	maxScope   = 16 << 20
	maxGlobs   = 16 << 10
	nodeCost   = 128
)

// Client talks to [Serve], one call at a time. Of the errors, only a step's leaves it usable.
type Client struct{ link *link }

// NewClient returns a client on conn, which the caller closes.
func NewClient(conn io.ReadWriter) *Client { return &Client{newLink(conn)} }

// List describes the tree. It covers the paths in also even if they are ignored.
func (c *Client) List(also []string) (top Top, err error) {
	if err := c.link.finish(frameList, codec.Append(nil, (*paths)(&also))); err != nil {
		return top, err
	}
	body, err := c.link.expect(frameTop)
	if err != nil {
		return top, err
	}
	if len(body) > maxScope || codec.Unmarshal(body, &top) != nil || len(top.HiddenGlobs) > maxGlobs {
		return top, errMalformed
	}
	for _, pattern := range top.HiddenGlobs {
		if glob.CheckCost(pattern) != nil {
			return top, errMalformed
		}
	}
	budget := maxListing
	if top.Node, err = c.readNode(0, &budget); err == nil {
		_, err = c.link.expect(frameEnd)
	}
	return top, err
}

func (c *Client) readNode(depth int, budget *int) (*Node, error) {
	body, err := c.link.expect(frameDir)
	if err != nil {
		return nil, err
	}
	if len(body) < nodeHead || depth > maxDepth {
		return nil, errMalformed
	}
	if *budget -= len(body) + nodeCost; *budget < 0 {
		return nil, errors.New("the tree has too many files; ignore some")
	}
	n := &Node{Data: slices.Clone(body[nodeHead:]), Recent: body[4] != 0}
	for range binary.BigEndian.Uint32(body) {
		below, err := c.readNode(depth+1, budget)
		if err != nil {
			return nil, err
		}
		n.Below = append(n.Below, below)
	}
	return n, nil
}

// Listing decodes the node, and checks that it agrees with those below it.
func (n *Node) Listing() (Listing, error) {
	l, err := Decode(n.Data)
	dirs := 0
	for _, e := range l.Entries {
		if e.Kind == Dir {
			dirs++
		}
	}
	if dirs != len(n.Below) {
		err = errMalformed
	}
	return l, err
}

// Ask has the server send files, for each of which Receive must be called, and then Received.
func (c *Client) Ask(files []string) error {
	return c.link.finish(frameRead, codec.Append(nil, (*paths)(&files)))
}

// Receive passes on each chunk of the next file, which is good only during that call.
// It returns File, or else Missing or Unreadable.
func (c *Client) Receive(chunk func([]byte) error) (Kind, error) {
	for last := ChunkSize; ; {
		kind, body, err := c.link.read()
		switch {
		case err != nil:
			return Missing, err
		case kind == frameEnd:
			return File, nil
		case kind == frameGone:
			return Missing, nil
		case kind == frameUnreadable:
			return Unreadable, nil
		case kind != frameChunk || last != ChunkSize || len(body) == 0 || len(body) > ChunkSize:
			return Missing, errMalformed
		}
		if err := chunk(body); err != nil {
			return Missing, err
		}
		last = len(body)
	}
}

// Received ends what Ask began.
func (c *Client) Received() error {
	_, err := c.link.expect(frameEnd)
	return err
}

// Apply takes the steps in order. content writes that of the one at an index, if it makes a File.
func (c *Client) Apply(steps []Step, content func(index int, to io.Writer) error) error {
	err := c.link.write(frameSteps, nil)
	for i := 0; i < len(steps) && err == nil; i++ {
		if err = c.link.write(frameStep, codec.Append(nil, &steps[i])); err == nil && steps[i].Now.Kind == File {
			if err = content(i, chunker{c.link}); err == nil {
				err = c.link.write(frameEnd, nil)
			}
		}
	}
	if err == nil {
		err = c.link.finish(frameEnd, nil)
	}
	if err == nil {
		_, err = c.link.expect(frameEnd)
	}
	return err
}

// chunker makes a frame of each write.
type chunker struct{ *link }

func (c chunker) Write(data []byte) (int, error) { return len(data), c.write(frameChunk, data) }
