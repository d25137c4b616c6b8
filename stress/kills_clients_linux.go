package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/provider"
)

// interrupt runs a command of berth's, and kills it at a random moment of its usual time. The
// first of a kind is only timed. The error is errMissed if it has succeeded.
func (l *lane) interrupt(ctx context.Context, r *rand.Rand, c cli, kind string, args ...string) (stdout string, err error) {
	cmd := c.command(ctx, args...)
	var out, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &stderr
	if err := cmd.Start(); err != nil {
		return "", err
	}
	began, moment := time.Now(), r.Float64()
	if usual, timed := l.usual[kind]; timed {
		defer time.AfterFunc(time.Duration(moment*float64(usual)), func() { _ = cmd.Process.Kill() }).Stop()
	}
	switch err := cmd.Wait(); {
	case err == nil:
		l.usual[kind] = time.Since(began)
		return out.String(), errMissed
	case ctx.Err() == nil && diedOfKill(cmd):
		return out.String(), nil
	default:
		return "", fmt.Errorf("%q failed by itself: %w: %s", args, errors.Join(context.Cause(ctx), err), &stderr)
	}
}

// afterwards runs a check unless the strike has failed, and keeps errMissed if that passes.
func afterwards(strike error, check func(finished bool) error) error {
	finished := errors.Is(strike, errMissed)
	if strike != nil && !finished {
		return strike
	}
	if err := check(finished); err != nil {
		return err
	}
	return strike
}

// scribe writes files in $1, and prints the name of each once it is whole. Until then it has
// a child in another session.
const scribe = `setsid sh -c 'sleep 86400; :' "$2" >/dev/null 2>&1 & child=$!
for i in 1 2 3 4 5 6 7 8; do seq $i 2000 >"$1/$i" && echo $i; done; kill -s KILL -- $child -$child 2>/dev/null; :`

func (l *lane) killScribe(ctx context.Context, r *rand.Rand, verb ...string) error {
	dir, err := l.newDir()
	if err != nil {
		return err
	}
	out, err := l.interrupt(ctx, r, l.cli, verb[0], slices.Concat(verb, []string{"--"}, sh(scribe, dir, l.marker()))...)
	for name := range strings.FieldsSeq(out) {
		first, _ := strconv.Atoi(name)
		l.files.acknowledge(dir+"/"+name, []byte(counted(first, 2001-first)))
	}
	return err
}

func (l *lane) killRun(ctx context.Context, r *rand.Rand) error {
	return l.killScribe(ctx, r, append([]string{"run"}, l.limits()...)...)
}

func (l *lane) killExec(ctx context.Context, r *rand.Rand) error {
	return l.killScribe(ctx, r, "exec", l.name)
}

func (l *lane) someProvider(r *rand.Rand) string {
	switch n := r.IntN(6); {
	case n == 0 && l.Docker != "":
		return "docker"
	case n == 1 && l.SSHHost != "":
		return "ssh"
	}
	return "local"
}

// wholeOrGone is for a machine whose making or removal was cut short. It reports which.
func (l *lane) wholeOrGone(ctx context.Context, name string) (whole bool, err error) {
	var m berth.MachineInfo
	// A sweep passes over a machine that another lane's is dealing with.
	err = eventually(l.settling, func() (err error) {
		if err = l.run(ctx, "gc"); err == nil {
			m, err = l.find(ctx, name)
		}
		if err == nil && m.Name != "" && m.State != "running" && m.State != "stopped" {
			err = fmt.Errorf("%s is %s after gc", name, m.State)
		}
		return err
	})
	if err != nil || m.Name == "" {
		return false, err
	}
	return true, l.answers(ctx, name)
}

func (l *lane) killUp(ctx context.Context, r *rand.Rand) error {
	name, where := l.newName(), l.someProvider(r)
	_, err := l.interrupt(ctx, r, l.cli, "up "+where, l.upArgs(name, where, l.dir)...)
	return afterwards(err, func(finished bool) (err error) {
		if !finished {
			finished, err = l.wholeOrGone(ctx, name)
		}
		if finished {
			l.machines = append(l.machines, name)
		}
		return err
	})
}

func (l *lane) killRm(ctx context.Context, r *rand.Rand) error {
	name, where := l.newName(), l.someProvider(r)
	if err := l.run(ctx, l.upArgs(name, where, l.dir)...); err != nil {
		return err
	}
	if err := leaveBehind(name).throughCLI(ctx, l.cli, "exec", name); err != nil {
		return err
	}
	_, err := l.interrupt(ctx, r, l.cli, "rm "+where, "rm", name)
	return afterwards(err, func(finished bool) error {
		whole, err := l.wholeOrGone(ctx, name)
		switch {
		case err != nil || !whole:
			return err
		case finished:
			return fmt.Errorf("%s is back after its removal", name)
		}
		return errors.Join(findAgain(name).throughCLI(ctx, l.cli, "exec", name), l.run(ctx, "rm", name))
	})
}

func (l *lane) killCp(ctx context.Context, r *rand.Rand) error {
	from, to, sent := l.Dir+"/"+l.newName(), l.dir+"/"+l.newName(), tree{}
	sent.scramble(r)
	if err := sent.write(from); err != nil {
		return err
	}
	args := []string{"cp", from + "/.", l.name + ":" + to}
	_, err := l.interrupt(ctx, r, l.cli, "cp", args...)
	return afterwards(err, func(finished bool) error {
		if !finished {
			// The machine, which lives on, removes what was half written.
			if err := l.awaitNoDrafts(to); err != nil {
				return err
			}
			for name, content := range sent {
				if got, err := os.ReadFile(to + "/" + name); err == nil && string(got) != content {
					return fmt.Errorf("%s has arrived in part", name)
				}
			}
			if err := l.run(ctx, args...); err != nil {
				return err
			}
		}
		for name, content := range sent {
			l.files.acknowledge(to+"/"+name, []byte(content))
		}
		return nil
	})
}

func (l *lane) killCheckpoint(ctx context.Context, r *rand.Rand) error {
	h := l.history
	if err := h.change(r); err != nil {
		return err
	}
	out, err := l.interrupt(ctx, r, h.cli, "checkpoint", "checkpoint")
	return afterwards(err, func(bool) error {
		if out == "" {
			return h.save(ctx, h.cli)
		}
		return h.acknowledge(out)
	})
}

func (l *lane) killUndo(ctx context.Context, r *rand.Rand) error {
	h := l.history
	if err := errors.Join(h.change(r), h.save(ctx, h.cli), h.change(r)); err != nil {
		return err
	}
	target := h.saved[r.IntN(len(h.saved))]
	_, err := l.interrupt(ctx, r, h.cli, "undo", "undo", target.id)
	return afterwards(err, func(finished bool) error {
		if finished {
			return h.isAt(target)
		}
		return h.undo(ctx, h.cli, target)
	})
}

const holderRole = "stress-holder"

// beHolder is a program that embeds the SDK. It leases a machine and writes files through it, until it is killed.
func beHolder() error {
	ctx, dir := context.Background(), os.Args[1]
	fmt.Println("started")
	lease, err := newFleet().Acquire(ctx, berth.Environment{Settings: provider.Settings{Dir: dir}}, berth.Claim{Name: os.Args[2]})
	if err == nil {
		err = leaveBehind("held").throughSDK(ctx, lease.Machine)
	}
	for i := 0; err == nil && i < 1000; i++ {
		if err = lease.Machine.WriteFile(ctx, strconv.Itoa(i), []byte(counted(i, 100))); err == nil {
			fmt.Println(i)
		}
	}
	return err
}

func (l *lane) killHolder(ctx context.Context, r *rand.Rand) error {
	dir, err := l.newDir()
	if err != nil {
		return err
	}
	name := l.newName()
	cmd := exec.CommandContext(ctx, l.Bin+"/stress", dir, name)
	cmd.Args[0] = holderRole
	holder, err := l.start(cmd)
	if err != nil {
		return err
	}
	// A third are killed while they acquire the machine.
	lines, delay := r.IntN(3)*r.IntN(20), time.Duration(r.IntN(30_000))*time.Microsecond
	for scanner, n := bufio.NewScanner(holder), 0; scanner.Scan(); n++ {
		if n == lines {
			defer time.AfterFunc(delay, func() { _ = cmd.Process.Kill() }).Stop()
		}
		if i, err := strconv.Atoi(scanner.Text()); err == nil {
			l.files.acknowledge(dir+"/"+scanner.Text(), []byte(counted(i, 100)))
		}
	}
	log, err := holder.wait()
	switch {
	case err == nil:
		err = errMissed
	case diedOfKill(cmd):
		err = nil
	default:
		err = fmt.Errorf("%w: %s", err, log)
	}
	return afterwards(err, func(bool) error {
		return eventually(l.settling, func() error {
			if whole, err := l.wholeOrGone(ctx, name); err != nil || !whole {
				return err
			}
			return errors.New("its machine has outlived it")
		})
	})
}
