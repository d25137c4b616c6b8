package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/berth-sh/berth"
)

// amid repeats work, and strikes at a random moment of one of the first few rounds. Until then
// the work must not fail.
func amid(r *rand.Rand, strike func() error, work func(round int) error) error {
	rounds, moment := 1+r.IntN(5), r.Float64()
	var begun atomic.Bool
	result := make(chan error, 1)
	began := time.Now()
	for round := 0; !begun.Load(); round++ {
		if round == rounds {
			time.AfterFunc(time.Duration(moment*float64(time.Since(began))/float64(rounds)), func() {
				begun.Store(true)
				result <- strike()
			})
		}
		if err := work(round); err != nil && !begun.Load() {
			if round < rounds {
				return errors.Join(err, strike())
			}
			return errors.Join(err, <-result)
		}
	}
	return <-result
}

func (s *server) kill() error { return s.cmd.Process.Kill() }

// reap waits for a server that has been killed.
func (s *server) reap() error {
	if log, err := s.wait(); !diedOfKill(s.cmd) {
		return fmt.Errorf("it ended by itself: %w: %s", err, log)
	}
	return nil
}

// toil keeps m busy with commands and writes until strike has been called.
func (l *lane) toil(ctx context.Context, r *rand.Rand, m *berth.Machine, strike func() error) error {
	dir, err := l.newDir()
	if err != nil {
		return errors.Join(err, strike())
	}
	waiter := m.Command(ctx, "sh", "-c", `setsid sh -c 'sleep 86400; :' "$0" & wait`, l.marker())
	if err := waiter.Start(); err != nil {
		return errors.Join(err, strike())
	}
	err = amid(r, strike, func(round int) error {
		name, content := fmt.Sprint(dir, "/", round%3), noise(r, upTo(r, 20))
		return errors.Join(l.files.write(name, content, func() error { return m.WriteFileAtomic(ctx, name, content) }), echoJob(r).throughSDK(ctx, m))
	})
	if waiter.Wait() == nil || ctx.Err() != nil {
		err = errors.Join(err, errors.New("a command that was running did not fail"), context.Cause(ctx))
	}
	return err
}

func (l *lane) killExecServer(ctx context.Context, r *rand.Rand) error {
	s, err := l.start(l.command(ctx, append([]string{"exec-server", "--listen", "stdio", "--confine"}, l.limits()...)...))
	if err != nil {
		return err
	}
	m, err := berth.Connect(ctx, s, berth.DialOptions{})
	if err != nil {
		return errors.Join(err, s.stop())
	}
	return errors.Join(l.toil(ctx, r, m, s.kill), m.Close(), s.reap())
}

func (l *lane) killMCP(ctx context.Context, r *rand.Rand) error {
	dir, err := l.project(l.newName())
	if err != nil {
		return err
	}
	s, err := l.startMCP(ctx, cli{dir: dir})
	if err != nil {
		return err
	}
	if err := s.tool("exec", arguments{"command": "setsid sh -c 'sleep 86400; :' " + l.marker() + " & wait", "background": true}); err != nil {
		return errors.Join(err, s.stop())
	}
	return errors.Join(amid(r, s.kill, func(round int) error {
		name, content := fmt.Sprint(dir, "/", round%3), counted(r.IntN(1e6), upTo(r, 15))
		return l.files.write(name, []byte(content), func() error { return s.tool("write_file", arguments{"path": name, "content": content}) })
	}), s.reap())
}

// largeUpload is more than the server holds in memory.
const largeUpload = 5 << 20

func (l *lane) killServe(ctx context.Context, r *rand.Rand) error {
	s, api, err := l.serve(l.cli)
	if err != nil {
		return err
	}
	// Each has a key of its own, so that one whose answer was lost can be asked for again.
	var keys []string
	var boxes []sandbox
	create := func(api e2b, key string) error {
		box, err := api.createOnce(ctx, key)
		if err == nil && l.sandboxes[box] == nil {
			boxes, l.sandboxes[box] = append(boxes, box), new(ledger)
		}
		return err
	}
	err = errors.Join(amid(r, s.kill, func(round int) error {
		if round == 0 || r.IntN(4) == 0 {
			keys = append(keys, l.newName())
			return create(api, keys[len(keys)-1])
		}
		box, name, content := boxes[len(boxes)-1], fmt.Sprint("file", round%2), noise(r, r.IntN(2)*largeUpload+upTo(r, 22))
		return l.sandboxes[box].write(name, content, func() error { return api.upload(ctx, box, name, content) })
	}), s.reap())
	if err != nil {
		return err
	}
	if s, api, err = l.serve(l.cli); err != nil {
		return err
	}
	err = create(api, keys[len(keys)-1])
	for _, box := range boxes {
		dir, findErr := l.filesOf(ctx, box)
		err = errors.Join(err, findErr, l.awaitNoDrafts(dir), l.sandboxes[box].verify(api.reader(ctx, box)))
	}
	return errors.Join(err, s.stop())
}

// killIn strikes a machine that is at work, which must then come back with its own files.
func (l *lane) killIn(ctx context.Context, r *rand.Rand, name string, strike func() error) error {
	word := l.newName()
	if err := leaveBehind(word).throughCLI(ctx, l.cli, "exec", name); err != nil {
		return err
	}
	// Through a relay, so that it is berth that starts the guest again, and not this program.
	relay, err := l.start(l.command(ctx, "exec-server", "--listen", "stdio", "--on", name))
	if err != nil {
		return err
	}
	m, err := berth.Connect(ctx, relay, berth.DialOptions{})
	if err == nil {
		err = errors.Join(l.toil(ctx, r, m, strike), m.Close())
	}
	_, _ = relay.wait() // it fails if its machine has gone
	return errors.Join(err, findAgain(word).throughCLI(ctx, l.cli, "exec", name))
}

func (l *lane) killGuest(ctx context.Context, r *rand.Rand) error {
	return l.killIn(ctx, r, l.name, func() error {
		g, err := l.guestOf(l.name)
		if err != nil {
			return err
		}
		return syscall.Kill(g.pid, syscall.SIGKILL)
	})
}

func (l *lane) killInit(ctx context.Context, r *rand.Rand) error {
	return l.killIn(ctx, r, l.name, func() error {
		g, err := l.guestOf(l.name)
		if err != nil {
			return err
		}
		inits := initsOf(g.pid)
		if len(inits) == 0 {
			return errors.New("the guest has no init")
		}
		// A guest whose sandbox has gone stale may have two, of which one is on its way out.
		for _, pid := range inits {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		return nil
	})
}

func (l *lane) killContainer(ctx context.Context, r *rand.Rand) error {
	name := l.newName()
	if err := l.run(ctx, l.upArgs(name, "docker", l.dir)...); err != nil {
		return err
	}
	m, err := l.find(ctx, name)
	if err == nil {
		err = l.killIn(ctx, r, name, func() error {
			_, err := outputOf(ctx, exec.CommandContext(ctx, "docker", "kill", "--signal", "KILL", m.Handle))
			return err
		})
	}
	return errors.Join(err, l.run(ctx, "rm", name))
}
