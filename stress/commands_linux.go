package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/berth-sh/berth"
)

// commands runs many from many clients at once, on two servers.
func commands(w *world) error {
	dir, err := w.project("commands")
	if err != nil {
		return err
	}
	clients := min(w.scaled(64, 8), 64)
	// The first crowd only warms up, and shows how many goroutines that takes.
	var goroutines [2]map[string]census
	for i, count := range []int{0, w.scaled(100_000, 200)} {
		c := &crowd{world: w, cli: cli{dir: dir}, fleet: newFleet()}
		if err := step(func(ctx context.Context) error { return c.gather(ctx, clients) }); err != nil {
			return err
		}
		c.warmUp()
		if before := restingCensus(); count > 0 {
			c.load(count)
			w.checkAtRest(before)
		}
		if goroutines[i], err = c.disperse(); err != nil {
			return err
		}
	}
	for _, server := range []string{"the exec-server", "the guest"} {
		w.checkGoroutines(server, goroutines[0][server], goroutines[1][server])
	}
	return nil
}

const crowdMachine = "crowded"

// crowd is an exec-server and a lasting machine, with their clients.
type crowd struct {
	*world
	cli     cli
	fleet   *berth.Fleet
	server  *server
	guest   guest
	clients []client
}

type client struct {
	route string
	// machine is nil for one that uses the command line.
	machine *berth.Machine
}

func (c *crowd) gather(ctx context.Context, clients int) (err error) {
	if err := errors.Join(c.cli.run(ctx, "run", "--", "true"), c.cli.run(ctx, "up", crowdMachine)); err != nil {
		return err
	}
	if c.guest, err = c.guestOf(crowdMachine); err != nil {
		return err
	}
	if c.server, err = c.listen(c.cli, "exec-server", "--confine"); err != nil {
		return err
	}
	for i := range clients {
		next := client{route: "command line"}
		switch {
		case i%2 == 0:
			next.route = "lasting machine"
			next.machine, err = c.fleet.Attach(ctx, crowdMachine)
		case i%8 != 1:
			next.route = "WebSocket"
			next.machine, err = c.server.dial(ctx)
		}
		if err != nil {
			return err
		}
		c.clients = append(c.clients, next)
	}
	return nil
}

func (c *crowd) run(ctx context.Context, from client, j job, step int) error {
	switch {
	case from.machine != nil:
		return j.throughSDK(ctx, from.machine)
	case step%8 == 0:
		return j.throughCLI(ctx, c.cli, "run")
	}
	return j.throughCLI(ctx, c.cli, "exec", crowdMachine)
}

func (c *crowd) warmUp() {
	c.share(len(c.clients), len(c.clients), func(ctx context.Context, _, i int) {
		for _, j := range []job{echoJob(c.random(i)), catJob([]byte("warm"))} {
			c.check("warming up", c.run(ctx, c.clients[i], j, i))
		}
	})
}

func (c *crowd) load(count int) {
	m := &monitor{steps: count, gauges: slices.Concat(
		gaugesOf("the exec-server", only(c.server.pid())), gaugesOf("its average init", initsNow(c.server.pid())),
		gaugesOf("the guest", only(c.guest.pid)), gaugesOf("the guest's init", initsNow(c.guest.pid)), []*gauge{ownHeap()},
	)}
	var routes, kinds tally
	times := make([]time.Duration, count)
	began := time.Now()
	c.share(len(c.clients), count, func(ctx context.Context, worker, i int) {
		m.at(i)
		from, j, start := c.clients[worker], randomJob(c.random(i)), time.Now()
		if c.check(fmt.Sprintf("command %d, by %s", i, from.route), c.run(ctx, from, j, i)) {
			routes.add(from.route, 1)
			kinds.add(j.kind, 1)
		}
		times[i] = time.Since(start)
	})
	c.figure("commands", "%d from %d clients, %.0f a second", count, len(c.clients), float64(count)/time.Since(began).Seconds())
	c.figure("by route", "%v", &routes)
	c.figure("by kind", "%v", &kinds)
	c.figure("time of one", "%s", spread(times))
	c.checkFlat(m)
}

// disperse ends the servers while their clients are connected, and returns their goroutines.
func (c *crowd) disperse() (map[string]census, error) {
	ofServer, serverErr := c.server.dump()
	ofGuest, guestErr := c.guest.dump()
	c.share(len(c.clients), len(c.clients), func(_ context.Context, _, i int) {
		if m := c.clients[i].machine; m != nil {
			c.check("closing", m.Close())
		}
	})
	removal := step(func(ctx context.Context) error { return c.fleet.Remove(ctx, crowdMachine) })
	return map[string]census{"the exec-server": ofServer, "the guest": ofGuest}, errors.Join(serverErr, guestErr, removal, c.fleet.Close())
}

func spread(times []time.Duration) string {
	slices.Sort(times)
	return fmt.Sprintf("median %s, 99th percentile %s, longest %s", milliseconds(times[len(times)/2]), milliseconds(times[len(times)*99/100]), milliseconds(times[len(times)-1]))
}
