package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/berth-sh/berth/internal/livetree"
	"github.com/berth-sh/berth/internal/treesync/treetest"
)

// tapped lets a test see and change what passes to and from the server.
type tapped struct {
	io.ReadWriteCloser
	write func(to io.Writer, data []byte) (int, error)
	read  func(data []byte)
}

func (c tapped) Write(data []byte) (int, error) {
	if c.write == nil {
		return c.ReadWriteCloser.Write(data)
	}
	return c.write(c.ReadWriteCloser, data)
}

func (c tapped) Read(data []byte) (int, error) {
	n, err := c.ReadWriteCloser.Read(data)
	if c.read != nil {
		c.read(data[:n])
	}
	return n, err
}

func (f *tree) tap(with tapped) {
	f.wrap = func(conn io.ReadWriteCloser) io.ReadWriteCloser {
		with.ReadWriteCloser = conn
		return with
	}
}

func TestAnUndoThatIsCutOffAnywhereCanBeFinishedOrTakenBack(t *testing.T) {
	t.Parallel()
	f := newTree(t, "a=1", "dir/b=1", "file=1", "link -> a", "locked/c=1")
	f.sh("chmod 500 locked")
	before := f.state(fs.ModePerm)
	id, unfinished := f.save(), 0
	for limit := 0; ; limit += 9 {
		f.sh("echo 2 >a; rm -r dir file link; echo 2 >dir; mkdir file; echo 2 >file/x; echo 2 >locked/c")
		after, left := f.state(fs.ModePerm), limit
		f.tap(tapped{write: func(to io.Writer, data []byte) (int, error) {
			n, _ := to.Write(data[:min(left, len(data))])
			if left -= n; n < len(data) {
				return n, io.ErrClosedPipe
			}
			return n, nil
		}})
		u, err := f.Undo(t.Context(), id, false)
		if f.wrap = nil; err == nil {
			break
		}
		f.undo(0)
		same(t, f.state(fs.ModePerm), before)
		if u.Saved != 0 {
			unfinished++
			f.undo(u.Saved)
			same(t, f.state(fs.ModePerm), after)
			f.undo(id)
		}
	}
	if unfinished < 10 {
		t.Fatalf("only %d undos were cut off after they had begun", unfinished)
	}
}

func TestUndoKeepsWhatIsWrittenMeanwhile(t *testing.T) {
	t.Parallel()
	outside := treetest.Dir(t)
	f := newTree(t, "d/f=1", "edited=1", "other=restored")
	f.save()
	f.put("d/f=2", "edited=2", "other=2", "new=2")
	f.tap(tapped{write: func(to io.Writer, data []byte) (int, error) {
		if bytes.Contains(data, []byte("restored")) {
			f.sh("printf later >edited; printf later >new; rm -r d; ln -s " + outside + " d")
		}
		return to.Write(data)
	}})
	if _, err := f.Undo(t.Context(), 0, false); err == nil || !strings.Contains(err.Error(), "(and 2 more); the undo is unfinished") {
		t.Fatal(err)
	}
	f.holds("d -> "+outside, "edited=later", "new=later", "other=restored")
	treetest.Holds(t, outside)
}

func TestOnlyChangedContentCrosses(t *testing.T) {
	t.Parallel()
	f := newTree(t, "d/same=unchanged content", "d/other=1")
	var crossed []byte
	f.tap(tapped{read: func(data []byte) { crossed = append(crossed, data...) }})
	// A file is read again for as long as its stamp is young.
	for began := time.Now(); crossed == nil || bytes.Contains(crossed, []byte("unchanged content")); time.Sleep(20 * time.Millisecond) {
		crossed = nil
		f.put("d/other=new content")
		if f.save(); !bytes.Contains(crossed, []byte("new content")) || time.Since(began) > time.Minute {
			t.Fatalf("this crossed: %q", crossed)
		}
	}
}

func TestAMachineCannotPassOffPathsAsNames(t *testing.T) {
	t.Parallel()
	for _, forged := range []string{"../x", "a/b/", "a\x00bc", "aaaa"} {
		f := newTree(t, "bbbb=1", "name=1")
		f.tap(tapped{read: func(data []byte) { copy(data, bytes.Replace(data, []byte("\x04name"), []byte("\x04"+forged), 1)) }})
		if _, err := f.Save(t.Context(), ""); err == nil || !strings.Contains(err.Error(), "malformed") {
			t.Errorf("the name %q gave %v", forged, err)
		}
	}
}

func TestCallsAtOnceTakeTurns(t *testing.T) {
	t.Parallel()
	f := newTree(t, "f=1")
	ids, errs := make([]int, 8), make([]error, 8)
	var all sync.WaitGroup
	for i := range ids {
		all.Go(func() {
			c, err := f.Save(t.Context(), "")
			ids[i], errs[i] = c.ID, err
		})
	}
	all.Wait()
	if slices.Sort(ids); errors.Join(errs...) != nil || !slices.Equal(ids, []int{1, 2, 3, 4, 5, 6, 7, 8}) {
		t.Fatal(ids, errs)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if err := f.withStore(t.Context(), func(*store) error { _, err := f.Save(ctx, ""); return err }); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("a call that waits for its turn gave %v", err)
	}
}

func TestOldCheckpointsAndTheirContentArePruned(t *testing.T) {
	t.Parallel()
	f := newTree(t, "d/f=kept")
	var manifestBytes []byte
	current := f.save()
	f.must(f.withStore(t.Context(), func(s *store) error {
		return s.lookUp(`SELECT data FROM objects JOIN seen ON hash = manifest WHERE path = ?`, "d", &manifestBytes)
	}))
	long := "a=" + strings.Repeat("k", livetree.ChunkSize+1)
	f.put("a=" + strings.Repeat("x", livetree.ChunkSize-1))
	pruned := f.save()
	for i := range keepNewest {
		if f.put(fmt.Sprint("a=", i), "b="+string(manifestBytes)); i == 0 {
			f.put(long)
		}
		f.save()
	}
	f.undo(current)
	tidy := func(after time.Duration) (count int, size int64) {
		f.must(f.withStore(t.Context(), func(s *store) error { return s.tidy(time.Now().Add(after)) }))
		all, err := f.List(t.Context())
		f.must(err)
		info, err := os.Stat(filepath.Join(f.Dir, databaseFile))
		f.must(err)
		return len(all), info.Size()
	}
	young, large := tidy(keepFor - time.Hour)
	old, small := tidy(keepFor + time.Hour)
	if young != keepNewest+3 || old != keepNewest+1 || small > large-2*livetree.ChunkSize+100_000 {
		t.Fatalf("%d checkpoints in %d bytes became %d in %d", young, large, old, small)
	}
	if _, err := f.Undo(t.Context(), pruned, false); !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	f.sh("rm -r d")
	f.undo(pruned + 2)
	f.holds("a=1", "b="+string(manifestBytes), "d/f=kept")
	f.put(long)
	id := f.save()
	f.undo(current)
	f.holds("d/f=kept")
	tidy(keepFor + 3*time.Hour)
	f.undo(id)
	f.holds(long, "b="+string(manifestBytes), "d/f=kept")
}

func TestOnlyStoresOfDirectoriesLongGoneAreRemoved(t *testing.T) {
	t.Parallel()
	gone, there, machine := newTree(t), newTree(t), newTree(t)
	parent := filepath.Dir(gone.Dir)
	there.Dir, machine.Dir = LocalDir(filepath.Dir(parent), there.dir), filepath.Join(parent, "id")
	for _, f := range []*tree{gone, there, machine} {
		f.save()
	}
	gone.must(errors.Join(os.Remove(gone.dir), os.Remove(machine.dir)))
	if removeOrphans(parent, time.Now()); !gone.exists() {
		t.Fatal("a store was removed at once")
	}
	if removeOrphans(parent, time.Now().Add(keepOrphans)); gone.exists() || !there.exists() || !machine.exists() {
		t.Fatal(gone.exists(), there.exists(), machine.exists())
	}
	if err := RemoveMachine(filepath.Dir(parent), "id"); err != nil || machine.exists() || RemoveMachine(filepath.Dir(parent), "..") == nil {
		t.Fatal(err)
	}
}

func TestAFullOrDamagedStoreSaysSo(t *testing.T) {
	t.Parallel()
	f := newTree(t, "f=1")
	f.save()
	f.put("f=" + strings.Repeat("2", 100_000))
	err := f.withTree(t.Context(), false, func(s *session) error {
		f.must(s.exec(`PRAGMA max_page_count = 1`))
		_, err := s.scan(nil)
		return err
	})
	if !errors.Is(err, syscall.ENOSPC) {
		t.Fatal(err)
	}
	u := f.undo(0)
	f.holds("f=1")
	for _, c := range [][2]string{
		{`UPDATE objects SET data = x'00' WHERE length(data) = 100000`, "are damaged"},
		{`PRAGMA user_version = 2`, "upgrade berth"},
	} {
		f.must(f.withStore(t.Context(), func(s *store) error { return errors.Join(s.exec(c[0]), s.commit()) }))
		if _, err := f.Undo(t.Context(), u.Saved, false); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Fatalf("after %s: %v", c[0], err)
		}
		f.holds("f=1")
	}
}

func TestUndoKeepsAFileWhoseStoredCopyIsDamaged(t *testing.T) {
	t.Parallel()
	f := newTree(t, "f=1")
	f.save()
	f.put("f=the only good copy")
	f.save()
	f.must(f.withStore(t.Context(), func(s *store) error {
		return errors.Join(s.exec(`UPDATE objects SET data = x'00' WHERE data = ?`, blob("the only good copy")), s.commit())
	}))
	if _, err := f.Undo(t.Context(), 1, false); !errors.Is(err, errDamaged) {
		t.Errorf("the undo gave %v", err)
	}
	f.holds("f=the only good copy")
}
