package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/seccomp"
	"github.com/berth-sh/berth/internal/state"
)

// smallDisk is the size of each file system that a scenario may fill.
const smallDisk = "size=48m,nr_inodes=1500"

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
		coverBusyDirs(p),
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

// coverBusyDirs hides where the host's other programs come and go. A sandbox would be rebuilt
// for what they do, with other mounts and descriptors than it was first counted with.
func coverBusyDirs(p plan) (err error) {
	needed := map[string]int{}
	for _, path := range []string{p.Bin, p.Dir, strings.TrimPrefix(p.Docker, "unix://"), p.SSHConfig} {
		if dir := filepath.Dir(path); path != "" && err == nil {
			needed[dir], err = unix.OpenTree(unix.AT_FDCWD, dir, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		}
	}
	homes, homesErr := state.Homes()
	if err != nil || homesErr != nil {
		return errors.Join(err, homesErr)
	}
	for _, dir := range append([]string{filepath.Dir(filepath.Dir(p.Dir)), "/run"}, homes[1:]...) {
		if dir != "/" && fspath.IsDir(dir) {
			err = errors.Join(err, unix.Mount("stress", dir, "tmpfs", 0, "size=1m,mode=755"))
		}
	}
	for dir, tree := range needed {
		err = errors.Join(err, os.MkdirAll(dir, 0o755), unix.MoveMount(tree, "", unix.AT_FDCWD, dir, unix.MOVE_MOUNT_F_EMPTY_PATH))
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
