package docker

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/provider"
)

// lock waits until no other process starts, stops or removes the machine.
func lock(ctx context.Context, ref provider.Ref) (unlock func(), err error) {
	dirs, err := state.OfUser()
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dirs.State, "docker-"+ref.Installation+"-"+ref.ID+".lock")
	for {
		switch f, err := state.TryLock(path, os.O_CREATE); {
		case err == nil && isAt(f, path):
			return func() {
				_ = os.Remove(path)
				state.Unlock(f)
			}, nil
		case err == nil:
			state.Unlock(f) // the last holder removed it
		case !errors.Is(err, state.ErrLocked):
			return nil, fmt.Errorf("locking the machine: %w", err)
		}
		select {
		case <-ctx.Done():
			return nil, provider.Errorf(provider.Unavailable, "another berth is still starting or stopping the machine: %w", context.Cause(ctx))
		case <-time.After(10 * time.Millisecond): // a waiting flock cannot be cancelled
		}
	}
}

func isAt(f *os.File, path string) bool {
	opened, err := f.Stat()
	named, err2 := os.Stat(path)
	return err == nil && err2 == nil && os.SameFile(opened, named)
}
