package docker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/moby/api/types/container"

	"github.com/berth-sh/berth/internal/engineapi"
	"github.com/berth-sh/berth/provider"
)

// stopSeconds is the guest's time to end its commands and check the workspace.
const stopSeconds = 10

// start starts the machine unless another process has, and returns its container's ID.
func (p *Provider) start(ctx context.Context, e *engine, ref provider.Ref) (id string, _ *plan, err error) {
	ctx, cancel := context.WithTimeout(ctx, imageTimeout)
	defer cancel()
	unlock, err := lock(ctx, ref)
	if err != nil {
		return "", nil, err
	}
	defer unlock()
	c, err := e.settle(ctx, ref)
	if err != nil {
		return "", nil, err
	}
	pl, err := usable(c)
	if err != nil || c.State.Running {
		return c.ID, pl, err
	}
	if err := e.removeSpares(ctx, ref, c.ID); err != nil {
		return "", nil, err
	}
	changed, err := pl.refresh(ref.Notify)
	if err != nil {
		return "", nil, err
	}
	if err := pl.checkMounts(); err != nil {
		return "", nil, err
	}
	if err := pl.makeMountPoints(); err != nil {
		return "", nil, err
	}
	if id = c.ID; changed {
		id, err = e.replace(ctx, ref, c, pl, p.maxLayers)
	} else if c.State.Status != container.StateCreated || pl.Generation > 0 {
		err = e.checkTargets(ctx, id, pl)
	}
	if err != nil {
		return "", nil, err
	}
	return id, pl, e.run(ctx, id, pl)
}

// usable returns the plan of a container that is running or may be started.
func usable(c *container.InspectResponse) (*plan, error) {
	p, err := planOf(c)
	if err != nil {
		return nil, err
	}
	if err := p.checkDeadline(); err != nil {
		return nil, err
	}
	if c.State.Paused {
		return nil, fmt.Errorf("the machine is paused; run `docker unpause %s`", strings.TrimPrefix(c.Name, "/"))
	}
	return p, nil
}

func (e *engine) run(ctx context.Context, id string, p *plan) error {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	// Once more, since making a container takes time.
	if err := p.checkMounts(); err != nil {
		return err
	}
	err := e.StartContainer(ctx, id)
	if err != nil && strings.Contains(err.Error(), "OCI runtime") {
		return provider.Errorf(provider.StartFailed, "the machine did not start: %w", said{err}) // a 500 that will not pass
	}
	return e.failed("starting the container", err)
}

// checkTargets looks for links on the way to the mounts, inside the container. Root
// owns those directories, and a link there could send a tree and its guards apart.
func (e *engine) checkTargets(ctx context.Context, id string, p *plan) error {
	if p.UID != 0 {
		return nil
	}
	seen := map[string]bool{}
	for _, m := range p.Share.Mounts {
		if mountAt(p.Share.Mounts, filepath.Dir(m.Path)).Path != "" {
			continue
		}
		for dir := m.Path; dir != "/" && !seen[dir]; dir = filepath.Dir(dir) {
			seen[dir] = true
			stat, err := e.Stat(ctx, id, dir)
			if err != nil && !engineapi.IsNotFound(err) {
				return e.failed("looking at the container's "+dir, err)
			}
			if stat.Mode&os.ModeSymlink != 0 {
				return fmt.Errorf("in the container, %s has become a symbolic link, so the project cannot be mounted safely; remove the machine", dir)
			}
		}
	}
	return nil
}

// Stop implements [provider.Provider].
func (*Provider) Stop(ctx context.Context, ref provider.Ref) error {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	if ref.Settings.Container != "" {
		return whileRunning(foreign.Stop(ctx, asHost(ref)))
	}
	e, err := open(ctx, ref)
	if err != nil {
		return err
	}
	defer e.Close()
	unlock, err := lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()
	c, err := e.settle(ctx, ref)
	if err != nil {
		return err
	}
	return e.stop(ctx, c.ID)
}

func (e *engine) stop(ctx context.Context, id string) error {
	return e.failed("stopping the container", e.StopContainer(ctx, id, stopSeconds))
}
