package checkpoint

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/livetree"
	"github.com/berth-sh/berth/internal/testhost/cost"
	"github.com/berth-sh/berth/internal/treesync/treetest"
)

// FuzzDamagedStore checks that an undo from a damaged database restores all or says that it has
// not, and never writes what the checkpoint did not have.
func FuzzDamagedStore(f *testing.F) {
	saved := newTree(f, "a=first content", "dir/inner=second content", "link -> a")
	saved.save()
	want := saved.state(fs.ModePerm)
	whole, err := os.ReadFile(filepath.Join(saved.Dir, databaseFile))
	saved.must(err)
	// Most of a database is zeros that nothing reads.
	var used []int
	for i, b := range whole {
		if b != 0 {
			used = append(used, i)
		}
	}
	for _, text := range []string{"SQLite", "second content", "inner", hashOf([]byte("first content"))} {
		at, _ := slices.BinarySearch(used, bytes.Index(whole, []byte(text)))
		f.Add(uint16(at), []byte{1}, uint16(0))
	}
	f.Add(uint16(0), []byte{}, uint16(9000))
	f.Fuzz(func(t *testing.T, at uint16, flips []byte, cut uint16) {
		damaged := slices.Clone(whole)
		for i, rest := 0, damaged[used[int(at)%len(used)]:]; i < min(len(flips), len(rest)); i++ {
			rest[i] ^= flips[i]
		}
		now := newTree(t, "a=changed", "new=1")
		before := now.state(fs.ModePerm)
		now.must(os.MkdirAll(now.Dir, 0o700))
		now.must(os.WriteFile(filepath.Join(now.Dir, databaseFile), damaged[:max(len(damaged)-int(cut), 0)], 0o600))
		_, err := now.Undo(t.Context(), 1, false)
		got := now.state(fs.ModePerm)
		if err == nil {
			same(t, got, want)
		}
		for path := range got {
			if got[path] != want[path] && got[path] != before[path] {
				t.Fatalf("%q is %q after %v", path, got[path], err)
			}
		}
	})
}

// hear makes the tree a machine that says what it has, whatever it is asked.
func (f *tree) hear(said []byte) {
	f.Connect = func(context.Context, string, bool) (io.ReadWriteCloser, func(), error) {
		return struct {
			io.ReadCloser
			io.Writer
		}{io.NopCloser(bytes.NewReader(said)), io.Discard}, func() {}, nil
	}
}

// FuzzSave checks that a machine's listing and files are refused, or make a checkpoint that is
// whole, and whose undo changes only the tree.
func FuzzSave(f *testing.F) {
	for _, files := range [][]string{{".gitignore=*.o", "a.o=1", "dir/empty=", "up -> .."}, {"link=over a link", "out/victim=through a link"}} {
		var said []byte
		seed := newTree(f, files...)
		seed.tap(tapped{read: func(data []byte) { said = append(said, data...) }})
		seed.save()
		f.Add(said)
	}
	f.Fuzz(func(t *testing.T, said []byte) {
		machine := newTree(t)
		serve := machine.Connect
		machine.hear(said)
		var err error
		if cost.AtMost(t, 2<<20+10_000*len(said), func() { _, err = machine.Save(t.Context(), "") }); err != nil {
			return
		}
		machine.must(machine.withStore(t.Context(), func(s *store) error {
			r, err := s.record(0)
			machine.must(err)
			return marks{store: s, needed: map[string]bool{}, entered: map[entry]bool{}}.mark(dirEntry(r.tree))
		}))
		to, unharmed := treetest.Besieged(t)
		machine.scope.Root, machine.Connect = to, serve
		_, _ = machine.Undo(t.Context(), 0, false)   // a name may be too long here
		if !bytes.Contains(said, []byte("secret")) { // which a machine may have
			unharmed()
		}
	})
}

// A name is sent once, but is in the path of all that is below it.
func TestALongNameCannotBeMultiplied(t *testing.T) {
	dir := livetree.Listing{Entries: make([]livetree.Entry, 1025)}
	for i := range dir.Entries {
		dir.Entries[i] = livetree.Entry{Name: fmt.Sprintf("%04d", i), Kind: livetree.Unreadable}
	}
	top := livetree.Listing{Entries: []livetree.Entry{{Name: strings.Repeat("x", 1<<20), Kind: livetree.Dir}}}
	listed := livetree.Top{Node: &livetree.Node{Data: codec.Append(nil, &top), Below: []*livetree.Node{{Data: codec.Append(nil, &dir)}}}}
	f := newTree(t)
	cost.AtMost(t, 16<<20, func() {
		err := f.withStore(t.Context(), func(s *store) error { _, err := s.take(nil, listed); return err })
		if err == nil || !strings.Contains(err.Error(), "ignore some") {
			t.Errorf("got %v", err)
		}
	})
}
