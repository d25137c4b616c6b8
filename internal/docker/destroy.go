package docker

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/moby/api/types/container"

	"github.com/berth-sh/berth/provider"
)

// part is a container, volume or image of a machine.
type part struct {
	// name is what the engine removes it by.
	name, machine string
	running       bool
}

// inventory has the parts of one machine or of all.
type inventory struct{ containers, volumes, images []part }

func (i inventory) all() []part { return slices.Concat(i.containers, i.volumes, i.images) }

// Destroy implements [provider.Provider].
func (*Provider) Destroy(ctx context.Context, ref provider.Ref) error {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	if ref.Settings.Container != "" {
		return whileRunning(foreign.Destroy(ctx, asHost(ref)))
	}
	check := checkRef
	if ref.Handle == "" {
		check = checkLabels
	}
	if err := check(ref); err != nil {
		return err
	}
	e, err := connect(ctx, ref.Settings, ref.Unattended)
	if err != nil {
		return err
	}
	defer e.Close()
	unlock, err := lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()
	if ref.Handle != "" {
		if _, err := e.inspect(ctx, ref, ref.Handle); err != nil && !errors.Is(err, provider.Gone) {
			return err
		}
	}
	found, err := e.inventory(ctx, ref.Installation, ref.ID)
	if err != nil {
		return err
	}
	if len(found.all()) == 0 {
		return provider.Errorf(provider.Gone, "the engine has nothing of the machine")
	}
	if err := e.remove(ctx, found); err != nil {
		return &provider.Error{Code: provider.CleanupFailed, Err: err}
	}
	return nil
}

func (e *engine) remove(ctx context.Context, found inventory) error {
	for _, c := range found.containers {
		if c.running {
			_ = e.stop(ctx, c.name) // so that the guest checks the workspace a last time
		}
		if err := e.removeContainer(ctx, c.name); err != nil {
			return err
		}
	}
	for _, v := range found.volumes {
		if err := e.RemoveVolume(ctx, v.name); err != nil && !isAbsent(err, "volume") {
			return e.failed("removing a volume", err)
		}
	}
	for _, image := range found.images {
		if err := e.RemoveImage(ctx, image.name); err != nil && !isAbsent(err, "image") {
			return e.failed("removing an image", err)
		}
	}
	return nil
}

func (e *engine) removeContainer(ctx context.Context, id string) error {
	err := e.RemoveContainer(ctx, id)
	if isAbsent(err, "container") {
		return nil
	}
	return e.failed("removing the container", err)
}

// List implements [provider.Provider].
func (*Provider) List(ctx context.Context, installation string, settings provider.Settings) (found []provider.Found, err error) {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	if settings.Container != "" {
		return foreign.List(ctx, installation, asHost(provider.Ref{Settings: settings}).Settings)
	}
	e, err := connect(ctx, settings, true)
	if err != nil {
		return nil, err
	}
	defer e.Close()
	parts, err := e.inventory(ctx, installation, "")
	if err != nil {
		return nil, err
	}
	running := map[string]bool{}
	for _, p := range parts.all() {
		running[p.machine] = running[p.machine] || p.running
	}
	for _, id := range slices.Sorted(maps.Keys(running)) {
		found = append(found, provider.Found{ID: id, Running: running[id]})
	}
	return found, nil
}

// selector picks the parts of one machine or, if id is empty, of an installation.
type selector struct{ installation, id string }

// label is the only one that the engine filters by, since engines differ on what several mean.
func (s selector) label() string { return labelInstallation + "=" + s.installation }

func (s selector) picks(labels map[string]string) bool {
	id := labels[labelID]
	return id != "" && owns(provider.Ref{Installation: s.installation, ID: cmp.Or(s.id, id)}, labels)
}

func (e *engine) inventory(ctx context.Context, installation, id string) (found inventory, err error) {
	s := selector{installation, id}
	if found.containers, err = e.containers(ctx, installation, id); err != nil {
		return found, err
	}
	volumes, err := e.ListVolumes(ctx, s.label())
	if err != nil {
		return found, e.failed("listing volumes", err)
	}
	for _, v := range volumes {
		if s.picks(v.Labels) {
			found.volumes = append(found.volumes, part{name: v.Name, machine: v.Labels[labelID]})
		}
	}
	images, err := e.ListImages(ctx, s.label())
	if err != nil {
		return found, e.failed("listing images", err)
	}
	for _, image := range images {
		for _, tag := range image.RepoTags {
			// An image that the user commits has the same labels.
			if id := image.Labels[labelID]; s.picks(image.Labels) && strings.HasPrefix(path.Base(tag), keptRepository(id)+":") {
				found.images = append(found.images, part{name: tag, machine: id})
			}
		}
	}
	// Each is built on those before it, so the newest goes first.
	slices.SortFunc(found.images, func(a, b part) int { return strings.Compare(path.Base(b.name), path.Base(a.name)) })
	return found, nil
}

func (e *engine) containers(ctx context.Context, installation, id string) (found []part, err error) {
	s := selector{installation, id}
	list, err := e.ListContainers(ctx, s.label())
	for _, c := range list {
		if s.picks(c.Labels) && !isInherited(c.Labels, c.ImageID) {
			found = append(found, part{c.ID, c.Labels[labelID], c.State == container.StateRunning})
		}
	}
	return found, e.failed("listing containers", err)
}
