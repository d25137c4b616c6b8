package e2b

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/web"
	"github.com/berth-sh/berth/provider"
)

// owner labels the leases of sandboxes.
const owner = "e2b"

// Notes are what a sandbox's lease keeps of the request that made it.
type Notes struct {
	Metadata map[string]string `json:"metadata,omitempty"`
	Internet *bool             `json:"internet,omitzero"`
	Network  *network          `json:"network,omitzero"`
	// Variables are the names of those that the client has set.
	Variables []string `json:"variables,omitempty"`
	// AutoResume lets any request resume it.
	AutoResume bool `json:"auto_resume,omitzero"`
}

// NotesOf reports false for a lease that is no sandbox's.
func NotesOf(r *lease.Record) (n Notes, ok bool) {
	ok = r.Labels.Owner == owner && r.Broken == nil && len(r.Notes) > 0 && web.Decode(r.Notes, &n) == nil
	return n, ok
}

// record is a sandbox's lease.
type record struct {
	*lease.Record
	Notes
}

func (r record) id() string { return r.Machine.Name }

// over reports whether a client should take the sandbox for gone.
func (r record) over() bool {
	now := time.Now()
	return r.Doomed() || r.Lapsed(now) && !r.Timer.Keep || !r.Machine.ExpiresAt.IsZero() && now.After(r.Machine.ExpiresAt)
}

func (r record) paused() bool { return r.State != lease.Active || r.Lapsed(time.Now()) }

func recordOf(r *lease.Record) (_ record, ok bool) {
	notes, ok := NotesOf(r)
	return record{r, notes}, ok
}

// The SDK looks for the words "was not found".
func notFound(id string) error {
	return web.Errorf(http.StatusNotFound, "the sandbox %.64q was not found", id)
}

// lookUp reads the database each time, since the berth command can stop and remove sandboxes too.
func (s *Server) lookUp(id string) (record, error) {
	if lease.CheckName(id) != nil {
		return record{}, notFound(id)
	}
	held, err := s.leases.Get(lease.ByName(id))
	if errors.Is(err, provider.UnknownMachine) {
		return record{}, notFound(id)
	} else if err != nil {
		return record{}, err
	}
	r, ok := recordOf(held)
	if !ok || r.id() != id || !r.Machine.Ready || r.over() {
		return record{}, notFound(id)
	}
	return r, nil
}

// sandbox is this process's hold on one.
type sandbox struct {
	// since is when it was last known to exist. The server's lock guards it, and makers.
	since  time.Time
	makers int
	// turn is held to make a link.
	turn chan struct{}
	link atomic.Pointer[link]
}

// sandbox returns the hold on one that has just been seen to exist.
func (s *Server) sandbox(id string) *sandbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.note(id)
}

func (s *Server) note(id string) *sandbox {
	if s.known[id] == nil {
		s.known[id] = &sandbox{turn: make(chan struct{}, 1)}
	}
	s.known[id].since = time.Now()
	return s.known[id]
}

// reserve counts a sandbox that is about to be made, until done is called.
func (s *Server) reserve(id string) (_ *sandbox, done func(made bool), _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	existed := s.known[id] != nil
	if !existed && len(s.known) >= s.MaxSandboxes {
		return nil, nil, web.Errorf(http.StatusTooManyRequests, "this server has its %d sandboxes, paused ones included; kill some, or raise --max-sandboxes", s.MaxSandboxes)
	}
	box := s.note(id)
	box.makers++
	return box, func(made bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if box.makers, box.since = box.makers-1, time.Now(); !made && !existed && box.makers == 0 {
			delete(s.known, id)
		}
	}, nil
}

func (s *Server) forget(id string) {
	s.mu.Lock()
	box := s.known[id]
	delete(s.known, id)
	s.mu.Unlock()
	if box != nil {
		box.hangUp()
	}
}

func (b *sandbox) hangUp() {
	if l := b.link.Swap(nil); l != nil {
		l.close()
	}
}

// refresh returns the sandboxes, oldest first, and forgets those that are gone.
func (s *Server) refresh() (records []record, _ error) {
	began := time.Now()
	held, err := s.leases.Held()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, h := range held {
		if r, ok := recordOf(h); ok && r.Machine.Ready && !r.Doomed() {
			records = append(records, r)
			s.note(r.id())
		}
	}
	for id, box := range s.known {
		if box.makers == 0 && box.since.Before(began) {
			delete(s.known, id)
			go box.hangUp()
		}
	}
	return records, nil
}

// Count returns how many sandboxes are running, and how many are paused.
func (s *Server) Count() (running, paused int, _ error) {
	records, err := s.refresh()
	for _, r := range slices.DeleteFunc(records, record.over) {
		if r.paused() {
			paused++
		} else {
			running++
		}
	}
	return running, paused, err
}

// carry connects to a sandbox elsewhere that has allowed hosts, since it reaches them only through a caller.
func (s *Server) carry(ctx context.Context, r record) {
	if box := s.sandbox(r.id()); r.Machine.Provider != "local" && !r.Doors().Empty() && box.current() == nil && len(box.turn) == 0 {
		go s.connect(ctx, r, false) //nolint:errcheck // the next request or sweep tries again
	}
}
