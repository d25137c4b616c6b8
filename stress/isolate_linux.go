package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/cgroup"
	"github.com/berth-sh/berth/internal/fspath"
)

const (
	initRole = "stress-init"
	// maxTasks keeps a leak of processes or threads from harming the host.
	maxTasks = 16384
)

// isolate runs a scenario in PID and mount namespaces of its own. Every process that it can see
// is then its own, and they all end with it.
func isolate(ctx context.Context, p plan, show func(finding)) (err error) {
	if err := os.Mkdir(p.Dir, 0o755); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fspath.RemoveTree(p.Dir)) }()
	// Only with cgroup v1 does berth make its groups below the one that it is in.
	if group, missing := cgroup.Limit("stress-"+filepath.Base(filepath.Dir(p.Dir)), cgroup.Pids, maxTasks, func(string) {}); missing == nil {
		defer func() { err = errors.Join(err, removeCgroups(group.Dir)) }()
		if fspath.Exists(group.Dir + "/tasks") {
			p.Cgroup = group.Dir
		}
	}
	encoded, err := json.Marshal(p)
	if err != nil {
		return err
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, p.Bin+"/stress", string(encoded))
	cmd.Args[0], cmd.Dir, cmd.Stderr = initRole, "/", &stderr
	cmd.Env = []string{"PATH=" + p.Bin + ":/usr/local/bin:/usr/bin:/bin", "HOME=" + p.home(), "LANG=C.UTF-8", "GORACE=halt_on_error=1 atexit_sleep_ms=0"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS, Setsid: true, Pdeathsig: unix.SIGKILL}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	}
	findings, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	runtime.LockOSThread() // Pdeathsig goes by the thread
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("cannot make namespaces, which needs root or user namespaces: %w", err)
	}
	for decoder, f := json.NewDecoder(findings), (finding{}); decoder.Decode(&f) == nil; {
		show(f)
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("%w\n%s", errors.Join(context.Cause(ctx), err), &stderr)
	}
	return nil
}

func (p plan) home() string    { return p.Dir + "/home" }
func (p plan) state() string   { return p.home() + "/.local/state/berth" }
func (p plan) sources() string { return p.home() + "/src" }

// disks are where berth writes.
func (p plan) disks() []string { return []string{p.state(), p.sources(), "/tmp"} }

func cgroupsBelow(dir string) (groups []string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if e.IsDir() {
			groups = append(append(groups, cgroupsBelow(dir+"/"+e.Name())...), dir+"/"+e.Name())
		}
	}
	return groups
}

func removeCgroups(dir string) (err error) {
	for _, group := range append(cgroupsBelow(dir), dir) {
		err = errors.Join(err, os.Remove(group))
	}
	return err
}

func planOfArgs() (p plan, err error) {
	err = json.Unmarshal([]byte(os.Args[1]), &p)
	return p, err
}
