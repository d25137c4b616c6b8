// Package inlet is the machine's side of its doors. It answers commands' questions for
// names, takes the connections that an init hands over, and works out where each was
// meant to go. It decides nothing, and holds no secret.
package inlet

import (
	"context"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/egress"
	"github.com/berth-sh/berth/internal/hostrule"
	"github.com/berth-sh/berth/internal/sandbox"
)

// Exit is where connections go.
type Exit interface {
	// Serve returns once it has closed conn. label is that of the command that made it.
	Serve(ctx context.Context, conn egress.Conn, t egress.Target, label uint32)
	// Knock is as for a [egress.Gate].
	Knock(port uint16, label uint32)
}

// Inlet serves any number of sandboxes. Its fields must not change once it is used. A nil
// one has no doors, and answers all questions.
type Inlet struct {
	Exit Exit
	// Dir is a real directory for files that commands read. It may be empty if there will be none.
	Dir string
	// Shown, unless empty, is the path at which they see it.
	Shown string
	// Changing is set if the doors may open later, for commands that are running by then.
	Changing bool
	Notify   func(string)

	names names
	open  atomic.Int32

	// mu guards what follows.
	mu    sync.Mutex
	state applied
	boxes map[*sandbox.Sandbox]bool
}

// maxOpen bounds the connections at once.
const maxOpen = 4096

// Exits says what a sandbox needs, given whether it has a network already.
func (i *Inlet) Exits(online bool) sandbox.Exits {
	switch doors := i.current().doors; {
	case !online && (doors.Network || i != nil && i.Changing):
		return sandbox.AllExits
	case len(doors.Sockets) > 0:
		return sandbox.UnixExits
	}
	return sandbox.NoExits
}

// Online reports whether some hosts are allowed.
func (i *Inlet) Online() bool { return i.current().doors.Network }

func (i *Inlet) current() applied {
	if i == nil {
		return applied{}
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.state
}

// Attach serves a sandbox that has exits, until it ends or ctx does. It closes done
// once the last connection has.
func (i *Inlet) Attach(ctx context.Context, box *sandbox.Sandbox) (done <-chan struct{}, err error) {
	var serving sync.WaitGroup
	var resolver *os.File
	ended, err := box.HandOver(func(d sandbox.Departure) {
		switch {
		case d.Kind == control.Resolver && d.Socket == nil:
			i.Notify("commands cannot look up names, since berth cannot listen on port 53 in the machine: " + d.Errno.Error())
		case d.Kind == control.Resolver:
			resolver = d.Socket
			serving.Go(func() { i.names.answerPackets(d.Socket) })
		case d.Kind == control.Knock:
			i.Exit.Knock(d.Port, d.Label)
		case d.Socket == nil: // this process is out of descriptors
		case i.open.Add(1) > maxOpen:
			i.open.Add(-1)
			_ = d.Socket.Close()
		default:
			serving.Go(func() {
				defer i.open.Add(-1)
				i.serve(ctx, d)
			})
		}
	})
	if err != nil {
		return nil, err
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.boxes == nil {
		i.boxes = map[*sandbox.Sandbox]bool{}
	}
	i.boxes[box] = true
	box.SetDoors(i.state.doors)
	finished := make(chan struct{})
	go func() {
		defer close(finished)
		<-ended
		_ = resolver.Close() // nil is harmless
		i.mu.Lock()
		delete(i.boxes, box)
		i.mu.Unlock()
		serving.Wait()
	}()
	return finished, nil
}

func (i *Inlet) serve(ctx context.Context, d sandbox.Departure) {
	conn, err := Adopt(d.Socket)
	if err != nil {
		return
	}
	address, _ := netip.AddrFromSlice([]byte(d.Address))
	t := egress.Target{Host: hostrule.OfAddress(address), Port: d.Port}
	switch name := i.names.at(address); {
	case d.Path == i.agentSocket():
		t = egress.Target{Socket: egress.AgentSocket}
	case d.Path != "":
		t = egress.Target{Socket: d.Path}
	case name != "":
		t.Host = name
	case netip.AddrPortFrom(address, d.Port) == proxyAddress:
		t = egress.Target{Proxy: true}
	case d.Port == control.ResolverPort:
		i.names.answerStream(ctx, conn)
		return
	}
	i.Exit.Serve(ctx, conn, t, d.Label)
}

// proxyAddress is what the proxy variables name. Nothing listens there: it is handed over like any other.
var proxyAddress = netip.MustParseAddrPort("198.18.1.1:3128")
