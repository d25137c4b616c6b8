package main

import (
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/berth-sh/berth/internal/wiretest"
)

const (
	bulkSize = 64 * mib
	hugeSize = 1024 * mib
	note     = "a small file\n"
	bare     = "fork and exec"
)

// arena has the fixtures of the server's races.
type arena struct {
	*world
	programs map[string]string
	// repo is an ordinary repository. In full, every protected name exists.
	repo, full string
	// bulk is a file of bulkSize bytes.
	bulk     string
	forkExec entry
	// running has a server of each program on each transport.
	running map[string]*client
}

func server(w *world) ([]race, error) {
	a, err := newArena(w)
	if err != nil {
		return nil, err
	}
	confined, err := a.confined()
	if err != nil {
		return nil, err
	}
	withDenial := wiretest.WorkspaceWrite(a.repo, wiretest.PathEntry("deny", a.home+"/.ssh"))
	return []race{
		a.latency("workspace-write, where every protected name exists", a.full, wiretest.WorkspaceWrite(a.full)),
		a.latency("workspace-write, where only .git exists", a.repo, wiretest.WorkspaceWrite(a.repo)),
		a.latency("read-only", a.repo, wiretest.ReadOnly(a.repo)),
		confined,
		a.versus("a small sandboxed read under a deny entry", 50, 50, func(c *client) func() error {
			return c.readFile(a.repo+"/note", withDenial, len(note))
		}),
		a.versus("64 MiB of process output", 15, 1.5, func(c *client) func() error {
			return c.command(a.repo, nil, bulkSize, "cat", a.bulk)
		}),
		a.versus("64 MiB of block reads", 15, 1.3, func(c *client) func() error {
			return func() error { return c.readBlocks(a.bulk, nil, bulkSize) }
		}),
		a.idle(),
		a.peak(),
	}, nil
}

func newArena(w *world) (*arena, error) {
	codex, _, err := installPeers()
	if err != nil {
		return nil, err
	}
	forkExec, err := w.forkExec()
	if err != nil {
		return nil, err
	}
	a := &arena{
		world:    w,
		programs: map[string]string{"berth": w.berth, "codex": codex},
		bulk:     w.dir + "/bulk",
		forkExec: forkExec,
		running:  map[string]*client{},
	}
	if err := a.furnish(); err != nil {
		return nil, err
	}
	for _, t := range transports {
		for name, program := range a.programs {
			if a.running[t.label(name)], err = w.keep(program, t, a.repo); err != nil {
				return nil, err
			}
		}
	}
	return a, nil
}

func (a *arena) furnish() (err error) {
	if a.repo, err = a.repository("served", 100); err != nil {
		return err
	}
	if a.full, err = a.repository("protected", 100); err != nil {
		return err
	}
	for _, name := range wiretest.ProtectedNames {
		if err := os.MkdirAll(a.full+"/"+name, 0o755); err != nil {
			return err
		}
	}
	if err := a.write(map[string]string{a.repo + "/note": note, a.bulk: string(noise(bulkSize))}); err != nil {
		return err
	}
	// Otherwise the kernel writes the file out in the middle of a race.
	return a.run(a.dir, "sync", "-f", ".")
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func (t transport) label(server string) string { return server + ", " + t.name }

// versus times the same work on each server, where berth must be so many times faster.
func (a *arena) versus(title string, rounds int, faster float64, work func(*client) func() error) race {
	r := race{title: title, rounds: rounds}
	for _, t := range transports {
		berth, codex := t.label("berth"), t.label("codex")
		r.entries = append(r.entries, timed(berth, work(a.running[berth])), timed(codex, work(a.running[codex])))
		r.ratios = append(r.ratios, ratio{of: codex, to: berth, atLeast: faster})
	}
	return r
}

// latency times a command whose policy the servers have seen in the warm-up round.
func (a *arena) latency(policy, dir string, sandbox wiretest.Object) race {
	r := a.versus("sandboxed true: "+policy, 100, 15, func(c *client) func() error { return c.command(dir, sandbox, 0, "true") })
	r.entries = append(r.entries, a.forkExec)
	for _, t := range transports {
		r.ratios = append(r.ratios, ratio{of: t.label("berth"), to: bare, atMost: 2.5})
	}
	return r
}

func (a *arena) confined() (race, error) {
	r := race{title: "true under --confine, with no sandbox in the request", rounds: 100}
	for _, t := range transports {
		c, err := a.keep(a.berth, t, a.repo, "--confine")
		if err != nil {
			return r, err
		}
		r.entries = append(r.entries, timed(t.label("berth"), c.command(a.repo, nil, 0, "true")))
		r.ratios = append(r.ratios, ratio{of: t.label("berth"), to: bare})
	}
	r.entries = append(r.entries, a.forkExec)
	return r, nil
}

// weighed returns an entry that measures the memory of a new server after work.
func (a *arena) weighed(name, program string, t transport, field string, work func(*client) error) entry {
	return entry{name, func() (size float64, err error) {
		c, err := a.serve(program, t, a.repo)
		if err != nil {
			return 0, err
		}
		if err = work(c); err == nil {
			size, err = memory(c.server.Process.Pid, field)
		}
		return size, errors.Join(err, c.close())
	}}
}

func (a *arena) idle() race {
	// A server may go on starting things after its first answer.
	rest := func(*client) error {
		time.Sleep(200 * time.Millisecond)
		return nil
	}
	r := race{title: "resident memory of an idle server and its helpers", rounds: 5, unit: "MiB"}
	for _, t := range transports {
		for _, name := range []string{"berth", "codex"} {
			r.entries = append(r.entries, a.weighed(t.label(name), a.programs[name], t, resident, rest))
		}
		r.ratios = append(r.ratios, ratio{of: t.label("berth"), to: t.label("codex"), atMost: 0.5})
	}
	return r
}

func (a *arena) peak() race {
	sandbox, huge := wiretest.WorkspaceWrite(a.repo), a.repo+"/huge"
	cat := append([]string{"cat"}, slices.Repeat([]string{a.bulk}, hugeSize/bulkSize)...)
	output := func(c *client) error { return c.command(a.repo, sandbox, hugeSize, cat...)() }
	file := func(c *client) error {
		if err := c.writeBlocks(huge, sandbox, hugeSize); err != nil {
			return err
		}
		return errors.Join(c.readBlocks(huge, sandbox, hugeSize), os.Remove(huge))
	}
	r := race{title: "peak resident memory of berth and its helpers", rounds: 1, unit: "MiB", atMost: 64}
	for _, t := range transports {
		r.entries = append(r.entries,
			a.weighed(t.label("1 GiB of output"), a.berth, t, peakResident, output),
			a.weighed(t.label("1 GiB written and read"), a.berth, t, peakResident, file))
	}
	return r
}
