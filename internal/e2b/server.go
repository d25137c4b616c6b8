// Package e2b serves E2B's API over berth's machines. A sandbox is a lease with a name and a timer,
// and its processes are the machine's detached commands, so the server keeps nothing that a restart would lose.
package e2b

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/policy"
)

// Options configure a Server.
type Options struct {
	Fleet fleet.Inside[*berth.Machine]
	// Key is the server's. Sandboxes' tokens follow from it.
	Key string
	// Policy is the most that a sandbox gets. Hidden are files of this host that none may read.
	Policy policy.Settings
	Hidden []string
	// Domain returns what follows "PORT-ID." in the names of sandboxes' ports, for a client.
	Domain       func(*http.Request) string
	MaxSandboxes int
	// MaxUpload bounds the body of an upload, also once it is unpacked, or of a request to a port.
	MaxUpload int64
}

// Server is safe for concurrent use, and must be closed.
type Server struct {
	Options
	leases *lease.Manager
	// Control has the routes that need the key.
	Control *http.ServeMux
	envd    *http.ServeMux
	// due gets a value when a timer may end before the next sweep.
	due chan struct{}
	// excess says, by lease, why a sandbox is not served. It is fixed at the start.
	excess map[string]error

	// mu guards what follows.
	mu sync.Mutex
	// known has the sandboxes that exist or are being made, as far as this process has heard.
	known     map[string]*sandbox
	nextSweep time.Time
}

// New takes up the sandboxes of an earlier server. Sweep must follow.
func New(ctx context.Context, o Options) (*Server, error) {
	s := &Server{Options: o, due: make(chan struct{}, 1), known: map[string]*sandbox{}}
	s.Control, s.envd = s.controlRoutes(), s.envdRoutes()
	err := s.checkTemplates()
	if err == nil {
		s.leases, err = o.Fleet.Leases(ctx)
	}
	if err != nil {
		return nil, err
	}
	records, err := s.refresh()
	s.findExcess(ctx, records)
	return s, err
}

// sweepEvery is for what other programs leave, and for clean-ups that have failed.
const sweepEvery = 15 * time.Second

// Sweep ends the sandboxes whose time is up, and all other leases that are over, until ctx ends.
func (s *Server) Sweep(ctx context.Context) {
	for ctx.Err() == nil {
		swept, _ := s.leases.Sweep(ctx) // the records have it all, and Notify hears of what keeps failing
		next := time.Now().Add(sweepEvery)
		s.setNextSweep(next)
		records, _ := s.refresh()
		for _, r := range records {
			if r.State != lease.Active || !r.Machine.Ready {
				continue
			}
			if r.Timer.Until.Before(next) {
				next = r.Timer.Until
			}
			s.carry(ctx, r)
		}
		// One that is due and was not swept is claimed by another call.
		wait := time.Until(next)
		if s.setNextSweep(next); len(swept) == 0 {
			wait = max(wait, 100*time.Millisecond)
		}
		select {
		case <-time.After(wait):
		case <-s.due:
		case <-ctx.Done():
		}
	}
}

func (s *Server) setNextSweep(at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.nextSweep = at
}

// heedTimer comes after a timer was set.
func (s *Server) heedTimer(r *lease.Record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.Timer.Until.Before(s.nextSweep) {
		select {
		case s.due <- struct{}{}:
		default:
		}
	}
}

// Close disconnects. The sandboxes and their processes go on.
func (s *Server) Close() {
	s.mu.Lock()
	known := s.known
	s.known = map[string]*sandbox{}
	s.mu.Unlock()
	var closing sync.WaitGroup
	for _, box := range known {
		closing.Go(box.hangUp)
	}
	closing.Wait()
}
