package guard

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/codec"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/internal/view"
)

// Watch is a check that is owed after a command. Its baseline is a locked file
// in berth's state, so that the next run can make the check if this one is
// killed.
type Watch struct {
	baseline *baseline
	stateDir string
	record   *os.File
	path     string
}

const (
	recordsDir = "running"
	maxRecord  = 256 << 20
)

// Begin notes the state of all that s lists and v leaves within reach. sealing
// says whether the sandbox makes the guarded paths that exist read-only.
func Begin(s *Survey, v *view.View, sealing bool) (_ *Watch, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot note the state of the guarded files: %w", err)
		}
	}()
	dir := filepath.Join(s.StateDir, recordsDir)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	w := &Watch{stateDir: s.StateDir, path: filepath.Join(dir, strconv.FormatInt(time.Now().UnixNano(), 10)+"-"+strconv.Itoa(os.Getpid()))}
	var earlier map[string]snapshot
	if !sealing {
		// What another command has just planted must not pass for the original.
		turn, err := awaitTurn(filepath.Join(s.StateDir, "running.lock"))
		if err != nil {
			return nil, err
		}
		defer state.Unlock(turn)
		earlier = earliestSnapshots(dir)
	}
	w.baseline = newBaseline(s, v, sealing)
	for i, item := range w.baseline.Items {
		if first, ok := earlier[item.Path]; ok {
			w.baseline.Items[i] = first
		}
	}
	// Locked before it has its name, or it would look abandoned.
	if w.record, err = state.TryLock(w.path+".new", os.O_CREATE|os.O_EXCL); err != nil {
		return nil, err
	}
	if _, err = w.record.Write(codec.Append(nil, w.baseline)); err == nil {
		err = os.Rename(w.path+".new", w.path)
	}
	if err != nil {
		_, _ = os.Remove(w.path+".new"), w.record.Close()
		return nil, err
	}
	return w, nil
}

func awaitTurn(path string) (*os.File, error) {
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(time.Millisecond) {
		if lock, err := state.TryLock(path, os.O_CREATE); !errors.Is(err, state.ErrLocked) || time.Now().After(deadline) {
			return lock, err
		}
	}
}

// records returns the baselines in dir, oldest first.
func records(dir string) []string {
	var paths []string
	entries, _ := fspath.Names(dir)
	for _, name := range entries {
		if !strings.HasSuffix(name, ".new") {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	slices.Sort(paths)
	return paths
}

func readBaseline(path string) (*baseline, error) {
	data, err := fspath.ReadFile(path, maxRecord)
	if err != nil {
		return nil, err
	}
	b := new(baseline)
	return b, codec.Unmarshal(data, b)
}

func earliestSnapshots(dir string) map[string]snapshot {
	earliest := map[string]snapshot{}
	for _, path := range slices.Backward(records(dir)) {
		b, err := readBaseline(path)
		if err != nil {
			continue
		}
		for _, item := range b.Items {
			if !item.Sealed {
				earliest[item.Path] = item
			}
		}
	}
	return earliest
}

// End disarms what has appeared since Begin, and returns a line for the user
// about each. No command may be running. wrote is false if the commands are not
// known to have written to a disk, which spares a large tree its full search.
func (w *Watch) End(wrote bool) []string { return w.check(wrote, false) }

// Record returns the file that the sandbox's init must mark when it ends.
func (w *Watch) Record() *os.File { return w.record }

func (w *Watch) check(wrote, late bool) []string {
	defer w.Cancel()
	var st unix.Stat_t
	_ = unix.Fstat(int(w.record.Fd()), &st)
	c := check{
		baseline: w.baseline, stateDir: w.stateDir, since: st.Mtim.Nano(), until: math.MaxInt64,
		inspected: map[string]bool{}, entered: map[string]bool{},
	}
	switch {
	case !late:
	case st.Mode&0o777 == sandbox.EndedMode:
		c.until = st.Ctim.Nano()
	default:
		c.until = 0 // the init was killed too, so any change could be the user's
	}
	c.compareItems()
	c.searchRepositories(wrote)
	return c.notices
}

// Cancel drops the watch, if no command has run.
func (w *Watch) Cancel() {
	_ = unix.Unlink(w.path)
	_ = w.record.Close()
}

// Recover makes the checks that runs which were killed still owe.
func Recover(stateDir string) []string {
	var notices []string
	for _, path := range records(filepath.Join(stateDir, recordsDir)) {
		record, err := state.TryLock(path, 0)
		if err != nil {
			continue
		}
		w := Watch{stateDir: stateDir, record: record, path: path}
		if w.baseline, err = readBaseline(path); err != nil {
			w.Cancel()
			continue
		}
		for _, notice := range w.check(true, true) {
			notices = append(notices, "after an earlier run that was killed: "+notice)
		}
	}
	return notices
}
