package audit

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// maxLine is far beyond what a Redactor leaves of a call.
const maxLine = 4 << 20

// Read returns the last limit calls, or all if that is zero, oldest first. Unless session is
// empty, they are only those of sessions whose ID begins so.
func Read(state, session string, limit int) ([]Entry, error) {
	files, err := os.ReadDir(dirIn(state))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	r := reader{open: map[callID]int{}}
	for i, f := range files {
		if !strings.HasPrefix(f.Name(), session) || filepath.Ext(f.Name()) != suffix {
			continue
		}
		if err := r.read(filepath.Join(dirIn(state), f.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		// A call can end in the next file of its session.
		if id, _, _ := strings.Cut(f.Name(), "-"); i+1 == len(files) || !strings.HasPrefix(files[i+1].Name(), id) {
			r.keepLast(limit)
		}
	}
	return r.entries, nil
}

type callID struct {
	session string
	call    int
}

type reader struct {
	entries []Entry
	// open has the index of each call that has not ended.
	open map[callID]int
}

func (r *reader) read(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, maxLine)
	lines.Split(splitLines)
	for lines.Scan() {
		var l line
		if json.Unmarshal(lines.Bytes(), &l) != nil && l.Version <= version {
			continue // empty, or cut short
		}
		id := callID{l.Session, l.Call}
		switch i, began := r.open[id]; {
		case l.Version > version:
			return fmt.Errorf("%s was written by a newer berth; upgrade this one", path)
		case l.Outcome == "" && !isSound(l.Time): // damaged
		case l.Outcome == "":
			l.Outcome, r.open[id] = "unfinished", len(r.entries)
			r.entries = append(r.entries, l.Entry)
		case began:
			r.entries[i].Ending = l.Ending
			delete(r.open, id)
		}
	}
	return lines.Err()
}

// splitLines gives a line beyond maxLine in pieces, so that it is skipped like other damage.
func splitLines(data []byte, atEOF bool) (advance int, token []byte, err error) {
	return bufio.ScanLines(data, atEOF || len(data) >= maxLine)
}

// isSound reports whether a call could have begun at t. JSON reads some zones that it cannot write.
func isSound(t time.Time) bool {
	_, err := t.MarshalJSON()
	return err == nil && !t.IsZero()
}

func (r *reader) keepLast(limit int) {
	clear(r.open)
	slices.SortStableFunc(r.entries, func(a, b Entry) int { return cmp.Or(a.Time.Compare(b.Time), a.Call-b.Call) })
	if limit > 0 && len(r.entries) > limit {
		r.entries = slices.Clone(r.entries[len(r.entries)-limit:])
	}
}
