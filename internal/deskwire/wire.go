// Package deskwire is what package desktop and berth in a machine say to each other: a
// Hello from the machine, and then one Reply for each Request.
package deskwire

import (
	"bytes"
	"fmt"
	"image"
	"io"

	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/provider"
)

// The codes of a machine's refusals.
const (
	Unavailable     provider.Code = "unsupported_on_backend"
	BadArgs         provider.Code = "bad_args"
	OutsideRaster   provider.Code = "target_outside_raster"
	ElementStale    provider.Code = "element_stale"
	AppNotFound     provider.Code = "app_not_found"
	PopupOpen       provider.Code = "popup_open"
	WindowNotActive provider.Code = "window_not_active"
	ActionFailed    provider.Code = "action_failed"
)

// ErrNoDesktop is for a machine that was made without one.
var ErrNoDesktop = provider.Errorf(Unavailable, "this machine has no desktop; `berth up NAME --desktop` makes one that has, as does spawning a computer")

// Ended returns the error for a part of a desktop that is gone.
func Ended(what string) error {
	return provider.Errorf(Unavailable, "%s; `berth stop` the machine, and its next use starts a new desktop, or spawn another", what)
}

const (
	// MaxText is the most bytes of the clipboard, and the most characters of an element's value.
	MaxText = 1 << 20
	// MaxMessage bounds a Request, and a Reply without its image.
	MaxMessage = 16 << 20
)

// Hello opens a stream.
type Hello struct {
	// Boot is another each time that the desktop starts.
	Boot string `json:"boot"`
}

// Op is what a Request asks for.
type Op string

// The operations, with the fields that each uses.
const (
	Capture        Op = "capture" // Region or App, Longest, Enlarge
	Cursor         Op = "cursor"
	Move           Op = "move"     // At
	Press          Op = "press"    // At, Button
	Release        Op = "release"  // At, Button
	Click          Op = "click"    // At, Button, Count
	Drag           Op = "drag"     // At, To
	Type           Op = "type"     // Text
	Key            Op = "key"      // Text, Count or Milliseconds
	Windows        Op = "windows"  // App
	SetFrame       Op = "setFrame" // App, Region
	Open           Op = "open"     // App, Text, Background
	Kill           Op = "kill"     // App, Force
	Tree           Op = "tree"     // App, Text, Role, Full
	Focus          Op = "focus"    // At
	Value          Op = "value"    // At
	SetValue       Op = "setValue" // At, Text
	Select         Op = "select"   // At, Start, End
	Perform        Op = "perform"  // At, Text
	ReadClipboard  Op = "readClipboard"
	WriteClipboard Op = "writeClipboard" // Text
)

// Request is one call. All its places are in the screen's pixels.
type Request struct {
	Op     Op              `json:"op"`
	App    App             `json:"app,omitzero"`
	Region image.Rectangle `json:"region,omitzero"`
	// Longest bounds an image's sides. Enlarge makes the longer one reach that.
	Longest int  `json:"longest,omitzero"`
	Enlarge bool `json:"enlarge,omitzero"`
	// At is nil for where the pointer is.
	At *Spot `json:"at,omitzero"`
	To *Spot `json:"to,omitzero"`
	// Button is X's number, so the wheel is 4 to 7.
	Button       byte   `json:"button,omitzero"`
	Count        int    `json:"count,omitzero"`
	Milliseconds int64  `json:"milliseconds,omitzero"`
	Text         string `json:"text,omitzero"`
	Role         string `json:"role,omitzero"`
	Start        int    `json:"start,omitzero"`
	End          int    `json:"end,omitzero"`
	Full         bool   `json:"full,omitzero"`
	Force        bool   `json:"force,omitzero"`
	Background   bool   `json:"background,omitzero"`
}

// App selects applications by all the fields that are set.
type App struct {
	Name   string `json:"name,omitzero"`
	PID    int    `json:"pid,omitzero"`
	Window uint32 `json:"window,omitzero"`
}

// Spot is an element, if that is set, and otherwise a point.
type Spot struct {
	Point   image.Point `json:"point,omitzero"`
	Element *Ref        `json:"element,omitzero"`
}

// Address finds an element on the accessibility bus.
type Address struct {
	Bus  string `json:"bus"`
	Path string `json:"path"`
}

// Ref is an element as it was seen.
type Ref struct {
	Address
	Role string `json:"role"`
	Name string `json:"name,omitzero"`
}

// Node is an element of a tree, which lists parents before their children.
type Node struct {
	Ref
	Depth   int             `json:"depth,omitzero"`
	Value   string          `json:"value,omitzero"`
	States  []string        `json:"states,omitzero"`
	Actions []string        `json:"actions,omitzero"`
	Frame   image.Rectangle `json:"frame,omitzero"`
}

// Window is one that the window manager has.
type Window struct {
	ID        uint32          `json:"id"`
	Title     string          `json:"title"`
	App       string          `json:"app"`
	PID       int             `json:"pid,omitzero"`
	Frame     image.Rectangle `json:"frame"`
	Active    bool            `json:"active,omitzero"`
	Minimized bool            `json:"minimized,omitzero"`
}

// Reply answers a Request.
type Reply struct {
	Fault *mux.Fault `json:"fault,omitzero"`
	// Point is where the pointer is, or the size of an image, and Region what that shows.
	Point   image.Point     `json:"point,omitzero"`
	Region  image.Rectangle `json:"region,omitzero"`
	Text    string          `json:"text,omitzero"`
	PID     int             `json:"pid,omitzero"`
	Windows list[Window]    `json:"windows,omitzero"`
	Nodes   list[Node]      `json:"nodes,omitzero"`
	// Gaps says what a tree lacks, and why. It is Partial if a program has more than was seen.
	Gaps    []string `json:"gaps,omitzero"`
	Partial bool     `json:"partial,omitzero"`
	// PNG follows the message, and has Size bytes.
	Size int    `json:"size,omitzero"`
	PNG  []byte `json:"-"`
}

// maxPNG holds the largest screen, if nothing of it can be compressed.
const maxPNG = 200 << 20

// Write sends r.
func (r Reply) Write(w io.Writer) error {
	r.Size = len(r.PNG)
	err := mux.WriteMessage(w, r)
	if err == nil && r.Size > 0 {
		_, err = w.Write(r.PNG)
	}
	return err
}

// ReadReply reads what [Reply.Write] sent.
func ReadReply(from io.Reader) (r Reply, _ error) {
	if err := mux.ReadMessageUpTo(MaxMessage, from, &r); err != nil || r.Size == 0 {
		return r, err
	}
	if r.Size < 0 || r.Size > maxPNG {
		return r, fmt.Errorf("an image has %d bytes, and the limit is %d", r.Size, maxPNG)
	}
	// It grows as bytes arrive, whatever the machine has announced.
	data := bytes.NewBuffer(make([]byte, 0, min(r.Size, 4<<20)+bytes.MinRead))
	_, err := io.CopyN(data, from, int64(r.Size))
	r.PNG = data.Bytes()
	return r, err
}
