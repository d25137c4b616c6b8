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
	"github.com/berth-sh/berth/internal/seccomp"
)

const (
	initRole = "stress-init"
	// maxTasks keeps a leak of processes or threads from harming the host.
	maxTasks = 16384
	// smallDisk is the size of each file system that a scenario may fill.
	smallDisk = "size=48m,nr_inodes=1500"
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

// beInit is the namespace's first process. It reaps orphans, which the driver could not do
// without taking the exit codes of its own children.
func beInit() error {
	runtime.LockOSThread()
	p, err := planOfArgs()
	if err != nil {
		return err
	}
	if os.Getpid() != 1 {
		return errors.New("this is not the first process of a namespace")
	}
	// What the user's shell has left open is none of the scenario's.
	if err := unix.CloseRange(3, ^uint(0), unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return err
	}
	if err := mountDisks(p); err != nil {
		return fmt.Errorf("mounting: %w", err)
	}
	if p.Cgroup != "" {
		if err := os.WriteFile(p.Cgroup+"/cgroup.procs", []byte("0"), 0); err != nil {
			return err
		}
	}
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return err
	}
	if p.Tier == landlock {
		if err := refuseNamespaces(); err != nil {
			return err
		}
	}
	driver, err := syscall.ForkExec(p.Bin+"/stress", []string{driverRole, os.Args[1]}, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	for err == nil || errors.Is(err, unix.EINTR) {
		var status unix.WaitStatus
		var pid int
		if pid, err = unix.Wait4(-1, &status, 0, nil); pid != driver {
			continue
		}
		if status != 0 {
			return fmt.Errorf("the driver has failed, with the status %#x", int(status))
		}
		return nil
	}
	return err
}

func mountDisks(p plan) error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	err := errors.Join(
		unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""),
		os.MkdirAll(p.state(), 0o700), os.MkdirAll(p.sources(), 0o755),
	)
	disks, size := []string{"/tmp"}, "size=1g"
	if s, _ := scenarioNamed(p.Scenario); s.smallDisks {
		disks, size = p.disks(), smallDisk
	}
	for _, dir := range disks {
		mode := ",mode=700"
		if dir == "/tmp" {
			mode = ",mode=1777"
		}
		err = errors.Join(err, unix.Mount("stress", dir, "tmpfs", 0, size+mode))
	}
	return err
}

// refuseNamespaces does to this thread's children what Docker does to a container.
func refuseNamespaces() error {
	var f seccomp.Filter
	f.All(seccomp.Fail(unix.EPERM), unix.SYS_UNSHARE, unix.SYS_MOUNT, unix.SYS_FSOPEN, unix.SYS_OPEN_TREE, unix.SYS_MOUNT_SETATTR)
	f.All(seccomp.Fail(unix.ENOSYS), unix.SYS_CLONE3)
	f.On(unix.SYS_CLONE, seccomp.Fail(unix.EPERM), seccomp.HasAny(0, unix.CLONE_NEWUSER))
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	_, err := f.Install()
	return err
}
