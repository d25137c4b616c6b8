package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/testhost"
)

type options struct {
	scenarios, tiers []string
	seed             uint64
	scale            float64
	hosts            bool
}

// plan is what one scenario is run with, in one tier.
type plan struct {
	Scenario, Tier string
	Seed           uint64
	Scale          float64
	// Bin has berth and this program. Dir is empty, and the scenario's own.
	Bin, Dir string
	// The rest are empty where they cannot be had.
	Cgroup                      string
	Docker                      string
	SSHConfig, SSHHost, SSHHome string
}

// finding is a line of the report: a figure, or without a Name a fault.
type finding struct{ Name, Text string }

func (o options) validate() error {
	for _, name := range o.scenarios {
		if _, ok := scenarioNamed(name); !ok {
			return fmt.Errorf("there is no scenario %q; there are %s", name, strings.Join(scenarioNames(), ", "))
		}
	}
	for _, tier := range o.tiers {
		if tier != namespaces && tier != landlock {
			return fmt.Errorf("there is no tier %q; there are %s and %s", tier, namespaces, landlock)
		}
	}
	if !(o.scale > 0 && o.scale <= 100) {
		return fmt.Errorf("the scale is %v; want more than 0, and up to 100", o.scale)
	}
	return nil
}

func run(ctx context.Context, o options, out io.Writer) (err error) {
	if err := o.validate(); err != nil {
		return err
	}
	fmt.Fprintf(out, "seed %d, scale %v, %d processors, user %d\n", o.seed, o.scale, runtime.NumCPU(), os.Geteuid())
	dir, err := testhost.Scratch()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fspath.RemoveTree(dir)) }()
	p := plan{Seed: o.seed, Scale: o.scale, Bin: dir + "/bin", Dir: dir + "/world"}
	if err := install(p.Bin); err != nil {
		return err
	}
	if o.hosts && slices.ContainsFunc(o.scenarios, func(name string) bool { s, _ := scenarioNamed(name); return s.usesHosts }) {
		stop := startHosts(&p, out)
		defer func() { err = errors.Join(err, stop()) }()
	}
	faults := 0
	for _, p.Scenario = range o.scenarios {
		for _, p.Tier = range o.tiers {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			faults += runOne(ctx, p, out)
		}
	}
	if faults > 0 {
		return errors.Join(fmt.Errorf("faults: %d, with -seed %d", faults, o.seed), context.Cause(ctx))
	}
	fmt.Fprintln(out, "\nNothing was lost, and nothing was left.")
	return nil
}

func runOne(ctx context.Context, p plan, out io.Writer) (faults int) {
	fmt.Fprintf(out, "\n%s, with %s\n", p.Scenario, p.Tier)
	show := func(f finding) {
		if f.Name == "" {
			faults, f.Name = faults+1, "FAULT"
		}
		fmt.Fprintf(out, "  %-34s %s\n", f.Name, strings.ReplaceAll(strings.TrimSpace(f.Text), "\n", "\n      "))
	}
	began := time.Now()
	if err := isolate(ctx, p, show); err != nil {
		show(finding{Text: err.Error()})
	}
	show(finding{"time", time.Since(began).Round(100 * time.Millisecond).String()})
	return faults
}

// install copies the programs, since a later build replaces berth, and this one may be in /tmp.
func install(bin string) error {
	built, err := testhost.BuildGuest()
	if err != nil {
		return err
	}
	if err := os.Mkdir(bin, 0o755); err != nil {
		return err
	}
	for name, from := range map[string]string{"berth": built, "stress": "/proc/self/exe"} {
		program, err := os.ReadFile(from)
		if err == nil {
			err = writeProgram(bin+"/"+name, program)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func writeProgram(path string, content []byte) error {
	// A fork would inherit the descriptor, and a file that is open for writing cannot be run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, content, 0o755)
}

// startHosts adds those that can run here to p.
func startHosts(p *plan, out io.Writer) (stop func() error) {
	var hosts []io.Closer
	if engine, err := testhost.StartDocker(); err != nil {
		fmt.Fprintln(out, "without Docker:", err)
	} else {
		p.Docker, hosts = engine.Host, append(hosts, engine)
	}
	if sshd, err := testhost.StartSSHD(); err != nil {
		fmt.Fprintln(out, "without SSH:", err)
	} else {
		p.SSHConfig, p.SSHHost, p.SSHHome, hosts = sshd.Config, sshd.Host, sshd.Home, append(hosts, sshd)
	}
	return func() (err error) {
		for _, host := range hosts {
			err = errors.Join(err, host.Close())
		}
		return err
	}
}
