package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/testhost"
)

// cli runs berth's commands in a directory.
type cli struct {
	dir string
	// descriptors, unless zero, is the most that they may have.
	descriptors int
	// berthHome, unless empty, is used in place of the home directory's.
	berthHome string
}

func (c cli) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "berth", args...)
	if c.descriptors > 0 {
		cmd = exec.CommandContext(ctx, "sh", append([]string{"-c", `ulimit -n "$0" && exec berth "$@"`, strconv.Itoa(c.descriptors)}, args...)...)
	}
	if cmd.Dir, cmd.WaitDelay = c.dir, patience; c.berthHome != "" {
		cmd.Env = append(cmd.Environ(), "BERTH_HOME="+c.berthHome)
	}
	return cmd
}

// output returns stdout, or an error that has stderr.
func (c cli) output(ctx context.Context, args ...string) (string, error) {
	return outputOf(ctx, c.command(ctx, args...))
}

func (c cli) run(ctx context.Context, args ...string) error {
	_, err := c.output(ctx, args...)
	return err
}

func outputOf(ctx context.Context, cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%.100s: %w: %s", strings.Join(cmd.Args, " "), errors.Join(context.Cause(ctx), err), &stderr)
	}
	return stdout.String(), nil
}

func (c cli) list(ctx context.Context) (all []berth.MachineInfo, err error) {
	out, err := c.output(ctx, "ls", "--json")
	if err == nil {
		err = json.Unmarshal([]byte(out), &all)
	}
	return all, err
}

// find returns a zero MachineInfo if there is no machine with the name.
func (c cli) find(ctx context.Context, name string) (berth.MachineInfo, error) {
	all, err := c.list(ctx)
	if i := slices.IndexFunc(all, func(m berth.MachineInfo) bool { return m.Name == name }); i >= 0 {
		return all[i], nil
	}
	return berth.MachineInfo{}, err
}

// upArgs are those that make a machine over dir.
func (w *world) upArgs(name, provider, dir string) []string {
	switch args := []string{"up", name, "--provider", provider, "--dir", dir}; provider {
	case "docker":
		return append(args, "--image", testhost.BaseImage)
	case "ssh":
		return append(args, "--host", w.SSHHost, "--ssh-config", w.SSHConfig)
	default:
		return append(args, w.limits()...)
	}
}

// limits are flags for which berth makes a cgroup, if it would be seen to leave one.
func (w *world) limits() []string {
	if w.Cgroup == "" {
		return nil
	}
	return []string{"--pids", "4096"}
}

// milliseconds is for figures.
func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }
