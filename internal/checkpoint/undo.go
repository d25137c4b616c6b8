package checkpoint

import (
	"context"
	"fmt"
	"io"
)

// Undone is what an undo did, or would do. See the SDK's type of that name.
type Undone struct {
	To, Saved int
	Changes   []Change
	Left      []Left
}

// Left is a path that an undo leaves different from the checkpoint.
type Left struct{ Path, Reason string }

// Undo puts the tree back to a checkpoint, which becomes the current one.
func (h *History) Undo(ctx context.Context, id int, dryRun bool) (u Undone, err error) {
	if !h.exists() {
		return u, ErrNone
	}
	why := undoing
	if dryRun {
		why = rehearsing
	}
	err = h.withTree(ctx, !dryRun, func(s *session) error {
		target, err := s.record(id)
		if err != nil {
			return err
		}
		c, p, err := s.compare(target, why)
		if err != nil {
			return err
		}
		u.To, u.Left = target.id, p.left
		for _, change := range p.changes {
			u.Changes = append(u.Changes, change.Change)
		}
		if dryRun {
			return s.commit()
		}
		// The store is about to have their only copy, and has not read again what it had already.
		for _, file := range p.replaced {
			if err := s.copy(ctx, io.Discard, file); err != nil {
				return err
			}
		}
		if u.Saved, err = s.intend(target, c, p); err != nil || u.Saved == 0 {
			return err
		}
		return s.restore(ctx, c, p)
	})
	if err != nil && u.Saved != 0 {
		err = fmt.Errorf("%w; the undo is unfinished: run it again, or go back to checkpoint %d", err, u.Saved)
	}
	return u, err
}

// intend commits all that is needed to take the undo back or to finish it, before any step.
// It returns the checkpoint that it has taken, if there is a step.
func (s *session) intend(target record, c *scan, p *plan) (saved int, err error) {
	var before record
	if len(p.steps) > 0 {
		before, err = s.save(c, "", target.id)
	}
	if target.spared = append(target.spared, p.spared...); err == nil && len(p.spared) > 0 {
		err = s.update(&target)
	}
	if err == nil {
		err = s.setCurrent(target.id)
	}
	if err == nil {
		err = s.commit()
	}
	if err != nil {
		return 0, err
	}
	return before.id, nil
}

func (s *session) restore(ctx context.Context, c *scan, p *plan) error {
	if err := c.stamp(p.steps); err != nil {
		return err
	}
	if guard := s.history.Guard; guard != nil && p.confined {
		check, err := guard.Watch()
		if err != nil {
			return err
		}
		defer check()
	}
	return s.client.Apply(p.steps, func(i int, to io.Writer) error { return s.copy(ctx, to, p.sources[i]) })
}
