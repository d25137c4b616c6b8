package docker

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/moby/api/types/image"

	"github.com/berth-sh/berth/internal/engineapi"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/provider"
)

// draft is a machine that has passed every check that needs nothing made.
type draft struct {
	ref    provider.Ref
	plan   *plan
	config guestconfig.Config
	image  string
	guest  *os.File
}

// Create implements [provider.Provider]. It leaves the machine stopped.
func (p *Provider) Create(ctx context.Context, spec provider.Spec) (provider.Created, error) {
	if spec.Settings.Container != "" {
		return createInForeign(ctx, spec)
	}
	spec.Handle = newHandle(spec.Ref)
	e, err := open(ctx, spec.Ref)
	if err != nil {
		return provider.Created{}, provider.NothingMade(err)
	}
	defer e.Close()
	d, err := p.draft(ctx, e, spec)
	if err != nil {
		return provider.Created{}, provider.NothingMade(err)
	}
	defer d.guest.Close()
	if err := e.make(ctx, d); err != nil {
		return provider.Created{}, err
	}
	return provider.Created{Handle: spec.Handle, ExpiresAt: spec.Deadline}, nil
}

// open connects to the engine of a machine that has a Handle.
func open(ctx context.Context, ref provider.Ref) (*engine, error) {
	if err := checkRef(ref); err != nil {
		return nil, err
	}
	return connect(ctx, ref.Settings, ref.Unattended)
}

func (p *Provider) draft(ctx context.Context, e *engine, spec provider.Spec) (*draft, error) {
	h, err := e.survey(ctx)
	if err != nil {
		return nil, err
	}
	d := &draft{ref: spec.Ref, plan: &plan{UID: p.uid, GID: p.gid, Deadline: spec.Deadline, Owner: ownerLabels(spec.Ref)}}
	d.plan.Owner[labelSession] = spec.Run
	if d.plan.Podman, err = e.isPodman(ctx, h); err != nil {
		return nil, err
	}
	if err := d.applyPolicy(spec, h); err != nil {
		return nil, err
	}
	own := recipe{"default", p.dockerfile}
	if spec.Settings.Desktop {
		own = recipe{"desktop", desktopDockerfile}
	}
	found, err := e.findImage(ctx, spec.Settings.Image, own, spec.Ref)
	if err != nil {
		return nil, err
	}
	d.useImage(found)
	guest, err := spec.Guest(found.Architecture)
	if err != nil {
		return nil, err
	}
	d.guest, err = os.Open(guest)
	return d, err
}

func (d *draft) applyPolicy(spec provider.Spec, h host) (err error) {
	proj, err := findProject(spec.Settings)
	if err != nil {
		return err
	}
	if d.config, err = guestconfig.New(spec); err != nil {
		return err
	}
	share, rules, err := proj.Share(d.config.Policy.Request(spec.Notify))
	if err != nil {
		return err
	}
	p := d.plan
	p.Dir, p.Root, p.Policy = proj.Dir, proj.Root, withoutEnv(d.config.Policy)
	p.addVolume(spec.Handle, guestDir, false)
	if p.OwnDir = spec.Settings.OwnDir; p.OwnDir {
		p.Dir, p.Root = spec.Settings.Dir, spec.Settings.Dir
		p.addVolume(spec.Handle, p.Dir, false)
	}
	for _, dir := range spec.Settings.Private {
		p.addVolume(spec.Handle, filepath.Join(p.Dir, dir), true)
	}
	p.setShare(*share)
	p.First, share.Mounts, share.Private = p.Share.Mounts, p.Share.Mounts, p.Share.Private
	d.config.Dir, d.config.Root, d.config.Share = p.Dir, p.Root, share
	if !spec.Deadline.IsZero() {
		d.config.Deadline = spec.Deadline.Add(h.ahead)
	}
	if err := p.fit(h, rules, spec.Notify); err != nil {
		return err
	}
	return p.checkMounts()
}

func findProject(s provider.Settings) (*project.Project, error) {
	if s.OwnDir {
		return project.OwnElsewhere()
	}
	if !fspath.IsDir(s.Dir) {
		return nil, invalid("%s is not a directory; run berth in the project, or name it with --dir", s.Dir)
	}
	return project.Find(s.Dir)
}

// useImage also names the image's volumes, which would otherwise get no labels.
func (d *draft) useImage(found image.InspectResponse) {
	d.image = found.ID
	if found.Config == nil {
		return
	}
	for _, path := range slices.Sorted(maps.Keys(found.Config.Volumes)) {
		path = filepath.Join("/", path)
		taken := slices.ContainsFunc(d.plan.Volumes, func(v volume) bool { return v.Path == path })
		if !taken && mountAt(d.plan.Share.Mounts, path).Path == "" {
			d.plan.addVolume(d.ref.Handle, path, false)
		}
	}
}

func (e *engine) make(ctx context.Context, d *draft) error {
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	if err := d.plan.makeMountPoints(); err != nil {
		return provider.NothingMade(err)
	}
	for _, v := range d.plan.Volumes {
		made, err := e.CreateVolume(ctx, v.Name, d.plan.Owner)
		if err != nil {
			return e.failed("making a volume", err)
		}
		if !owns(d.ref, made.Labels) {
			return provider.Errorf(provider.NotOurs, "the engine already has a volume %s; try again", v.Name)
		}
	}
	id, err := e.createContainer(ctx, d.plan, d.ref.Handle, d.image)
	if err != nil {
		return err
	}
	if err := e.checkSameFiles(ctx, id, d.plan); err != nil {
		return err
	}
	return e.furnish(ctx, id, d)
}

func (e *engine) createContainer(ctx context.Context, p *plan, name, image string) (id string, err error) {
	id, err = e.CreateContainer(ctx, name, p.container(image))
	if err != nil && (strings.Contains(err.Error(), "bind source path does not exist") || strings.Contains(err.Error(), "statfs ")) {
		return "", e.blind(p, said{err}.Error())
	}
	return id, e.failed("making the container", err)
}

// checkSameFiles tells the project from another directory that the engine's host has
// at the same path. It compares the oldest entry, of which no cache has a stale view.
func (e *engine) checkSameFiles(ctx context.Context, id string, p *plan) error {
	if p.OwnDir {
		return nil
	}
	path := p.Root
	oldest, err := os.Stat(path)
	if err != nil {
		return err
	}
	names, _ := fspath.Names(p.Root)
	for _, name := range names {
		other := filepath.Join(p.Root, name)
		info, err := os.Lstat(other)
		if err == nil && info.Mode().IsRegular() && info.ModTime().Before(oldest.ModTime()) && mountAt(p.Share.Mounts, other).Path == p.Root {
			path, oldest = other, info
		}
	}
	seen, err := e.Stat(ctx, id, path)
	if err != nil && !engineapi.IsNotFound(err) {
		return e.failed("looking at the project through the container", err)
	}
	// It may be changing right now, and a shared file system may round times down.
	then, from := seen.Mtime, oldest.ModTime().Truncate(time.Second)
	if now, _ := os.Lstat(path); err != nil || now != nil && (then.Before(from) || then.After(now.ModTime())) {
		return e.blind(p, "it has other files at that path")
	}
	return nil
}

func (e *engine) blind(p *plan, why string) error {
	return fmt.Errorf("the engine at %s cannot see the project at %s (%s); share that directory with it, or use the ssh provider", e.address, p.Root, why)
}
