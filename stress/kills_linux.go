package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// lanes is how many victims are at work at once, in one state.
const lanes = 4

// victim is something that can be killed while it works.
type victim struct {
	name string
	// strike starts it, kills it, and checks what is left. It returns errMissed if the work ended first.
	strike func(*lane, context.Context, *rand.Rand) error
}

var errMissed = errors.New("it had ended before the signal")

var victims = []victim{
	{"run", (*lane).killRun},
	{"exec", (*lane).killExec},
	{"up", (*lane).killUp},
	{"rm", (*lane).killRm},
	{"cp", (*lane).killCp},
	{"checkpoint", (*lane).killCheckpoint},
	{"undo", (*lane).killUndo},
	{"holder", (*lane).killHolder},
	{"exec-server", (*lane).killExecServer},
	{"serve", (*lane).killServe},
	{"mcp", (*lane).killMCP},
	{"guest", (*lane).killGuest},
	{"init", (*lane).killInit},
	{"container", (*lane).killContainer},
}

// kills sends SIGKILL to clients, servers and machines, and then looks for all that they had acknowledged.
func kills(w *world) error {
	chosen := victims
	if w.Docker == "" {
		chosen = slices.DeleteFunc(slices.Clone(victims), func(v victim) bool { return v.name == "container" })
	}
	var all [lanes]*lane
	for i := range all {
		var err error
		if all[i], err = w.newLane(fmt.Sprint("lane", i)); err != nil {
			return err
		}
	}
	count := w.scaled(200, len(chosen))
	var struck tally
	var missed atomic.Int32
	w.share(lanes, count, func(ctx context.Context, worker, i int) {
		v, r, l := chosen[i%len(chosen)], w.random(i), all[worker]
		err := v.strike(l, ctx, r)
		for ; err == errMissed && ctx.Err() == nil; missed.Add(1) { //nolint:errorlint // not with a fault beside it
			err = v.strike(l, ctx, r)
		}
		if w.check(fmt.Sprintf("kill %d, of %s", i, v.name), errors.Join(err, l.awaitNoCommands())) {
			struck.add(v.name, 1)
		}
	})
	var kept tally
	w.share(lanes, lanes, func(_ context.Context, _, i int) { w.check("afterwards", all[i].audit(&kept)) })
	w.figure("SIGKILLs", "%d, and %d more that came too late", count, missed.Load())
	w.figure("by victim", "%v", &struck)
	w.figure("acknowledged, and found", "%v", &kept)
	return nil
}

// lane is a project and a machine, with a record of what berth has acknowledged there.
type lane struct {
	*world
	cli
	name    string
	files   ledger
	history *history
	// machines have come up, and sandboxes have been created. Neither has been removed.
	machines  []string
	sandboxes map[sandbox]*ledger
	// usual is how long each command takes if it is not killed.
	usual map[string]time.Duration
	names int
}

func (w *world) newLane(name string) (*lane, error) {
	dir, err := w.project(name)
	if err != nil {
		return nil, err
	}
	l := &lane{world: w, cli: cli{dir: dir}, name: name, machines: []string{name}, sandboxes: map[sandbox]*ledger{}, usual: map[string]time.Duration{}}
	if l.history, err = w.newHistory(name + "-history"); err != nil {
		return nil, err
	}
	return l, step(func(ctx context.Context) error { return l.run(ctx, w.upArgs(name, "local", dir)...) })
}

func (l *lane) newName() string {
	l.names++
	return fmt.Sprint(l.name, "-", l.names)
}

// newDir makes one in the project.
func (l *lane) newDir() (string, error) {
	dir := l.dir + "/" + l.newName()
	return dir, os.Mkdir(dir, 0o755)
}

// marker is in the arguments of each command that must die with its victim.
func (l *lane) marker() string { return "victim-of-" + l.name }

func (l *lane) awaitNoCommands() error {
	return eventually(l.settling, func() error {
		for _, p := range processes() {
			if strings.Contains(p.args, l.marker()) {
				return fmt.Errorf("left: process %d, %s", p.pid, p.args)
			}
		}
		return nil
	})
}

// audit looks for all that was acknowledged, and then removes it.
func (l *lane) audit(kept *tally) error {
	kept.add("writes", l.files.writes)
	kept.add("machines", len(l.machines))
	kept.add("checkpoints", len(l.history.saved))
	kept.add("sandboxes", len(l.sandboxes))
	err := errors.Join(l.files.verifyOnHost(), l.history.verify())
	for _, name := range l.machines {
		err = errors.Join(err, step(func(ctx context.Context) error {
			return errors.Join(l.answers(ctx, name), l.run(ctx, "rm", name))
		}))
	}
	if len(l.sandboxes) == 0 {
		return err
	}
	serve, api, startErr := l.serve(l.cli)
	if startErr != nil {
		return errors.Join(err, startErr)
	}
	for box, uploads := range l.sandboxes {
		kept.add("uploads", uploads.writes)
		err = errors.Join(err, step(func(ctx context.Context) error {
			return errors.Join(uploads.verify(api.reader(ctx, box)), api.remove(ctx, box))
		}))
	}
	return errors.Join(err, serve.stop())
}

func (l *lane) answers(ctx context.Context, machine string) error {
	return echoJob(l.random(0)).throughCLI(ctx, l.cli, "exec", machine)
}
