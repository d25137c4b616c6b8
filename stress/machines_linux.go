package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/provider"
)

// atOnce is how many machines are being made, used or removed at a time.
const atOnce = 8

// machines makes, uses and removes many, by the command line, the SDK and the E2B API.
func machines(w *world) error {
	dir, err := w.project("machines")
	if err != nil {
		return err
	}
	// The first server only warms up, and shows how many goroutines that takes.
	var goroutines [2]census
	for i, count := range []int{0, w.scaled(500, 12)} {
		y := &yard{world: w, cli: cli{dir: dir}, fleet: newFleet()}
		serve, api, err := w.serve(y.cli)
		if err != nil {
			return err
		}
		y.api = api
		if err := step(func(ctx context.Context) error { return y.throughE2B(ctx, "", w.random(0)) }); err != nil {
			return err
		}
		if before := restingCensus(); count > 0 {
			y.load(count, serve.pid())
			w.checkAtRest(before)
		}
		if goroutines[i], err = serve.dump(); err != nil {
			return err
		}
		w.check("closing the fleet", y.fleet.Close())
	}
	w.checkGoroutines("the server", goroutines[0], goroutines[1])
	return nil
}

type yard struct {
	*world
	cli   cli
	fleet *berth.Fleet
	api   e2b
}

type lifetime func(ctx context.Context, name string, r *rand.Rand) error

func (y *yard) kindOf(i int) (string, lifetime) {
	at := func(provider string) lifetime {
		return func(ctx context.Context, name string, r *rand.Rand) error {
			return y.throughCLI(ctx, name, provider, r)
		}
	}
	switch n := i % 12; {
	case n == 0 && y.Docker != "":
		return "in Docker", at("docker")
	case n == 6 && y.SSHHost != "":
		return "over SSH", at("ssh")
	case n%4 == 1:
		return "by the E2B API", y.throughE2B
	case n%4 == 3:
		return "leased by the SDK", y.throughSDK
	}
	return "by the command line", at("local")
}

func (y *yard) load(count, server int) {
	m := &monitor{steps: count, gauges: append(gaugesOf("the server", only(server)), ownHeap())}
	var kinds tally
	times := make([]time.Duration, count)
	y.share(atOnce, count, func(ctx context.Context, _, i int) {
		m.at(i)
		kind, live := y.kindOf(i)
		began := time.Now()
		if y.check(fmt.Sprintf("machine %d, %s", i, kind), live(ctx, fmt.Sprint("m", i), y.random(i))) {
			kinds.add(kind, 1)
		}
		times[i] = time.Since(began)
	})
	y.figure("machines", "%d, %d at once: %v", count, atOnce, &kinds)
	byKind := map[string][]time.Duration{}
	for i, life := range times {
		kind, _ := y.kindOf(i)
		byKind[kind] = append(byKind[kind], life)
	}
	for _, kind := range slices.Sorted(maps.Keys(byKind)) {
		y.figure("life of one "+kind, "%s", spread(byKind[kind]))
	}
	y.checkFlat(m)
}

// leaveBehind gives a machine a file of its own and a process that only its end will end.
func leaveBehind(word string) job {
	return job{argv: sh(`echo $1 >"${TMPDIR:-/tmp}/own"; setsid sleep 86400 >/dev/null 2>&1 &`, word)}
}

func findAgain(word string) job {
	return job{argv: sh(`cat "${TMPDIR:-/tmp}/own"`), want: outcome{stdout: word + "\n"}}
}

func (y *yard) throughCLI(ctx context.Context, name, provider string, r *rand.Rand) error {
	if err := y.cli.run(ctx, y.upArgs(name, provider, y.cli.dir)...); err != nil {
		return err
	}
	err := leaveBehind(name).throughCLI(ctx, y.cli, "exec", name)
	if err == nil && r.IntN(3) == 0 {
		err = y.cli.run(ctx, "stop", name)
	}
	if err == nil {
		err = findAgain(name).throughCLI(ctx, y.cli, "exec", name)
	}
	return errors.Join(err, y.cli.run(ctx, "rm", name))
}

func (y *yard) throughSDK(ctx context.Context, name string, r *rand.Rand) error {
	lease, err := y.fleet.Acquire(ctx, berth.Environment{Settings: provider.Settings{Dir: y.cli.dir}}, berth.Claim{Run: name})
	if err != nil {
		return err
	}
	path, content := y.cli.dir+"/"+name, noise(r, upTo(r, 16))
	var l ledger
	err = errors.Join(
		leaveBehind(name).throughSDK(ctx, lease.Machine), findAgain(name).throughSDK(ctx, lease.Machine),
		l.write(path, content, func() error { return lease.Machine.WriteFile(ctx, path, content) }),
	)
	return errors.Join(err, lease.Release(ctx), l.verifyOnHost(), os.Remove(path))
}

func (y *yard) throughE2B(ctx context.Context, _ string, r *rand.Rand) error {
	box, err := y.api.create(ctx)
	if err != nil {
		return err
	}
	content := noise(r, upTo(r, 16))
	var l ledger
	err = l.write("file", content, func() error { return y.api.upload(ctx, box, "file", content) })
	return errors.Join(err, leaveBehind(box.ID).throughCLI(ctx, y.cli, "exec", box.ID), l.verify(y.api.reader(ctx, box)), y.api.remove(ctx, box))
}
