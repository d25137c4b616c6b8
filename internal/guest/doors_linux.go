package guest

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/egress"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/inlet"
	"github.com/berth-sh/berth/internal/mux"
)

// machineDoors are a machine's ways out. A caller brings them each time that the machine
// starts, so that no secret is kept on a disk.
type machineDoors struct {
	inlet *inlet.Inlet
	// mark is a file that exists once any caller has.
	mark string
	// wanting is set while the machine lacks what a caller could bring.
	wanting atomic.Bool

	// gate is set only on the caller's own host, where the guest makes the connections.
	gate    atomic.Pointer[egress.Gate]
	denials doors.Denials

	// mu guards what follows.
	mu        sync.Mutex
	outside   egress.Config
	published bool
}

func (g *guest) prepareDoors(dir string) (*inlet.Inlet, error) {
	d := &g.doors
	d.inlet, d.mark = &inlet.Inlet{Exit: g, Dir: filepath.Join(dir, "doors"), Changing: true, Notify: g.notices.add}, filepath.Join(dir, "has-doors")
	d.wanting.Store(fspath.Exists(d.mark))
	return d.inlet, os.MkdirAll(d.inlet.Dir, 0o700)
}

func (g *guest) furnish(_ context.Context, t *task) {
	var s doors.Setup
	err := json.Unmarshal(t.request.Doors, &s)
	if err == nil {
		err = g.setDoors(s, t.request.Direct)
	}
	_ = t.Reply(err)
}

func (g *guest) setDoors(s doors.Setup, direct bool) error {
	d := &g.doors
	d.mu.Lock()
	defer d.mu.Unlock()
	if g.online() {
		s.Inside.Network, s.Inside.Ports = false, nil
	}
	if err := os.WriteFile(d.mark, nil, 0o600); err != nil {
		return err
	}
	complete := !direct || g.openGate(s.Outside)
	if err := d.inlet.Set(s.Inside); err != nil {
		return err
	}
	if !d.published {
		stop, err := doors.Publish(s.Publish, g.sharesLoopback(), func(ctx context.Context, port uint16) (egress.Conn, error) {
			return g.client().Dial(ctx, port)
		})
		if err != nil {
			return err
		}
		d.published = true
		context.AfterFunc(g.ctx, stop)
		if len(s.Publish) > 0 {
			g.idle.hold() // its ports may be in use
		}
	}
	d.wanting.Store(!complete)
	return nil
}

// openGate keeps what an earlier caller had and this one lacks, and reports whether that makes all.
func (g *guest) openGate(c egress.Config) (complete bool) {
	d := &g.doors
	c.Agent, complete = cmp.Or(c.Agent, d.outside.Agent), true
	for i, secret := range c.Secrets {
		had := slices.IndexFunc(d.outside.Secrets, func(old egress.Secret) bool { return old.Placeholder == secret.Placeholder })
		if secret.Value == "" && had >= 0 {
			c.Secrets[i].Value = d.outside.Secrets[had].Value
		}
		if c.Secrets[i].Value == "" {
			complete = false
			g.notices.add("the machine has lacked the secret " + secret.Name + " since it was stopped; export it for the next call")
		}
	}
	gate := d.gate.Load()
	if gate == nil {
		gate = &egress.Gate{Cure: doors.MachineCure(cmp.Or(g.config.Name, g.config.ID)), Denied: func(denial egress.Denial) {
			g.noteBlocked(denial)
			d.denials.Add(denial)
		}}
		d.denials.Tell(g.notices.add, gate.Cure)
	}
	d.outside = c
	gate.Configure(c)
	d.gate.Store(gate)
	return complete
}

func (g *guest) followDenials(ctx context.Context, t *task) {
	denials := g.doors.denials.Follow(ctx)
	if t.Reply(nil) != nil {
		return
	}
	for d := range denials {
		if mux.WriteMessage(t, d) != nil {
			return
		}
	}
}
