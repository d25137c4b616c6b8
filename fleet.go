package berth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/checkout"
	"github.com/berth-sh/berth/internal/execclient"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/printable"
	"github.com/berth-sh/berth/policy"
	"github.com/berth-sh/berth/provider"
)

// Fleet is the user's lasting machines: those that `berth ls` shows. They are recorded
// in berth's state, which any number of programs can share. A Fleet is safe for
// concurrent use, and must be closed.
//
// Its errors match a [provider.Code] where one applies.
type Fleet struct {
	fleetSite

	fleet *fleet.Fleet
}

// fleetSite, embedded, lets `berth serve` in and adds nothing to the API.
type fleetSite = fleet.Site[*Machine]

// FleetOptions configure [NewFleet].
type FleetOptions struct {
	// Providers are added to "local", "ssh" and "docker", or replace them. Any other name
	// means a plugin: the program berth-provider-NAME, beside this one or in PATH.
	Providers map[string]provider.Provider
	// Guest is a static berth for Linux to put in remote machines, or a directory with
	// a berth-linux-ARCH for each. If it is empty, $BERTH_GUEST is used, and then the
	// directories of this program and of the berth in PATH.
	Guest string
	// Notify is as in [Options]. Progress, if set, hears of slow work, such as
	// building an image.
	Notify, Progress func(line string)
	// Secret is as in [Options]. It is asked each time that a machine is connected to,
	// since berth stores no value.
	Secret func(name string) (value string, ok bool)
}

// NewFleet returns a Fleet. It does nothing until that is used.
func NewFleet(options FleetOptions) *Fleet {
	var mu sync.Mutex
	inTurn := func(tell func(string)) func(string) {
		return func(line string) {
			mu.Lock()
			defer mu.Unlock()
			if tell != nil {
				tell(printable.Line(line))
			}
		}
	}
	if options.Notify == nil {
		options.Notify = toStderr
	}
	f := &Fleet{fleet: &fleet.Fleet{
		Providers: options.Providers, Guest: options.Guest, Secret: options.Secret, Notify: inTurn(options.Notify), Progress: inTurn(options.Progress),
	}}
	f.fleet.Salvage = f.salvage
	f.fleetSite = fleet.SiteOf(fleet.Inside[*Machine]{Fleet: f.fleet, Connect: tethered, Plan: func(ctx context.Context, q *lease.Request) error {
		return f.plan(ctx, q, nil)
	}})
	return f
}

func toStderr(line string) { fmt.Fprintln(os.Stderr, "berth:", line) }

// Close ends the leases from [Fleet.Acquire] that are neither released nor detached,
// as the end of the program would. Machines from [Fleet.Up] go on.
func (f *Fleet) Close() error { return f.fleet.Close() }

// Environment says what a machine is made from. It is plain data, to be saved wherever
// the caller likes: each machine keeps what it needs of it.
type Environment struct {
	// Name tells one environment from another when a machine is reused.
	Name string `json:"name,omitempty"`
	// Provider is "local" if it is empty.
	Provider string            `json:"provider,omitempty"`
	Settings provider.Settings `json:"settings,omitzero"`
	// Policy goes on top of the default policy of the project around Settings.Dir.
	Policy policy.Settings `json:"policy,omitzero"`
	// Checkout, if set, gives the machine a checkout of its own, and none of the project's
	// files. Settings.Dir is then its place in the machine, and may be empty.
	Checkout *Checkout `json:"checkout,omitempty"`
	// TTL, unless zero, is how long after its making the machine ends by itself.
	TTL time.Duration `json:"ttl,omitempty"`
	// Reusable lets a lease with the policy [ReuseByEnvironment] leave its machine to the next.
	Reusable bool `json:"reusable,omitempty"`
}

func (e Environment) request() lease.Request {
	q := lease.Request{Provider: e.Provider, Settings: e.Settings, Access: e.Policy, TTL: e.TTL, Reusable: e.Reusable}
	if e.Checkout != nil {
		c := e.Checkout
		q.Checkout = &checkout.Recipe{Repo: c.Repo, Base: c.Base, Setup: c.Setup, SendIgnored: c.SendIgnored}
	}
	if q.Labels.Environment = e.Name; q.Provider == "" {
		q.Provider = "local"
	}
	return q
}

// Up makes a machine that lasts until it is removed, and connects to it. If one with
// that name was made from the same environment, Up resumes it. If it was made from
// another, the error matches [provider.NameTaken].
//
// Closing the Machine kills the commands that it is running. What finished ones have
// left in the background lives on, for any later caller to reach.
func (f *Fleet) Up(ctx context.Context, name string, env Environment) (*Machine, error) {
	if err := lease.CheckName(name); err != nil {
		return nil, err
	}
	q := env.request()
	q.Name = name
	if err := f.plan(ctx, &q, nil); err != nil {
		return nil, err
	}
	return f.up(ctx, q)
}

func (f *Fleet) up(ctx context.Context, q lease.Request) (*Machine, error) {
	q.Policy, q.Detached = lease.Reuse, true
	leases, acquired, err := f.acquire(ctx, q)
	if err != nil {
		return nil, err
	}
	if acquired.Outcome == lease.Replacement {
		f.fleet.Notify(fmt.Sprintf("%s is a new machine. As for the old one, %s", q.Name, acquired.Why))
	}
	tether, err := f.fleet.Tie(ctx, acquired.Link, false)
	if err == nil {
		return tethered(ctx, tether)
	}
	if tether.Close(); acquired.Outcome != lease.Resumed {
		err = both(err, leases.Remove(context.WithoutCancel(ctx), acquired.Record.Machine.ID))
	}
	return nil, err
}

// plan completes a request, before anything is made. setupEnv is for a checkout's setup.
func (f *Fleet) plan(ctx context.Context, q *lease.Request, setupEnv []string) error {
	if err := f.fleet.PlanPlugin(ctx, q); err != nil {
		return err
	}
	if q.Checkout == nil {
		return f.fleet.PlanDoors(ctx, q)
	}
	source, err := f.fleet.PlanCheckout(ctx, q)
	q.Fill = func(ctx context.Context, link *lease.Link) error {
		return f.visit(ctx, link, true, func(m *Machine) (err error) {
			link.Record.Machine.Ledger, err = source.Fill(ctx, f.forCheckout(m), setupEnv)
			return err
		})
	}
	return err
}

func (f *Fleet) acquire(ctx context.Context, q lease.Request) (leases *lease.Manager, a lease.Acquired, err error) {
	if leases, err = f.fleet.Leases(ctx); err == nil {
		a, err = leases.Acquire(ctx, q)
	}
	return leases, a, err
}

// Allow lets a machine reach more hosts, written as in [policy.Settings]. That applies to
// commands that are running too, and lasts as long as the machine's name or lease does.
func (f *Fleet) Allow(ctx context.Context, name string, hosts ...string) error {
	if len(hosts) == 0 {
		return errors.New("no host to allow")
	}
	return f.fleet.Allow(ctx, name, hosts)
}

// Attach connects to the machine with a name or an ID, and resumes it if it is stopped.
// If the connection is lost, commands end with [ErrLost] and the next call makes another.
func (f *Fleet) Attach(ctx context.Context, name string) (*Machine, error) {
	link, err := f.fleet.Reach(ctx, name)
	if err != nil {
		return nil, err
	}
	tether, err := f.fleet.Tie(ctx, link, false)
	if err != nil {
		f.fleet.Notify(err.Error()) // its files and commands are still of use
	}
	return tethered(ctx, tether)
}

func tethered(ctx context.Context, tether *fleet.Tether) (*Machine, error) {
	client, err := execclient.Redial(ctx, func(ctx context.Context) (io.ReadWriteCloser, error) { return tether.Calls(ctx, false) })
	if err != nil {
		tether.Close()
		return nil, fmt.Errorf("connect to %s: %w", tether.Last().Record.Title(), err)
	}
	m, err := newMachine(ctx, client, nil)
	m.tether = tether
	return m, err
}

// Stop ends a machine's processes. It keeps its files, and resumes when it is next used.
func (f *Fleet) Stop(ctx context.Context, name string) error {
	leases, err := f.fleet.Leases(ctx)
	if err != nil {
		return err
	}
	return leases.Stop(ctx, name)
}

// Remove destroys a machine and its own files, never the project or an SSH host's
// directory. If that fails, sweeps go on trying. While its checkout has work that has not
// been pulled, it refuses with [workspace.ErrUnsaved].
func (f *Fleet) Remove(ctx context.Context, name string) error {
	leases, err := f.fleet.Leases(ctx)
	if err != nil {
		return err
	}
	if r, err := leases.Get(lease.ByName(name)); err == nil && r.Machine.Checkout != nil {
		if err := f.requireSaved(ctx, leases, r); err != nil {
			return err
		}
	}
	return leases.Remove(ctx, name)
}

// Discard is Remove, but gives up the work in the machine's checkout.
func (f *Fleet) Discard(ctx context.Context, name string) error {
	leases, err := f.fleet.Leases(ctx)
	if err != nil {
		return err
	}
	return leases.Discard(ctx, name)
}

// Sweep cleans up after up to 20 leases that are over: their time is up, their holder is
// dead, or an earlier attempt failed and its wait has passed. Up and Acquire sweep too,
// so only a program that runs for long need call it. It returns what it has dealt with.
func (f *Fleet) Sweep(ctx context.Context) ([]MachineInfo, error) {
	return f.sweep(ctx, (*lease.Manager).Sweep)
}

// Collect is `berth gc`: like Sweep, but for all such leases, and with no waits.
func (f *Fleet) Collect(ctx context.Context) ([]MachineInfo, error) {
	return f.sweep(ctx, (*lease.Manager).Collect)
}

// CollectOrphans removes machines that this Fleet has no record of, from the place that a plugin's
// env names. It goes by their labels, so any computer can clean up after another. It takes those
// that are over, those without a checkout that this computer made and forgot, and all those of the
// installations in discard. Notify hears of the rest.
func (f *Fleet) CollectOrphans(ctx context.Context, env Environment, discard ...string) ([]MachineInfo, error) {
	orphans, err := f.fleet.CollectOrphans(ctx, env.request(), discard)
	var done []MachineInfo
	for _, o := range orphans {
		done = append(done, MachineInfo{
			Name: cmp.Or(o.Name, o.ID), ID: o.ID, Provider: env.Provider, State: string(lease.Gone), Owned: true,
			Enforcement: "none", Tier: "none", Missing: []string{}, Lease: LeaseInfo{State: string(lease.Expired), Reason: o.Over, Cleanup: "success"},
		})
	}
	return done, err
}

func (f *Fleet) sweep(ctx context.Context, sweep func(*lease.Manager, context.Context) ([]lease.Swept, error)) ([]MachineInfo, error) {
	leases, err := f.fleet.Leases(ctx)
	if err != nil {
		return nil, err
	}
	swept, err := sweep(leases, ctx)
	var done []MachineInfo
	for _, s := range swept {
		switch {
		case s.Err != nil:
			err = errors.Join(err, s.Err)
		case s.Record.Holds:
			done = append(done, describe(leases, lease.Listed{Record: s.Record, Status: lease.Stopped}))
		default:
			done = append(done, describe(leases, lease.Listed{Record: s.Record, Status: lease.Gone}))
		}
	}
	return done, err
}
