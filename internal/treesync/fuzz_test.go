package treesync

import (
	"bytes"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/testhost/cost"
	"github.com/berth-sh/berth/internal/treesync/treetest"
)

// FuzzReceive checks that whatever a machine sends changes only the destination.
func FuzzReceive(f *testing.F) {
	top, up := dir(0, ""), Entry{Depth: 1, Name: "up", Kind: Link, Target: ".."}
	f.Add(frames(list(top, dir(1, "d"), file(2, "f"), up, file(1, "g")), files("small"), large(2), chunk("xx"), end()))
	f.Add(frames(list(top, up, dir(1, "up"), file(2, "victim")), files("x"), end()))
	f.Add(frames(list(top, dir(1, "out"), file(2, "victim")), files("x"), end()))
	f.Add(frames(list(top, file(1, "link"), file(1, "secret")), files("x"), end()))
	f.Add(frames(list(top), failureFrame(os.ErrNotExist)))
	f.Fuzz(func(t *testing.T, said []byte) {
		to, unharmed := treetest.Besieged(t)
		cost.AtMost(t, 2<<20+1000*len(said), func() { _ = pullScript(to, Options{Exclude: []string{"secret"}}, said) })
		unharmed()
	})
}

// FuzzSend checks that whatever a machine answers, it gets nothing that was not offered.
func FuzzSend(f *testing.F) {
	all := append(newFrame(nil, frameWants), bytes.Repeat([]byte{0xff}, batchSize/8)...)
	f.Add(frames(all, end()))
	f.Add(frames(all, all, failureFrame(os.ErrNotExist)))
	from := tree(f, "top/a=offered", "top/secret=withheld", "top/link -> ../outside", "outside=withheld")
	f.Fuzz(func(t *testing.T, said []byte) {
		near, far := net.Pipe()
		var heard bytes.Buffer
		var machine sync.WaitGroup
		machine.Go(func() {
			_, _ = io.CopyN(&heard, far, 1) // an answer that came sooner would be refused
			machine.Go(func() { _, _ = far.Write(said); _ = far.Close() })
			_, _ = heard.ReadFrom(far)
		})
		_, _ = Push(near, Side{Path: from + "/top", Options: Options{Exclude: []string{"secret"}}})
		if machine.Wait(); bytes.Contains(heard.Bytes(), []byte("withheld")) {
			t.Fatalf("it sent %q", &heard)
		}
	})
}

func TestACountBeyondTheLimitDoesNotRepeatTheLastBatch(t *testing.T) {
	if last := (batch{dir(1, "d")}); codec.Unmarshal([]byte{0x81, 0x04}, &last) == nil {
		t.Error("accepted")
	}
}

func TestCostlyExclusionsAreRefused(t *testing.T) {
	if err := (Options{Exclude: []string{strings.Repeat("{a,b}", 11)}}).Check(); err == nil {
		t.Error("accepted")
	}
}
