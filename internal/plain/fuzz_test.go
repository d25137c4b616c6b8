package plain

import (
	"context"
	"io"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/printable"
	memory "github.com/berth-sh/berth/internal/testhost/cost"
	"github.com/berth-sh/berth/internal/wire"
	"github.com/berth-sh/berth/provider"
)

// parrot is a server whose machine prints the same for every script, in writes of a size.
func parrot(t *testing.T, printed string, code, size int) *server {
	return &server{ctx: t.Context(), handles: map[string]*handle{}, shell: shell{run: func(_ context.Context, c provider.Command) (int, error) {
		for _, to := range []io.Writer{c.Stdout, c.Stderr} {
			for part := range slices.Chunk([]byte(printed), size) {
				_, _ = to.Write(part)
			}
		}
		return code, nil
	}}}
}

// sendable reports whether a call has succeeded. An answer that cannot be encoded would end the session.
func sendable[R any](t *testing.T, result R, err error) bool {
	t.Helper()
	if err != nil {
		if printable.Line(err.Error()) != err.Error() {
			t.Fatalf("the error %q could control a terminal", err)
		}
		return false
	}
	if _, err := wire.AppendResult(nil, wire.NumberID(1), result); err != nil {
		t.Fatalf("%+v cannot be sent: %v", result, err)
	}
	return true
}

// FuzzPrinted checks that whatever a machine prints gives an error, or an answer that a file system could give.
func FuzzPrinted(f *testing.F) {
	const begin, facts = "Welcome!\n" + marker + "\n", "81a4 12 1700000000 2023-11-14 22:13:20.250000000 +0000\n"
	f.Add(begin+"./b\n\xff/"+facts+"./a/41ed 64 1700000000.5\n", uint8(0), uint8(0))
	f.Add(begin+"./a/"+facts+"./a/"+facts, uint8(0), uint8(6))
	f.Add(begin+"./../"+facts, uint8(0), uint8(6))
	f.Add(begin+facts+"target", uint8(0), uint8(200))
	f.Add(begin+"/a/../b\x00/home\x00tmp\x00/bin/sh\x00Darwin\x00bsd\x00A=1\n$(b)=2\n", uint8(0), uint8(9))
	f.Add(begin+"\nsmall file", uint8(0), uint8(2))
	f.Add(begin+"ls: \x1b[2J: Permission denied\n\x1b[2J", uint8(127), uint8(2))
	f.Fuzz(func(t *testing.T, printed string, code, size uint8) {
		s, p := parrot(t, printed, int(code), int(size)+1), &wire.PathParams{Path: "/dir"}
		_, want, begun := strings.Cut(printed, marker+"\n")
		if file, err := s.readFile(p); sendable(t, file, err) != (begun && code == 0) || err == nil && string(file.Data) != want {
			t.Fatalf("it read %q and %v", file.Data, err)
		}

		var listing wire.Listing
		var err error
		memory.AtMost(t, 1<<20+200*len(printed), func() { listing, err = s.list(p) })
		sendable(t, listing, err)
		for i, e := range listing.Entries {
			if path.Dir(path.Join("/dir", e.Name)) != "/dir" || path.Base(e.Name) != e.Name || strings.Contains(e.Name, "\x00") ||
				e.Size < 0 || i > 0 && e.Name <= listing.Entries[i-1].Name {
				t.Fatalf("entry %d of %+v", i, listing)
			}
		}
		if info, err := s.stat(p); sendable(t, info, err) && (info.Name != "dir" || info.Size < 0) {
			t.Fatalf("got %+v", info)
		}
		if to, err := s.canonicalize(p); sendable(t, to, err) && string(to.Path) != path.Join("/", string(to.Path)) {
			t.Fatalf("got the path %q", to.Path)
		}
		if ref, err := s.open(&wire.OpenParams{HandleID: "h", Path: p.Path}); sendable(t, ref, err) {
			block, err := s.readBlock(&wire.ReadBlockParams{HandleID: "h", Offset: uint64(size), Len: 4})
			if sendable(t, block, err) && (len(block.Chunk) > 4 || block.EOF != (len(block.Chunk) < 4)) {
				t.Fatalf("got the block %+v", block)
			}
		}
		// The names of variables go to a shell, unquoted.
		if err := s.survey(t.Context()); sendable(t, s.info, err) && strings.ContainsAny(strings.Join(s.variables, ""), " \t\n*?[$`-") {
			t.Fatalf("got the variables %q", s.variables)
		}
	})
}
