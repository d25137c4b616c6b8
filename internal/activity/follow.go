package activity

import (
	"bytes"
	"context"
	"time"
)

// Kind is that of an Event.
type Kind string

// The kinds. CaughtUp comes once, after what was kept from before.
const (
	Started  Kind = "start"
	Wrote    Kind = "output"
	Exited   Kind = "exit"
	Blocked  Kind = "blocked"
	Noticed  Kind = "notice"
	CaughtUp Kind = "live"
)

// MaxEvent bounds an Event as JSON.
const MaxEvent = 2 * maxTail

// Event is something that has happened. An agent has chosen all its text.
type Event struct {
	Kind Kind `json:"kind"`
	// At is in milliseconds since 1970.
	At      int64  `json:"at,omitzero"`
	Command uint64 `json:"command,omitzero"`

	Argv     []string `json:"argv,omitzero"`
	Dir      string   `json:"dir,omitzero"`
	Terminal bool     `json:"terminal,omitzero"`
	// Skipped counts the bytes before Data that were not kept.
	Data    []byte `json:"data,omitempty"`
	Skipped int64  `json:"skipped,omitzero"`
	Code    int    `json:"code,omitzero"`

	Target string `json:"target,omitzero"`
	Text   string `json:"text,omitzero"`
	Allow  string `json:"allow,omitzero"`
	// Count is how often the same has been blocked or noticed so far.
	Count int `json:"count,omitzero"`
}

// pace is the least time between two looks, which bounds what a watcher costs.
const pace = 30 * time.Millisecond

// Follow sends what is kept and then what happens, until send fails or ctx ends.
func (j *Journal) Follow(ctx context.Context, send func(Event) error) error {
	var f follower
	events, changed := f.look(j)
	for events = append(events, Event{Kind: CaughtUp, At: now()}); ; events, changed = f.look(j) {
		for _, e := range events {
			if err := send(e); err != nil {
				return err
			}
		}
		time.Sleep(pace)
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// follower is how far one has come.
type follower struct {
	last uint64
	seen map[uint64]progress
}

type progress struct {
	written int64
	exited  bool
}

func (f *follower) look(j *Journal) (events []Event, changed <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	seen := make(map[uint64]progress, len(j.commands))
	for _, c := range j.commands {
		id := c.start.Command
		if seen[id] = (progress{c.written, c.exit.Kind != ""}); id > f.last {
			events = append(events, c.start)
		}
		if fresh := c.written - f.seen[id].written; fresh > 0 {
			kept := c.tail[max(0, int64(len(c.tail))-fresh):]
			events = append(events, Event{Kind: Wrote, Command: id, Data: bytes.Clone(kept), Skipped: fresh - int64(len(kept))})
		}
		if seen[id].exited && !f.seen[id].exited {
			events = append(events, c.exit)
		}
	}
	for _, n := range j.notes {
		if n.seq > f.last {
			events = append(events, n.Event)
		}
	}
	if f.last, f.seen = j.last, seen; j.changed == nil {
		j.changed = make(chan struct{})
	}
	return events, j.changed
}
