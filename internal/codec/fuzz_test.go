package codec_test

import (
	"bytes"
	"errors"
	"io"
	"testing"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/express"
	"github.com/berth-sh/berth/internal/fileop"
	"github.com/berth-sh/berth/internal/livetree"
	"github.com/berth-sh/berth/internal/testhost/cost"
	"github.com/berth-sh/berth/internal/treesync"
)

// messages has a maker of each exported type that crosses a boundary in this encoding.
var messages = []func() codec.Value{
	func() codec.Value { return new(control.Plan) },
	func() codec.Value { return new(control.Request) },
	func() codec.Value { return new(control.Event) },
	func() codec.Value { return new(control.Departure) },
	func() codec.Value { return new(control.FileRequest) },
	func() codec.Value { return new(express.Message) },
	func() codec.Value { return new(treesync.Order) },
	func() codec.Value { return new(treesync.Entry) },
	func() codec.Value { return new(livetree.Listing) },
	func() codec.Value { return new(livetree.Step) },
	func() codec.Value { return new(livetree.Top) },
}

// FuzzMessages checks that only what Append would write is read, in memory that follows its size.
func FuzzMessages(f *testing.F) {
	for _, message := range messages {
		f.Add(codec.Append(nil, message()))
	}
	mounts, zones := []control.Mount{{Path: "/", Files: []control.File{{Name: "f", Data: "x"}}}}, []fileop.Zone{{Path: "/z", Change: 30}}
	for _, v := range []codec.Value{
		&control.Plan{UID: -1, Pins: []string{"/a"}, Mounts: mounts},
		&control.Request{Argv: []string{"sh", ""}, Doors: control.Doors{Ports: []uint16{443}}, Reserved: mounts},
		&control.FileRequest{Call: fileop.Call{Path: "/f"}, Zones: zones},
		&express.Message{Kind: express.Exited, Lines: []string{"notice"}, ExitCode: 130},
		&livetree.Listing{Entries: []livetree.Entry{{Name: "f", Kind: livetree.File}, {Name: "l", Kind: livetree.Link, Target: "f"}}},
	} {
		f.Add(codec.Append(nil, v))
	}
	f.Add([]byte("\x80\x02\x00\x00\x00\x00\x00"))     // the kind 256, which is not 0
	f.Add([]byte("\x80\x00\x00\x00\x00\x00\x00"))     // a long form of zero
	f.Add([]byte("\x00\x00\x02\x00\x00\x00"))         // a boolean of 2
	f.Add([]byte("\x00\x00\x00\xff\xff\xff\xff\x7f")) // too many entries, and none of them
	f.Fuzz(func(t *testing.T, data []byte) {
		cost.AtMost(t, 64<<10+2000*len(data), func() {
			for _, message := range messages {
				if v := message(); codec.Unmarshal(data, v) == nil && !bytes.Equal(codec.Append(nil, v), data) {
					t.Fatalf("it was read as %#v", v)
				}
			}
		})
	})
}

func FuzzReadBody(f *testing.F) {
	f.Add([]byte("body and more"), uint32(4), uint8(0))
	f.Add([]byte("short"), uint32(1<<30), uint8(9))
	f.Add(make([]byte, 64<<10), uint32(64<<10+1), uint8(0))
	f.Fuzz(func(t *testing.T, data []byte, size uint32, room uint8) {
		in := bytes.NewReader(data)
		cost.AtMost(t, 256<<10+8*len(data), func() {
			body, err := codec.ReadBody(in, make([]byte, room), int(size))
			switch {
			case int(size) <= len(data):
				if err != nil || !bytes.Equal(body, data[:size]) || in.Len() != len(data)-len(body) {
					t.Fatalf("got %q and %v, and %d bytes are left", body, err, in.Len())
				}
			case len(data) == 0 && !errors.Is(err, io.EOF), len(data) > 0 && !errors.Is(err, io.ErrUnexpectedEOF):
				t.Fatalf("got %v for a body that is cut short", err)
			}
		})
	})
}
