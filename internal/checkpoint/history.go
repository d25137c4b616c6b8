// Package checkpoint keeps earlier states of a tree in berth's state, and compares and
// restores them. It reaches the tree only through package livetree, wherever that is.
//
// A store is an SQLite database of content by its SHA-256, with a manifest for each
// directory. One call has it at a time, and writes in transactions, so a kill or a full disk
// leaves it as it was.
package checkpoint

import (
	"context"
	"fmt"
	"io"
	"time"
)

// History is the checkpoints of one tree. An ID of zero stands for the current one.
type History struct {
	// Dir is the store, which the first checkpoint makes.
	Dir string
	// Connect returns a stream on which the tree is served. root is its path, or empty
	// the first time. finish ends the stream, and waits for the far end to be done.
	Connect func(ctx context.Context, root string, changes bool) (conn io.ReadWriteCloser, finish func(), err error)
	// Guard is nil if the tree is served in a sandbox, which has a guard of its own.
	Guard Guard
	// WorkTree is the top of the tree if that is on this host, where checkpoints note git's HEAD.
	WorkTree string
}

// Guard is the check of a workspace whose tree is served with the user's rights. A checkpoint
// from while a check was owed may hold a planted hook, so it is restored as by a command.
type Guard interface {
	// Owed reports whether a command may have left something that no check has seen.
	Owed() bool
	// Watch returns what disarms all that appears from now on.
	Watch() (check func(), err error)
}

// Checkpoint describes one. See the SDK's type of that name.
type Checkpoint struct {
	ID         int       `json:"id"`
	Time       time.Time `json:"time"`
	Message    string    `json:"message"`
	Undoing    int       `json:"undoing,omitempty"`
	Current    bool      `json:"current"`
	Unreadable []string  `json:"unreadable,omitempty"`
}

const maxMessage = 4096

// Save takes a checkpoint, which becomes the current one.
func (h *History) Save(ctx context.Context, message string) (saved Checkpoint, err error) {
	if len(message) > maxMessage {
		return saved, fmt.Errorf("the message has %d bytes, and the limit is %d", len(message), maxMessage)
	}
	err = h.withTree(ctx, false, func(s *session) error {
		c, err := s.scan(nil)
		if err != nil {
			return err
		}
		r, err := s.save(c, message, 0)
		if err == nil {
			err = s.setCurrent(r.id)
		}
		if err == nil {
			err = s.commit()
		}
		if err == nil {
			saved = r.describe(r.id)
			saved.Unreadable = c.unreadable
		}
		return err
	})
	return saved, err
}

// List returns the checkpoints, newest first.
func (h *History) List(ctx context.Context) ([]Checkpoint, error) {
	listed := []Checkpoint{}
	if !h.exists() {
		return listed, nil
	}
	err := h.withStore(ctx, func(s *store) error {
		current, err := s.current()
		if err != nil {
			return err
		}
		all, err := s.records(`ORDER BY id DESC`)
		for _, r := range all {
			listed = append(listed, r.describe(current))
		}
		return err
	})
	return listed, err
}
