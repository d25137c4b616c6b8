package doors

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/egress"
)

// Denials tells those who follow of each denial, and keeps the first few for a summary.
// The zero value is ready.
type Denials struct {
	mu     sync.Mutex
	first  []egress.Denial
	others int
	// taken is how many of first have been reported. news, unless nil, hears of one more.
	taken     int
	news      chan struct{}
	followers []*follower
	// told is when the user last heard of each.
	told map[egress.Denial]time.Time
	tell func(egress.Denial)
}

// Followed is a denial, with the number that were dropped before it.
type Followed struct {
	egress.Denial
	Dropped int `json:"dropped,omitzero"`
}

type follower struct {
	c       chan Followed
	dropped int
}

const (
	maxListed = 20
	backlog   = 256
	// quietFor keeps a program's retries from filling the terminal.
	quietFor = 5 * time.Second
)

// Add notes a denial.
func (ds *Denials) Add(d egress.Denial) {
	if tell := ds.note(d); tell != nil {
		tell(d)
	}
}

func (ds *Denials) note(d egress.Denial) (tell func(egress.Denial)) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	switch known := slices.Contains(ds.first, d); {
	case !known && len(ds.first) < maxListed:
		ds.first = append(ds.first, d)
		ds.announce()
	case !known:
		ds.others++
	}
	for _, f := range ds.followers {
		select {
		case f.c <- Followed{d, f.dropped}:
			f.dropped = 0
		default:
			f.dropped++
		}
	}
	for old, when := range ds.told {
		if time.Since(when) > quietFor {
			delete(ds.told, old)
		}
	}
	if _, told := ds.told[d]; told || ds.tell == nil || len(ds.told) == maxListed {
		return nil
	}
	ds.told[d] = time.Now()
	return ds.tell
}

// Tell has notify hear of later denials as they come, without the repeats.
func (ds *Denials) Tell(notify func(string), cure func(rule string) string) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.told, ds.tell = map[egress.Denial]time.Time{}, func(d egress.Denial) { notify(d.Line(cure)) }
}

// Follow delivers each later denial until ctx ends, and then closes the channel.
func (ds *Denials) Follow(ctx context.Context) <-chan Followed {
	f := &follower{c: make(chan Followed, backlog)}
	ds.mu.Lock()
	defer ds.mu.Unlock()
	ds.followers = append(ds.followers, f)
	context.AfterFunc(ctx, func() {
		ds.mu.Lock()
		defer ds.mu.Unlock()
		ds.followers = slices.DeleteFunc(ds.followers, func(other *follower) bool { return other == f })
		close(f.c)
	})
	return f.c
}

func (ds *Denials) announce() {
	select {
	case ds.news <- struct{}{}:
	default:
	}
}

// News delivers when Take has something new.
func (ds *Denials) News() <-chan struct{} {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.news == nil {
		if ds.news = make(chan struct{}, 1); len(ds.first) > ds.taken {
			ds.announce()
		}
	}
	return ds.news
}

// Take returns lines of the summary ahead of time, which then lacks them.
func (ds *Denials) Take() []string {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	lines := ds.untaken()
	ds.taken = len(ds.first)
	return lines
}

func (ds *Denials) untaken() (lines []string) {
	for _, d := range ds.first[ds.taken:] {
		lines = append(lines, d.Line(FlagCure))
	}
	return lines
}

// Summary has a line for each of the first.
func (ds *Denials) Summary() []string {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	lines := ds.untaken()
	if ds.others > 0 {
		lines = append(lines, fmt.Sprintf("%s%d more connections, to other hosts", egress.Blocked, ds.others))
	}
	return lines
}
