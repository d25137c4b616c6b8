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
	told     map[string]bool

	// footprint, unless nil, gets all that the baseline and the checks read, as does the wider
	// one of the policy. clean is set once a check has found nothing, which holds while footprint stands.
	footprint, wider *fspath.Footprint
	clean            bool
}

const (
	recordsDir = "running"
	maxRecord  = 256 << 20
)

// Begin notes the state of all that s lists and v leaves within reach. sealing
// says whether the sandbox makes the guarded paths that exist read-only. footprint is
// that of s and v, or nil.
func Begin(s *Survey, v *view.View, sealing bool, footprint *fspath.Footprint) (_ *Watch, err error) {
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
	if w.wider = footprint; footprint != nil {
		w.footprint = new(fspath.Footprint)
	}
	w.recording(func() { w.baseline = newBaseline(s, v, sealing) })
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

func (w *Watch) recording(work func()) { w.wider.Record(func() { w.footprint.Record(work) }) }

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
		if err != nil || isResting(path) {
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
func (w *Watch) End(wrote bool) []string {
	defer w.Cancel()
	return w.Check(wrote)
}

// Check is like End, but the watch goes on, and commands may be running.
// What only describes a lasting state is said once.
func (w *Watch) Check(wrote bool) []string { return w.check(wrote, false) }

// Admit prepares the watch for a command that has the newer view v. What the host
// has removed meanwhile is no longer sealed, and must not come back.
func (w *Watch) Admit(v *view.View) {
	for i, item := range w.baseline.Items {
		if item.Sealed && slices.Contains(v.Unborn, item.Path) {
			w.baseline.Items[i], w.footprint = snapshot{Item: item.Item}, nil
		}
	}
}

// Record returns the file that the sandbox's init must mark when it ends.
func (w *Watch) Record() *os.File { return w.record }

func (w *Watch) check(wrote, late bool) []string {
	var st unix.Stat_t
	_ = unix.Fstat(int(w.record.Fd()), &st)
	if w.told == nil {
		w.told = map[string]bool{}
	}
	c := check{
		baseline: w.baseline, stateDir: w.stateDir, told: w.told, since: st.Mtim.Nano(), until: math.MaxInt64,
		inspected: map[string]bool{}, entered: map[string]bool{},
	}
	switch {
	case !late:
	case st.Mode&0o777 == sandbox.EndedMode:
		c.until = st.Ctim.Nano()
	default:
		c.until = 0 // the init was killed too, so any change could be the user's
	}
	certain := true
	if stands := w.footprint.Stands(); !w.clean || !stands {
		w.recording(func() {
			c.compareItems()
			certain = c.inspectKnown()
		})
		w.clean = stands && certain && len(c.notices) == 0 && len(w.told) == 0
	}
	c.searchRepositories(wrote, certain)
	return c.notices
}

// Rest is like Cancel, but if it returns true the watch can be resumed, and must still be cancelled.
func (w *Watch) Rest() bool { return w.rest(w.clean && w.footprint != nil) }

// RestUnused is Rest for a watch under which no command has run.
func (w *Watch) RestUnused() bool { return w.rest(w.footprint.Stands()) }

func (w *Watch) rest(exact bool) bool {
	// The record's time is when the command began, and zero while none runs.
	if !exact || unix.UtimesNano(w.path, make([]unix.Timespec, 2)) != nil {
		w.Cancel()
		return false
	}
	return true
}

// Resume stands in for Begin, if the policy's footprint has just been found to stand.
func (w *Watch) Resume() error {
	clear(w.told)
	return unix.Utimes(w.path, nil)
}

func isResting(path string) bool {
	var st unix.Stat_t
	return unix.Lstat(path, &st) == nil && st.Mtim.Nano() == 0
}

// Cancel drops the watch, if no command has run since the last check.
func (w *Watch) Cancel() {
	_ = unix.Unlink(w.path)
	_ = w.record.Close()
}

// Owed reports whether a command may have left something that no check has seen yet.
func Owed(stateDir string) bool {
	return slices.ContainsFunc(records(filepath.Join(stateDir, recordsDir)), func(path string) bool { return !isResting(path) })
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
		if w.baseline, err = readBaseline(path); w.baseline != nil && w.baseline.newer && !isResting(path) {
			state.Unlock(record)
			notices = append(notices, "a run of a newer berth was killed before its check of the guarded files; upgrade this one, which cannot make it")
			continue
		} else if err != nil || isResting(path) {
			w.Cancel()
			continue
		}
		for _, notice := range w.check(true, true) {
			notices = append(notices, "after an earlier run that was killed: "+notice)
		}
		w.Cancel()
	}
	return notices
}
