package fleet

import (
	"context"

	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/mux"
)

// Inside is what berth's own server needs of the SDK's fleet, whose machines are Ms.
type Inside[M any] struct {
	*Fleet
	// Plan completes a request, and Connect takes a Tether over.
	Plan    func(context.Context, *lease.Request) error
	Connect func(context.Context, *Tether) (M, error)
}

// Site is an Inside that a public type can embed without showing it.
type Site[M any] struct{ inside Inside[M] }

// SiteOf returns the Site that has in.
func SiteOf[M any](in Inside[M]) Site[M] { return Site[M]{in} }

func (s Site[M]) fleetInside() Inside[M] { return s.inside } //nolint:unused // InsideOf calls it

// InsideOf returns that of a type that embeds a Site.
func InsideOf[M any](f interface{ fleetInside() Inside[M] }) Inside[M] { return f.fleetInside() }

// Onlook connects to a machine without resuming it, and never again. It makes none of its connections.
func (f *Fleet) Onlook(ctx context.Context, name string) (*Tether, error) {
	leases, err := f.Leases(ctx)
	if err != nil {
		return nil, err
	}
	link, err := leases.Join(ctx, lease.ByName(name))
	if err != nil {
		return nil, err
	}
	if link.Session != nil {
		if err := link.Session.Ask(ctx, mux.Request{Service: mux.Onlook}); err != nil {
			link.Close()
			return nil, err
		}
	}
	return f.Borrow(ctx, link, false)
}
