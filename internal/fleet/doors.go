package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"syscall"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/doors"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/local"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/project"
)

// PlanDoors works out the doors of the machine that q asks for, and finds what is missing
// for them before anything is made.
func (f *Fleet) PlanDoors(ctx context.Context, q *lease.Request) error {
	access, err := guestconfig.Resolve(q.Access)
	if err != nil {
		return err
	}
	s, request := q.Settings, access.Request(nil)
	dir, elsewhere := s.Dir, s.Host != "" || s.Container != "" || s.OwnDir || f.IsPlugin(q.Provider) || s.Dir != "" && !fspath.IsDir(s.Dir)
	if dir == "" || elsewhere {
		dir = "."
	}
	p, err := project.Find(fspath.From(workingDir(), dir))
	if err == nil && elsewhere {
		// A plain machine has no doors, and needs none.
		if q.Doors, err = p.DoorsElsewhere(ctx, request, !s.Unconfined); err == nil {
			q.Rights, err = project.RightsElsewhere(request)
		}
	} else if err == nil {
		err = planHere(ctx, q, p, request)
	}
	if err != nil {
		return err
	}
	return f.checkDoors(q)
}

// planHere notes what a machine gets by the settings of a project on this host.
func planHere(ctx context.Context, q *lease.Request, p *project.Project, request project.Request) error {
	choices, err := p.Choices(request)
	if err == nil {
		q.Rights = choices.Rights(p.Root)
		q.Doors, err = p.Doors(ctx, request)
	}
	return err
}

func (f *Fleet) checkDoors(q *lease.Request) error {
	if q.Doors.Empty() {
		return nil
	}
	if q.Narrowing.NoDuplex {
		return fmt.Errorf("allowed hosts and the other doors need the duplex channel: %w", capability.ErrNotGranted)
	}
	// Or a variable that is passed as well would take the value into the machine.
	q.Access.Env = slices.Concat(q.Access.Env, config.Doors{Secrets: q.Doors.Secrets}.Placeholders())
	_, err := q.Doors.Setup(doors.Caller{Lookup: f.Secret, Seed: make([]byte, 32)})
	return err
}

func workingDir() string {
	dir, _ := syscall.Getwd() // then only an absolute path is found
	return dir
}

// Allow adds hosts to those of a machine, for commands that are running too.
func (f *Fleet) Allow(ctx context.Context, name string, hosts []string) error {
	leases, err := f.Leases(ctx)
	if err != nil {
		return err
	}
	r, err := leases.Get(lease.ByName(name))
	if err != nil {
		return err
	}
	choices, err := config.Merge(config.Layer{Settings: config.Settings{Doors: config.Doors{AllowHosts: hosts}}})
	if err != nil {
		return err
	}
	wish := doors.Wish{Choices: choices}
	for _, dir := range []string{workingDir(), r.Machine.Project()} {
		if p, err := project.Find(dir); err == nil {
			wish.Tainted = append(wish.Tainted, p.Tainted()...)
		}
	}
	for _, path := range r.Machine.Rights.Write {
		if filepath.IsAbs(path) { // the others are in the project
			wish.Tainted = append(wish.Tainted, fspath.Resolve(path).Path)
		}
	}
	more, err := doors.Resolve(ctx, wish)
	if err != nil {
		return err
	}
	link, err := leases.Reach(ctx, lease.ByID(r.ID))
	if err != nil {
		return err
	}
	defer link.Close()
	if err := capability.Gate(link.Capabilities, capability.DuplexOpen); err != nil {
		return fmt.Errorf("%s has no network that berth controls: %w", name, err)
	}
	if !link.Session.Hello.MayGetHosts {
		return fmt.Errorf("%s has the host's network, and reaches every host already", name)
	}
	if err := leases.Allow(r.ID, more); err != nil {
		return err
	}
	// Until no other call has added more meanwhile, which this one would have undone.
	for told := (doors.Plan{}); ; told = r.Doors() {
		if r, err = leases.Get(lease.ByID(r.ID)); err != nil || reflect.DeepEqual(r.Doors(), told) {
			return err
		}
		setup, _ := r.Doors().Setup(f.caller(leases, link)) // hosts need no secret
		if err := furnish(ctx, link, setup); err != nil {
			return err
		}
	}
}

// isDirect reports whether link's guest runs on this host, and so is a caller's side itself.
func isDirect(link *lease.Link) bool {
	return link.Record.Machine.ProviderID == local.Provider{}.Describe().ID
}

func (f *Fleet) caller(leases *lease.Manager, link *lease.Link) doors.Caller {
	return doors.Caller{Lookup: f.Secret, Seed: leases.Seed(link.Record), Remote: !isDirect(link)}
}

func furnish(ctx context.Context, link *lease.Link, s doors.Setup) error {
	if !isDirect(link) {
		s = doors.Setup{Inside: s.Inside}
	}
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return link.Session.Ask(ctx, mux.Request{Service: mux.Furnish, Doors: data, Direct: isDirect(link)})
}

// openDoors brings a machine its doors, and for a remote one serves them until link ends.
func (t *Tether) openDoors(ctx context.Context, link *lease.Link) error {
	plan := link.Record.Doors()
	if err := capability.Gate(link.Capabilities, capability.DuplexOpen); err != nil || link.Session == nil {
		if plan.Empty() {
			return nil
		}
		return fmt.Errorf("%s cannot have allowed hosts or other doors: %w", link.Record.Title(), capability.ErrNotGranted)
	}
	if plan.Empty() && (isDirect(link) || !link.Session.Hello.MayGetHosts) {
		return nil
	}
	leases, err := t.fleet.Leases(ctx)
	if err != nil {
		return err
	}
	setup, missing := plan.Setup(t.fleet.caller(leases, link))
	if !isDirect(link) {
		if missing != nil {
			t.fleet.Notify(missing.Error())
		}
		c := &carrier{tether: t, link: link, leases: leases, plan: plan}
		c.start(setup)
	}
	if plan.Empty() {
		return nil
	}
	return furnish(ctx, link, setup)
}

// Denials delivers the machine's until ctx ends: all those of a local one, and of a remote
// one those that this caller has made.
func (t *Tether) Denials(ctx context.Context) (<-chan doors.Followed, error) {
	link, err := t.Link(ctx)
	if err == nil {
		err = capability.Gate(link.Capabilities, capability.DuplexOpen)
	}
	if err != nil {
		return nil, err
	}
	if !isDirect(link) {
		return t.denials.Follow(ctx), nil
	}
	stream, err := link.Session.Open(ctx, mux.Request{Service: mux.Denials})
	if err != nil {
		return nil, err
	}
	denials, spare := make(chan doors.Followed), context.AfterFunc(ctx, func() { _ = stream.Close() })
	go func() {
		defer close(denials)
		defer spare()
		for {
			var d doors.Followed
			if mux.ReadMessage(stream, &d) != nil {
				return
			}
			select {
			case denials <- d:
			case <-ctx.Done():
			}
		}
	}()
	return denials, nil
}
