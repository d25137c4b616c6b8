package livetree

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/testhost/cost"
	"github.com/berth-sh/berth/internal/treesync/treetest"
)

// script is a peer that says what it has, whatever it is told.
type script struct {
	io.Reader
	io.Writer
}

func frame(kind byte, body []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(len(body))), body...)
}

// FuzzServe checks that whatever a client asks changes only the tree, and reads nothing outside it.
func FuzzServe(f *testing.F) {
	end := frame(frameEnd, nil)
	step := func(path string, was, now Entry) []byte {
		return frame(frameStep, codec.Append(nil, &Step{path, was, now}))
	}
	f.Add(slices.Concat(frame(frameList, []byte{0}), frame(frameRead, codec.Append(nil, &paths{"link", "out/victim", "../victim"}))))
	f.Add(slices.Concat(frame(frameSteps, nil),
		step("d", Entry{}, Entry{Kind: Dir, Mode: 0o755}), step("d/up", Entry{}, Entry{Kind: Link, Target: "../.."}),
		step("d/up/victim", Entry{Kind: Link}, Entry{}), step("out", Entry{Kind: Dir}, Entry{Kind: Dir}),
		step("link", Entry{Kind: Link}, Entry{Kind: File, Mode: 0o4755}), frame(frameChunk, []byte("new")), end, end))
	f.Fuzz(func(t *testing.T, asked []byte) {
		to, unharmed := treetest.Besieged(t)
		var answers bytes.Buffer
		Serve(script{bytes.NewReader(asked), &answers}, Scope{Root: to}, nil)
		if _, err := os.Lstat(to); err != nil || bytes.Contains(answers.Bytes(), []byte("safe")) && !bytes.Contains(asked, []byte("safe")) {
			t.Fatalf("it answered %q, and the tree is %v", &answers, err)
		}
		if !bytes.Contains(asked, []byte("secret")) { // which a client may make
			unharmed()
		}
	})
}

// FuzzList checks that a machine's listing has only names, and costs the caller no more than its size.
func FuzzList(f *testing.F) {
	listing := func(top Top, entries ...Entry) []byte {
		return slices.Concat(frame(frameTop, codec.Append(nil, &top)),
			frame(frameDir, codec.Append([]byte{0, 0, 0, 1, 0}, &Listing{Rules{Ignore: "*.o"}, entries})),
			frame(frameDir, codec.Append(make([]byte, nodeHead), &Listing{})), frame(frameEnd, nil))
	}
	f.Add(listing(Top{Scope: Scope{Root: "/r", HiddenGlobs: []string{"/**/.env"}}}, Entry{Name: "d", Kind: Dir}, Entry{Name: "f", Kind: File}))
	f.Add(listing(Top{}, Entry{Name: "..", Kind: Dir}))
	f.Add(listing(Top{Scope: Scope{HiddenGlobs: []string{"/" + strings.Repeat("{,}", 20) + strings.Repeat("x", 40)}}}, Entry{Name: "d", Kind: Dir}))
	f.Add([]byte{frameTop, 8, 0, 0, 0}) // only announced
	f.Fuzz(func(t *testing.T, said []byte) {
		cost.AtMost(t, 1<<20+10_000*len(said), func() {
			top, err := NewClient(script{bytes.NewReader(said), io.Discard}).List(nil)
			if err != nil {
				return
			}
			top.Bounds().Hides("name")
			for nodes := []*Node{top.Node}; len(nodes) > 0; nodes = append(nodes[1:], nodes[0].Below...) {
				l, err := nodes[0].Listing()
				for _, e := range l.Entries {
					if err == nil && (path.Dir(path.Join("/top", e.Name)) != "/top" || path.Base(e.Name) != e.Name || e.Mode > 0o777) {
						t.Fatalf("got the entry %+v", e)
					}
				}
			}
		})
	})
}
