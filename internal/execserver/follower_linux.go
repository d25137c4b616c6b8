package execserver

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/berth-sh/berth/internal/detached"
)

// followWindow is how far a command may get ahead of its slowest Follower.
const followWindow = 256 << 10

// lingerLimit is for a helper that still has output to pass on, as after `exec > >(tee log)`.
const lingerLimit = 250 * time.Millisecond

// Follower reads a detached command's output, and must be closed. The log keeps
// only what some Follower has yet to read or, while there is none, the newest.
type Follower struct {
	owner *Detached
	job   *job
	// seq is that of the last chunk that it has had. The process's lock guards it.
	seq uint64
	// lingering ends the wait for output that comes after the exit, and last is then the last chunk to have.
	lingering <-chan time.Time
	last      uint64
}

func (d *Detached) follow(j *job) *Follower {
	j.mu.Lock()
	defer j.mu.Unlock()
	f := &Follower{owner: d, job: j, last: math.MaxUint64}
	if len(j.followers) > 0 {
		f.seq = j.lastSeq
	}
	j.followers = append(j.followers, f)
	j.hold()
	return f
}

// hold fits the log and the window to the followers.
func (j *job) hold() {
	defer j.announce()
	if j.window, j.log.held = 0, math.MaxUint64; len(j.followers) == 0 {
		return
	}
	for _, f := range j.followers {
		_, offset := j.log.seek(f.seq)
		j.window, j.log.held = followWindow, min(j.log.held, offset)
	}
	for len(j.log.marks) > 0 && j.log.marks[0].end <= j.log.held {
		j.log.dropOldest()
	}
}

// Send passes on the events up to the last. What a finished command's background jobs write after lingerLimit is dropped.
func (f *Follower) Send(ctx context.Context, send func(detached.Event) error) error {
	err := send(detached.Event{PID: f.job.info.PID})
	for err == nil {
		select {
		case <-f.lingering: // or a job that keeps writing would never let it end
			f.stopLingering()
		default:
		}
		e, changed := f.next()
		if changed != nil {
			select {
			case <-changed:
			case <-f.lingering:
				f.stopLingering()
			case <-ctx.Done():
				return ctx.Err()
			}
		} else if err = send(e); err == nil && e.Exit != nil {
			f.owner.forget(f.job)
			break
		}
	}
	return err
}

func (f *Follower) stopLingering() {
	f.job.mu.Lock()
	defer f.job.mu.Unlock()
	f.last = f.job.lastSeq
}

// next returns an event, or else what to wait for.
func (f *Follower) next() (e detached.Event, changed <-chan struct{}) {
	j := f.job
	j.mu.Lock()
	defer j.mu.Unlock()
	chunks, _ := j.log.after(f.seq, detached.MaxData)
	for _, c := range chunks {
		if c.Seq > f.last || e.Data != nil && e.Stream != string(c.Stream) {
			break
		}
		e.Stream, e.Data, f.seq = string(c.Stream), append(e.Data, c.Data...), c.Seq
	}
	// Only from here on, since a slow reader holds the helper back.
	if j.exit.Seq != 0 && !j.closed && f.lingering == nil && (e.Data == nil || f.seq > j.exit.Seq) {
		f.lingering = time.After(lingerLimit)
	}
	switch {
	case e.Data != nil:
		j.hold()
	case j.closed || f.last != math.MaxUint64:
		e.Exit = &detached.Exit{Code: j.exit.ExitCode, Signal: j.exit.Signal, TimedOut: j.timedOut.Load()}
	default:
		changed = j.nextChange()
	}
	return e, changed
}

// Close lets the command go on without it.
func (f *Follower) Close() {
	j := f.job
	j.mu.Lock()
	j.followers = slices.DeleteFunc(j.followers, func(other *Follower) bool { return other == f })
	j.hold()
	last := j.forgotten && len(j.followers) == 0
	j.mu.Unlock()
	if last {
		j.release()
	}
}
