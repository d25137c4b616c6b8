package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"

	"github.com/berth-sh/berth/internal/fspath"
)

// chore is something that a user does. It may fail, but if it succeeds it must have been done.
type chore struct {
	name string
	do   func(h *household, ctx context.Context, c cli, r *rand.Rand) error
}

// clientChores are done by a new process of berth's.
var clientChores = []chore{
	{"run", func(h *household, ctx context.Context, c cli, _ *rand.Rand) error {
		return h.probe().throughCLI(ctx, c, "run")
	}},
	{"exec", (*household).execProbe},
	{"up and rm", (*household).upAndRemove},
	{"a first use", (*household).firstUse},
	{"stop and resume", (*household).stopAndResume},
	{"cp", (*household).copyIn},
	{"mcp", (*household).writeThroughMCP},
	{"checkpoint", func(h *household, ctx context.Context, c cli, _ *rand.Rand) error { return h.history.save(ctx, c) }},
	{"undo", (*household).undo},
	{"ls", func(_ *household, ctx context.Context, c cli, _ *rand.Rand) error {
		m, err := c.find(ctx, lodger)
		if err == nil && m.State != "running" && m.State != "stopped" {
			err = fmt.Errorf("the machine is listed as %q: %s", m.State, m.Problem)
		}
		return err
	}},
}

// These are done by a server that is running.
var (
	sessionChores = []chore{
		{"a command of a session", func(h *household, ctx context.Context, _ cli, _ *rand.Rand) error {
			return h.probe().throughSDK(ctx, h.session)
		}},
		{"a write of a session", (*household).replaceFile},
	}
	apiChores = []chore{{"an upload", (*household).upload}, {"a sandbox", (*household).createAndRemove}}
)

func (h *household) execProbe(ctx context.Context, c cli, _ *rand.Rand) error {
	return h.probe().throughCLI(ctx, c, "exec", lodger)
}

func (h *household) upAndRemove(ctx context.Context, c cli, _ *rand.Rand) error {
	name := h.newName()
	h.doubtful = append(h.doubtful, name)
	if err := c.run(ctx, "up", name); err != nil {
		return err
	}
	return errors.Join(h.probe().throughCLI(ctx, c, "exec", name), c.run(ctx, "rm", name))
}

// firstUse has a state of its own, on the same disk, in which nothing has been made yet.
func (h *household) firstUse(ctx context.Context, c cli, _ *rand.Rand) error {
	c.dir, c.berthHome = h.small, h.state()+"/"+h.newName()
	h.newStates = append(h.newStates, c.berthHome)
	return errors.Join(c.run(ctx, "checkpoint"), c.run(ctx, "up", "first"))
}

// clearStates checks that what firstUse has left can be used.
func (h *household) clearStates(ctx context.Context) (err error) {
	for _, state := range h.newStates {
		c := cli{dir: h.small, berthHome: state}
		err = errors.Join(err, c.run(ctx, "log"), c.run(ctx, "up", "first"), c.run(ctx, "rm", "first"), c.run(ctx, "gc"))
		if left := strays(state); len(left) > 0 {
			err = errors.Join(err, fmt.Errorf("left: %q", left))
		}
		err = errors.Join(err, fspath.RemoveTree(state))
	}
	h.newStates = nil
	return err
}

func (h *household) stopAndResume(ctx context.Context, c cli, r *rand.Rand) error {
	if err := c.run(ctx, "stop", lodger); err != nil {
		return err
	}
	return h.execProbe(ctx, c, r)
}

func (h *household) copyIn(ctx context.Context, c cli, _ *rand.Rand) error {
	to := h.dir + "/copy"
	if err := os.RemoveAll(to); err != nil {
		return err
	}
	if err := c.run(ctx, "cp", h.parcel+"/.", lodger+":"+to); err != nil {
		return err
	}
	if got, err := readTree(to); err != nil || !maps.Equal(got, h.parcelFiles) {
		return errors.Join(err, errors.New("lost: the copy differs"))
	}
	return nil
}

func (h *household) writeThroughMCP(ctx context.Context, c cli, r *rand.Rand) error {
	c.dir = h.small
	s, err := h.startMCP(ctx, c)
	if err != nil {
		return err
	}
	name, content := h.small+"/file", counted(r.IntN(1e6), upTo(r, 14))
	err = h.files.write(name, []byte(content), func() error { return s.tool("write_file", arguments{"path": name, "content": content}) })
	return errors.Join(err, s.stop())
}

func (h *household) undo(ctx context.Context, c cli, r *rand.Rand) error {
	err := h.history.undo(ctx, c, h.history.saved[r.IntN(len(h.history.saved))])
	if err != nil { // it may have got half way
		h.history.now, _ = readTree(h.history.dir)
	}
	return err
}

func (h *household) replaceFile(ctx context.Context, _ cli, r *rand.Rand) error {
	name, content := fmt.Sprint(h.dir, "/file", r.IntN(2)), noise(r, upTo(r, 20))
	return h.files.write(name, content, func() error { return h.session.WriteFileAtomic(ctx, name, content) })
}

func (h *household) upload(ctx context.Context, _ cli, r *rand.Rand) error {
	name, content := fmt.Sprint("file", r.IntN(2)), noise(r, r.IntN(4)/3*largeUpload+upTo(r, 21))
	return h.uploads.write(name, content, func() error { return h.api.upload(ctx, h.box, name, content) })
}

func (h *household) createAndRemove(ctx context.Context, _ cli, _ *rand.Rand) error {
	box, err := h.api.create(ctx)
	if err != nil {
		return err
	}
	h.doubtful = append(h.doubtful, box.ID)
	return h.api.remove(ctx, box)
}
