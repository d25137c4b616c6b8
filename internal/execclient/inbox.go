package execclient

import (
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/berth-sh/berth/internal/wire"
)

const (
	// maxBuffered bounds what a process holds for its consumer. Only a server
	// that has no windows can reach it.
	maxBuffered = 32 << 20
	// eventCost makes tiny events count, though not so much that a window of them overflows.
	eventCost = 24
	// maxName bounds a stream's and a signal's, which have no cost.
	maxName = 64
)

// event is output, unless one of the other fields is set. Each has a Seq.
type event struct {
	wire.Chunk
	exit   *wire.Exited
	closed bool
}

func cost(c wire.Chunk) int { return len(c.Data) + eventCost }

// Loss is output that will never be delivered.
type Loss struct {
	// Bytes did not fit in the buffer.
	Bytes int64
	// Chunks, of unknown size, were discarded by the server during a drop.
	Chunks int64
}

// inbox puts a process's events in order. They come twice after a resume, and
// Codex sends them from several tasks, which overtake each other.
type inbox struct {
	next     uint64           // the seq that is due
	early    map[uint64]event // those after it
	output   []wire.Chunk     // in order, and not yet taken
	buffered int              // the cost of both
	loss     Loss
	exit     *wire.Exited
	exitedAt time.Time
	trailing int   // the bytes of output after the exit
	end      error // follows the output: io.EOF if all is well
}

func (b *inbox) finish(end error) {
	if b.end == nil {
		b.end, b.early = end, nil
	}
}

func (b *inbox) add(e event) {
	if _, seen := b.early[e.Seq]; seen || e.Seq < b.next || b.end != nil {
		return
	}
	if e.Seq == math.MaxUint64 { // after which old ones would be due again
		b.finish(violation("it ran out of numbers for the events of a process"))
		return
	}
	if len(e.Stream) > maxName || e.exit != nil && len(e.exit.Signal) > maxName {
		b.finish(violation("the name of a stream or a signal is too long"))
		return
	}
	if b.early == nil {
		b.early = map[uint64]event{}
	}
	b.early[e.Seq] = e
	b.buffered += cost(e.Chunk)
	b.advance()
}

func (b *inbox) advance() {
	for {
		e, ok := b.early[b.next]
		if !ok {
			return
		}
		delete(b.early, b.next)
		b.next++
		if len(e.Data) > 0 {
			if b.output = append(b.output, e.Chunk); b.exit != nil {
				b.trailing += len(e.Data)
			}
			continue
		}
		b.buffered -= eventCost
		switch {
		case e.exit != nil && b.exit == nil:
			b.exit, b.exitedAt = e.exit, time.Now()
		case e.closed && b.exit == nil:
			b.finish(violation("it closed a process that had not exited"))
		case e.closed:
			b.finish(io.EOF)
		}
	}
}

// fill adds the events that a read implies, and gives up on those that it lacks.
func (b *inbox) fill(r wire.ReadResult) {
	for _, chunk := range r.Chunks {
		b.add(event{Chunk: chunk})
	}
	if r.Closed && r.NextSeq > 0 {
		b.add(event{Chunk: wire.Chunk{Seq: r.NextSeq - 1}, closed: true})
	}
	if r.Exited && !b.knowsExit() {
		// A server discards the oldest chunks, so the newest hole is the exit.
		seq := max(r.NextSeq, 1) - 1
		for b.early[seq].Seq != 0 {
			seq--
		}
		if seq < b.next || r.ExitCode == nil {
			b.finish(violation("it left out the exit of a process"))
			return
		}
		exit := &wire.Exited{ExitCode: *r.ExitCode, SandboxDenied: r.SandboxDenied, Signal: r.Signal}
		b.add(event{Chunk: wire.Chunk{Seq: seq}, exit: exit})
	}
	for _, seq := range append(slices.Sorted(maps.Keys(b.early)), r.NextSeq) {
		if seq = min(seq, r.NextSeq); seq > b.next && b.end == nil {
			b.loss.Chunks += int64(min(seq-b.next, 1<<40))
			b.next = seq
			b.advance()
		}
	}
}

func (b *inbox) knowsExit() bool {
	for _, e := range b.early {
		if e.exit != nil {
			return true
		}
	}
	return b.exit != nil
}

func (b *inbox) take() wire.Chunk {
	chunk := b.output[0]
	b.output[0], b.output = wire.Chunk{}, b.output[1:]
	b.buffered -= cost(chunk)
	return chunk
}

// shed drops the oldest output, since the end is what says how a command went.
func (b *inbox) shed() {
	for b.buffered > maxBuffered && len(b.output) > 0 {
		b.loss.Bytes += int64(len(b.take().Data))
	}
	if b.buffered > maxBuffered {
		b.finish(violation("it left out event %d of a process", b.next))
	}
}
