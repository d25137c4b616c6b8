package pluginhost

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-sh/berth/provider"
)

// maxCrashes is how many in a row end the restarts.
const maxCrashes = 10

// supervisor has a plugin's one worker. It starts the next only when a call needs it.
type supervisor struct {
	launch launch
	// lastRoute goes on from one worker to the next.
	lastRoute atomic.Uint64

	// mu guards what follows.
	mu      sync.Mutex
	current *worker
	crashes int
	// fault ended the last worker, and restartAt is the earliest time for another.
	fault     error
	restartAt time.Time
	channels  int
	closed    bool
}

func newSupervisor(l launch) *supervisor { return &supervisor{launch: l} }

// worker returns one that has answered initialize.
func (s *supervisor) worker(ctx context.Context) (*worker, error) {
	for {
		w, wait, err := s.next()
		if err != nil {
			return nil, err
		}
		if w != nil {
			return w, w.awaitReady(ctx)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, down(fmt.Errorf("%s has yet to start again: %w", s.launch.title, ctx.Err()))
		}
	}
}

func (s *supervisor) next() (_ *worker, wait time.Duration, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.current; w != nil && w.ended() {
		s.noteCrash(w.err, w.began, w.endedAt)
	}
	switch wait := time.Until(s.restartAt); {
	case s.closed:
		return nil, 0, errClosed
	case s.current != nil:
		return s.current, 0, nil
	case s.crashes >= maxCrashes:
		return nil, 0, fmt.Errorf("after %d crashes in a row, this berth starts no other worker; the last time, %w", maxCrashes, s.fault)
	case wait > s.launch.limits.await:
		return nil, 0, fmt.Errorf("the next worker can start in %v; the last time, %w", wait.Round(time.Second), s.fault)
	case wait > 0:
		return nil, wait, nil
	}
	w, err := s.launch.start(&s.lastRoute)
	if s.current = w; err != nil {
		s.noteCrash(err, time.Now(), time.Now())
	}
	return w, 0, err
}

func (s *supervisor) noteCrash(fault error, began, ended time.Time) {
	if ended.Sub(began) >= s.launch.limits.stable {
		s.crashes = 0
	}
	s.crashes++
	s.current, s.fault, s.restartAt = nil, fault, ended.Add(s.launch.limits.restartWait(s.crashes))
}

func (l limits) restartWait(crashes int) time.Duration {
	wait := min(l.firstWait<<(crashes-1), l.lastWait)
	return wait - wait/4 + rand.N(wait/2)
}

// down marks an error that came of there being no worker.
func down(err error) error {
	return &provider.Error{Code: provider.WorkerDown, Err: &provider.Error{Code: provider.Unavailable, Err: err}}
}

// hold keeps the worker from being shut down, until the result is called.
func (s *supervisor) hold() (release func()) {
	s.change(func() { s.channels++ })
	return func() { s.change(func() { s.channels-- }) }
}

func (s *supervisor) close() { s.change(func() { s.closed = true }) }

func (s *supervisor) change(apply func()) {
	s.mu.Lock()
	apply()
	var last *worker
	if s.closed && s.channels == 0 {
		last, s.current = s.current, nil
	}
	s.mu.Unlock()
	if last != nil {
		last.shutDown()
	}
}
