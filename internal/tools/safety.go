package tools

import (
	"context"
	"errors"
	"sync"

	"github.com/berth-sh/berth/internal/computers"
	"github.com/berth-sh/berth/internal/upstream"
	"github.com/berth-sh/berth/provider"
)

// safetyNet knows which machines have had the checkpoint that comes before a session's first change.
type safetyNet struct {
	// saved has their IDs, of which the local one's is empty.
	saved sync.Map
	// latest has for each the checkpoint that this session last saved or went back to. The
	// machine's own current one moves with other sessions and the user too.
	latest sync.Map
	// turn is held while one is taken, so that no other call gets ahead of it.
	turn chan struct{}
}

func (s *Set) beforeChange(ctx context.Context, c *call, computer *computers.Computer) error {
	// A spawned machine works on the user's own files, and its checkpoints end with it.
	if computer.Spawned {
		if err := s.saveHost(ctx, c); err != nil {
			return err
		}
	}
	if computer.Spawned && computer.Kind == computers.DesktopOnly {
		return nil
	}
	return s.saveOnce(ctx, c, computer)
}

func (s *Set) saveOnce(ctx context.Context, c *call, computer *computers.Computer) error {
	if _, saved := s.safety.saved.Load(computer.MachineID); saved || s.NoCheckpoint {
		return nil
	}
	c.watch(func() string { return "saving a checkpoint" })
	select {
	case s.safety.turn <- struct{}{}:
		defer func() { <-s.safety.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if _, saved := s.safety.saved.Load(computer.MachineID); saved {
		return nil
	}
	switch saved, err := computer.Checkpoint(ctx, "before the MCP session "+s.Log.Session); {
	case err == nil:
		s.safety.latest.Store(computer.MachineID, saved.ID)
	case errors.Is(err, errors.ErrUnsupported):
		c.notes = append(c.notes, "changes on this computer cannot be undone: "+err.Error())
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return provider.Errorf(codeNoCheckpoint, "nothing was done, since it could not be undone: %v. The user can mend that, or start `berth mcp` with --no-checkpoint", err)
	}
	s.safety.saved.Store(computer.MachineID, true)
	return nil
}

// beforeServer is beforeChange for a call of another server's. One that runs on this host can write the project.
func (s *Set) beforeServer(ctx context.Context, c *call, server *upstream.Server) error {
	if server.Command == "" {
		return nil
	}
	return s.saveHost(ctx, c)
}

func (s *Set) saveHost(ctx context.Context, c *call) error {
	if _, saved := s.safety.saved.Load(""); saved || s.NoCheckpoint {
		return nil
	}
	host, err := s.Computers.Host(ctx)
	if errors.Is(err, errors.ErrUnsupported) {
		return nil // this host has no sandbox
	} else if err != nil {
		return err
	}
	defer host.Done()
	return s.saveOnce(ctx, c, host)
}
