// Package activity remembers what has lately happened in a machine, for a person to watch.
// It is in memory alone, and nothing waits for a watcher.
package activity

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"
)

// What a Journal keeps.
const (
	maxCommands = 100
	maxNotes    = 100
	// maxTail is for one command's output, and maxOutput for all.
	maxTail   = 64 << 10
	maxOutput = 256 << 10
	maxText   = 2 << 10
)

// Journal is safe for concurrent use. The zero value is ready, and a nil one keeps nothing.
type Journal struct {
	mu       sync.Mutex
	commands []*Command
	notes    []note
	// last numbers the commands and the notes, in one order.
	last uint64
	// output is the room that the commands' tails take.
	output int
	// changed, unless nil, is closed at the next change.
	changed chan struct{}
}

// Command is one in a Journal, whose lock guards it. A nil one keeps nothing.
type Command struct {
	journal *Journal
	start   Event
	// tail is the end of the written bytes.
	tail    []byte
	written int64
	// exit has a Kind once it has ended.
	exit Event
}

type note struct {
	Event
	seq uint64
}

func now() int64 { return time.Now().UnixMilli() }

func (j *Journal) change(apply func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if apply(); j.changed != nil {
		close(j.changed)
		j.changed = nil
	}
}

// Start notes a command that has started.
func (j *Journal) Start(argv []string, dir string, terminal bool) *Command {
	if j == nil {
		return nil
	}
	c := &Command{journal: j, start: Event{Kind: Started, At: now(), Argv: clipArgs(argv), Dir: clip(dir, maxText), Terminal: terminal}}
	j.change(func() {
		j.last++
		c.start.Command, j.commands = j.last, append(j.commands, c)
		if len(j.commands) > maxCommands {
			i := max(0, slices.IndexFunc(j.commands, func(old *Command) bool { return old.exit.Kind != "" }))
			j.commands[i].setTail(nil)
			j.commands[i].start.Command = 0
			j.commands = slices.Delete(j.commands, i, i+1)
		}
	})
	return c
}

func clip(text string, most int) string {
	if len(text) > most {
		return text[:most] + "…"
	}
	return strings.Clone(text)
}

func clipArgs(argv []string) (kept []string) {
	room := maxText
	for _, arg := range argv {
		if room <= 0 {
			return append(kept, "…")
		}
		kept, room = append(kept, clip(arg, room)), room-len(arg)-16
	}
	return kept
}

// Output notes what the command has written, on any stream.
func (c *Command) Output(data []byte) {
	if c == nil {
		return
	}
	j := c.journal
	j.change(func() {
		if c.start.Command == 0 { // it has made room for others
			return
		}
		c.written += int64(len(data))
		data, tail := data[max(0, len(data)-maxTail):], c.tail
		if len(tail)+len(data) > maxTail {
			// Half goes at once, so that small writes do not each move the rest.
			tail = tail[:copy(tail, tail[len(tail)-min(len(tail), maxTail/2, maxTail-len(data)):])]
		}
		c.setTail(append(tail, data...))
		// The longest gives way, so that a few floods leave the short outputs whole.
		for j.output > maxOutput {
			long := slices.MaxFunc(j.commands, func(a, b *Command) int { return cmp.Compare(a.claim(c), b.claim(c)) })
			long.setTail(bytes.Clone(long.tail[len(long.tail)/2:]))
		}
	})
}

// claim is the room that c takes, unless it is the one that has just written.
func (c *Command) claim(writer *Command) int {
	if c == writer {
		return 0
	}
	return cap(c.tail)
}

func (c *Command) setTail(tail []byte) {
	c.journal.output += cap(tail) - cap(c.tail)
	c.tail = tail
}

// End notes its exit code, which is 128+n after signal n.
func (c *Command) End(code int) {
	if c != nil {
		c.journal.change(func() { c.exit = Event{Kind: Exited, At: now(), Command: c.start.Command, Code: code} })
	}
}

// Notice notes a line that berth has for the user about it.
func (c *Command) Notice(line string) {
	if c != nil {
		c.journal.Notice(line)
	}
}

// Block notes a connection that was refused. allow is the rule that would let it through, if any would.
func (j *Journal) Block(target, reason, allow string) {
	j.note(Event{Kind: Blocked, Target: clip(target, maxText), Text: clip(reason, maxText), Allow: clip(allow, maxText)})
}

// Notice notes a line that berth has for the user.
func (j *Journal) Notice(line string) { j.note(Event{Kind: Noticed, Text: clip(line, maxText)}) }

// note counts repeats, so that one program's retries push nothing else out.
func (j *Journal) note(e Event) {
	if j == nil {
		return
	}
	j.change(func() {
		if i := slices.IndexFunc(j.notes, func(n note) bool { return n.Kind == e.Kind && n.Target == e.Target && n.Text == e.Text }); i >= 0 {
			e.Count = j.notes[i].Count
			j.notes = slices.Delete(j.notes, i, i+1)
		} else if len(j.notes) == maxNotes {
			j.notes = slices.Delete(j.notes, 0, 1)
		}
		j.last, e.Count, e.At = j.last+1, e.Count+1, now()
		j.notes = append(j.notes, note{e, j.last})
	})
}
