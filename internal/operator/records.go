package operator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/workspace"
)

const (
	recordVersion = 1
	maxEvents     = 1000
)

// record is what is stored of a sandbox, beside its machine's own.
type record struct {
	Version int       `json:"version"`
	Running bool      `json:"running"`
	Active  time.Time `json:"active"`
	// Changes counts the times that its connections were ended.
	Changes int               `json:"changes"`
	Events  []workspace.Event `json:"events"`
}

// records are files in dir, or with none, values in memory.
type records struct {
	dir string

	// mu guards the two maps.
	mu     sync.Mutex
	held   map[string]bool
	memory map[string]record
}

// lock waits until no other call, in any process, is changing a sandbox.
func (rs *records) lock(ctx context.Context, id string) (unlock func(), err error) {
	for pause := 200 * time.Microsecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if unlock, err = rs.tryLock(id); !errors.Is(err, state.ErrLocked) {
			return unlock, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, fmt.Errorf("another call is changing the sandbox: %w", ctx.Err())
		}
	}
}

func (rs *records) tryLock(id string) (unlock func(), _ error) {
	if rs.dir != "" {
		if err := os.MkdirAll(rs.dir, 0o700); err != nil {
			return nil, err
		}
		f, err := state.TryLock(filepath.Join(rs.dir, id+".lock"), os.O_CREATE)
		return func() { state.Unlock(f) }, err
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.held[id] {
		return nil, state.ErrLocked
	}
	if rs.held == nil {
		rs.held, rs.memory = map[string]bool{}, map[string]record{}
	}
	rs.held[id] = true
	return func() {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		delete(rs.held, id)
	}, nil
}

func (rs *records) path(id string) string { return filepath.Join(rs.dir, id+".json") }

func (rs *records) load(id string) (r record, _ error) {
	if rs.dir == "" {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		r = rs.memory[id]
		r.Events = slices.Clone(r.Events)
		return r, nil
	}
	data, err := fspath.ReadFile(rs.path(id), 1<<20)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return r, nil
	case err != nil:
		return r, err
	case json.Unmarshal(data, &r) != nil && r.Version <= recordVersion:
		return r, fmt.Errorf("%s is damaged; remove it, which loses only the sandbox's journal", rs.path(id))
	case r.Version > recordVersion:
		return r, fmt.Errorf("%s was written by a newer berth; upgrade this one", rs.path(id))
	}
	return r, nil
}

// save needs the lock.
func (rs *records) save(id string, r record) error {
	r.Version, r.Events = recordVersion, r.Events[max(len(r.Events)-maxEvents, 0):]
	if rs.dir == "" {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		rs.memory[id] = r
		return nil
	}
	data, _ := json.Marshal(r) // it has only plain data
	return state.WriteFile(rs.path(id), data)
}

func (rs *records) list() (ids []string, _ error) {
	if rs.dir == "" {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		return slices.Sorted(maps.Keys(rs.memory)), nil
	}
	names, err := fspath.Names(rs.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, name := range names {
		if id, ok := strings.CutSuffix(name, ".json"); ok {
			ids = append(ids, id)
		}
	}
	return ids, err
}
