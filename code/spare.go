package code

import (
	"context"
	"time"

	"github.com/berth-sh/berth/internal/launch"
)

// spareLife is how long an unused process is kept. It holds memory, and its sandbox the host's mounts.
const spareLife = 5 * time.Minute

// maxStarts bounds the tries to start a process while the files that its policy names keep changing.
const maxStarts = 3

// spare is a process that is started before its run, on the guess that it will be like the last.
type spare struct {
	spec launch.Spec
	// offer delivers the process, or is closed if there is none.
	offer chan *child
	// withdraw ends the offer.
	withdraw context.CancelFunc
}

// prepare starts a spare for spec, unless there is one. Under Node it waits for the last
// run to end, since a program could tamper with the process of a later one.
func (r *Runtime) prepare(spec launch.Spec) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.options.NoSpare || r.life.Err() != nil || r.spare != nil || spec.Node != "" && r.running > 0 {
		return
	}
	ctx, cancel := context.WithTimeout(r.life, spareLife)
	s := &spare{spec: spec, offer: make(chan *child), withdraw: cancel}
	r.spare = s
	r.busy.Go(func() {
		defer cancel()
		defer close(s.offer)
		spec.Spare = true
		c, err := r.spawn(ctx, spec)
		if err != nil {
			return // the run will try for itself, and tell why
		}
		select {
		case s.offer <- c:
			return
		case <-c.ended:
		case <-ctx.Done():
		}
		c.discard()
	})
}

// acquire returns a process that may be given its program.
func (r *Runtime) acquire(ctx context.Context, spec launch.Spec) (*child, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if c := r.takeSpare(ctx, spec); c != nil {
		// The files may no longer be as its sandbox has them.
		if c.begin(ctx) == nil {
			return c, nil
		}
		c.discard()
	}
	for try := 1; ; try++ {
		c, err := r.spawn(ctx, spec)
		if err != nil {
			return nil, err
		}
		if err = c.begin(ctx); err == nil {
			return c, nil
		}
		if c.discard(); try == maxStarts {
			return nil, &launch.UnavailableError{Err: err}
		}
	}
}

func (r *Runtime) takeSpare(ctx context.Context, spec launch.Spec) *child {
	r.mu.Lock()
	s := r.spare
	r.spare = nil
	r.mu.Unlock()
	if s == nil {
		return nil
	}
	defer s.withdraw()
	if s.spec != spec {
		return nil
	}
	select {
	case c := <-s.offer:
		return c
	case <-ctx.Done():
		return nil
	}
}
