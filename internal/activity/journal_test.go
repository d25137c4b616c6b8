package activity

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

// Whenever a follower looks, what it gets is in its right place, the rest is counted, and the journal stays small.
func TestAFollowerLosesNothingUncounted(t *testing.T) {
	for seed := range uint64(5) {
		random := rand.New(rand.NewPCG(seed, 0))
		var j Journal
		var f follower
		var running []*Command
		written, had, exited := map[uint64][]byte{}, map[uint64]int{}, map[uint64]bool{}
		look := func() {
			events, _ := f.look(&j)
			for _, e := range events {
				at, started := had[e.Command]
				if encoded, _ := json.Marshal(e); len(encoded) > MaxEvent || started == (e.Kind == Started) || e.Kind == Exited && exited[e.Command] {
					t.Fatalf("seed %d: an event out of turn or too long: %.200s", seed, encoded)
				}
				if at += int(e.Skipped); !bytes.Equal(e.Data, written[e.Command][at:at+len(e.Data)]) {
					t.Fatalf("seed %d: command %d has other output at %d", seed, e.Command, at)
				}
				had[e.Command], exited[e.Command] = at+len(e.Data), exited[e.Command] || e.Kind == Exited
			}
		}
		for range 1500 {
			switch i := random.IntN(max(len(running), 1)); random.IntN(min(1+len(running)*6, 6)) {
			case 0:
				running = append(running, j.Start([]string{"sh", strings.Repeat("\x01", random.IntN(9000))}, "/", false))
			case 1:
				running[i].End(3)
				running = append(running[:i], running[i+1:]...)
			case 2:
				look()
			default:
				id := running[i].start.Command
				data := fmt.Appendf(nil, "%0*d", 1<<random.IntN(18), random.Uint64())
				written[id] = append(written[id], data...)
				running[i].Output(data)
			}
			if j.output > maxOutput || len(j.commands) > maxCommands {
				t.Fatalf("seed %d: it keeps %d bytes of %d commands", seed, j.output, len(j.commands))
			}
		}
		look()
		for _, c := range j.commands {
			if id := c.start.Command; had[id] != len(written[id]) || exited[id] != (c.exit.Kind != "") {
				t.Fatalf("seed %d: of command %d it has had %d bytes of %d", seed, id, had[id], len(written[id]))
			}
		}
	}
}

func TestFloodsLeaveAShortOutputWhole(t *testing.T) {
	var j Journal
	short := j.Start(nil, "/", false)
	short.Output([]byte("hello"))
	for range 20 {
		j.Start(nil, "/", false).Output(make([]byte, maxTail))
	}
	if string(short.tail) != "hello" {
		t.Fatalf("it has kept %q", short.tail)
	}
}

func TestRepeatsAreCountedAndPushNothingOut(t *testing.T) {
	var j Journal
	j.Notice("disarmed a hook")
	for range 2 * maxNotes {
		j.Block("a.test:80", "", "a.test")
		j.Block("b.test:80", "", "b.test")
	}
	events, _ := new(follower).look(&j)
	var got []string
	for _, e := range events {
		got = append(got, fmt.Sprint(e.Text, e.Target, " ", e.Count))
	}
	if want := []string{"disarmed a hook 1", "a.test:80 200", "b.test:80 200"}; !slices.Equal(got, want) {
		t.Fatalf("got %q, want %q", got, want)
	}
}
