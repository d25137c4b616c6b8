// Package atspi reads and drives programs through their accessibility trees, over D-Bus.
package atspi

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
)

// Bus is a connection to the one on which programs show their trees. It is safe for concurrent use.
type Bus struct{ conn *dbus.Conn }

// Dial connects to the bus at a D-Bus address.
func Dial(address string) (*Bus, error) {
	conn, err := dbus.Connect(address, dbus.WithAuth(dbus.AuthExternal("")))
	return &Bus{conn}, err
}

// Connected is false once the bus has gone.
func (b *Bus) Connected() bool { return b.conn.Connected() }

// Element is an object of a program's, which may have gone.
type Element struct {
	bus *Bus
	// Owner is the program's name on the bus.
	Owner string
	Path  dbus.ObjectPath
}

// Element returns the one at a path.
func (b *Bus) Element(owner, path string) Element { return Element{b, owner, dbus.ObjectPath(path)} }

// reference is an element on the wire.
type reference struct {
	Owner string
	Path  dbus.ObjectPath
}

const (
	prefix   = "org.a11y.atspi."
	rootPath = "/org/a11y/atspi/accessible/root"
	nullPath = "/org/a11y/atspi/null"
	// answerLimit is how long a program has to answer one call.
	answerLimit = 5 * time.Second
)

// ErrSilent says that a program is too busy to answer, or hangs.
var ErrSilent = errors.New("the program does not answer")

func (e Element) send(ctx context.Context, method string, args ...any) *dbus.Call {
	ctx, cancel := context.WithTimeout(ctx, answerLimit)
	defer cancel()
	c := e.bus.conn.Object(e.Owner, e.Path).CallWithContext(ctx, method, 0, args...)
	if errors.Is(c.Err, context.DeadlineExceeded) {
		c.Err = ErrSilent
	}
	return c
}

// call is for a method with one result. args are any, as D-Bus's are.
func call[R any](ctx context.Context, e Element, method string, args ...any) (result R, _ error) {
	err := e.send(ctx, prefix+method, args...).Store(&result)
	return result, err
}

func get[R any](ctx context.Context, e Element, of, property string) (result R, _ error) {
	err := e.send(ctx, "org.freedesktop.DBus.Properties.Get", prefix+of, property).Store(&result)
	return result, err
}

// Applications returns the root of each program's tree.
func (b *Bus) Applications(ctx context.Context) ([]Element, error) {
	return b.Element(prefix+"Registry", rootPath).children(ctx)
}

func (e Element) children(ctx context.Context) (children []Element, _ error) {
	found, err := call[[]reference](ctx, e, "Accessible.GetChildren")
	for _, r := range found {
		if r.Path != nullPath {
			children = append(children, Element{e.bus, r.Owner, r.Path})
		}
	}
	return children, err
}

// PID returns that of the element's program, or zero.
func (e Element) PID(ctx context.Context) int {
	var pid uint32
	_ = e.bus.Element("org.freedesktop.DBus", "/org/freedesktop/DBus").send(ctx, "org.freedesktop.DBus.GetConnectionUnixProcessID", e.Owner).Store(&pid)
	return int(pid)
}

// Toolkit names that of the element's program in lower case, such as "gtk", "chromium" or "gecko".
func (e Element) Toolkit(ctx context.Context) string {
	name, _ := get[string](ctx, e.bus.Element(e.Owner, rootPath), "Application", "ToolkitName")
	return strings.ToLower(name)
}

// Parent returns false for a window, which has only its program above it.
func (e Element) Parent(ctx context.Context) (_ Element, ok bool, _ error) {
	parent, err := get[reference](ctx, e, "Accessible", "Parent")
	return Element{e.bus, parent.Owner, parent.Path}, err == nil && parent.Path != rootPath && parent.Path != nullPath, err
}

// TopLevel returns the window that has the element.
func (e Element) TopLevel(ctx context.Context) (Element, error) {
	for range maxDepth {
		parent, ok, err := e.Parent(ctx)
		if !ok {
			return e, err
		}
		e = parent
	}
	return e, nil
}
