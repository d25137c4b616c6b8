// Package cgroup makes control groups where this user has been given some.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/berth-sh/berth/internal/fspath"
)

// The controllers that berth uses.
const (
	Memory = "memory"
	Pids   = "pids"
)

// Group is a control group that berth made.
type Group struct {
	Dir string
	// Share is the name of an empty group inside, if Dir has other users.
	Share   string
	unified bool
}

// Limit sets a controller's limit in the group called name, making the group if
// need be. Under cgroup v2 all controllers share one directory. foretell hears of a
// directory before it is made.
func Limit(name, controller string, limit int64, foretell func(dir string)) (Group, error) {
	own, unified, err := locate(controller)
	if err != nil {
		return Group{}, err
	}
	parent := own
	if unified && !delegates(own, controller) {
		// A group with processes cannot have limited children, so ours goes
		// beside the caller's, and must be no looser.
		if parent = filepath.Dir(own); !delegates(parent, controller) {
			return Group{}, fmt.Errorf("no cgroup with the %s controller is delegated to this user", controller)
		}
		if outer, err := strconv.ParseInt(read(own, controller+".max"), 10, 64); err == nil {
			limit = min(limit, outer)
		}
	}
	g := Group{Dir: filepath.Join(parent, name), unified: unified}
	foretell(g.Dir)
	err = os.Mkdir(g.Dir, 0o755)
	if err != nil && !errors.Is(err, os.ErrExist) {
		return Group{}, fmt.Errorf("no cgroup with the %s controller is delegated to this user (%w)", controller, err)
	}
	made := err == nil
	if err = nil; made && parent != own {
		err = g.copyLimits(own)
	}
	if err == nil {
		err = g.set(controller, strconv.FormatInt(limit, 10))
	}
	if err != nil {
		if made {
			g.Remove()
		}
		return Group{}, err
	}
	return g, nil
}

// copyLimits gives g those of the group at dir, which commands leave to join it.
func (g Group) copyLimits(dir string) error {
	for _, file := range []string{"memory.max", "memory.high", "memory.swap.max", "pids.max", "cpu.max"} {
		if value := read(dir, file); value != "" && !strings.HasPrefix(value, "max") {
			if err := g.write(file, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// LimitShared is like Limit for a group with several users. Each has a share, which
// keeps the others from removing the group.
func LimitShared(name, share, controller string, limit int64, foretell func(dir string)) (g Group, err error) {
	for range 10 {
		if g, err = Limit(name, controller, limit, foretell); err == nil {
			g.Share = share
			foretell(filepath.Join(g.Dir, share))
			err = os.Mkdir(filepath.Join(g.Dir, share), 0o755)
		}
		if errors.Is(err, os.ErrExist) {
			return g, nil
		}
		if !errors.Is(err, os.ErrNotExist) && !errors.Is(err, syscall.ENODEV) { // its last user was removing it
			break
		}
	}
	return g, err
}

func (g Group) set(controller, limit string) error {
	if controller == Pids {
		return g.write("pids.max", limit)
	}
	memory, swap, swapLimit := "memory.limit_in_bytes", "memory.memsw.limit_in_bytes", limit
	if g.unified {
		memory, swap, swapLimit = "memory.max", "memory.swap.max", "0"
	}
	if err := g.write(memory, limit); err != nil {
		return err
	}
	if err := g.write(swap, swapLimit); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil // the kernel does not account for swap
}

func (g Group) write(file, value string) error {
	f, err := os.OpenFile(filepath.Join(g.Dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

// KilledForMemory reports whether the kernel has killed a member for going
// over the memory limit.
func (g Group) KilledForMemory() bool {
	file := "memory.oom_control"
	if g.unified {
		file = "memory.events"
	}
	for line := range strings.Lines(read(g.Dir, file)) {
		if count, ok := strings.CutPrefix(strings.TrimSpace(line), "oom_kill "); ok {
			return count != "0"
		}
	}
	return false
}

// Remove deletes the group if it is empty.
func (g Group) Remove() { _, _ = os.Remove(filepath.Join(g.Dir, g.Share)), os.Remove(g.Dir) }

func read(dir, file string) string {
	data, _ := fspath.ReadFile(filepath.Join(dir, file), 64<<20)
	return strings.TrimSpace(string(data))
}

func delegates(dir, controller string) bool {
	return slices.Contains(strings.Fields(read(dir, "cgroup.subtree_control")), controller)
}

// locate returns the directory of the caller's own group for a controller.
func locate(controller string) (dir string, unified bool, err error) {
	return find(controller, read("/proc/self", "cgroup"), read("/proc/self", "mountinfo"))
}

func find(controller, membership, mounts string) (dir string, unified bool, err error) {
	has := func(list string) bool { return slices.Contains(strings.Split(list, ","), controller) }
	var own string
	for line := range strings.SplitSeq(membership, "\n") {
		fields := strings.SplitN(line, ":", 3)
		if len(fields) == 3 && (has(fields[1]) || fields[1] == "" && own == "") {
			own, unified = fields[2], fields[1] == ""
		}
	}
	for line := range strings.SplitSeq(mounts, "\n") {
		before, after, _ := strings.Cut(line, " - ")
		mount, source := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(source) < 3 || !fspath.Within(own, mount[3]) {
			continue
		}
		if unified && source[0] == "cgroup2" || !unified && source[0] == "cgroup" && has(source[2]) {
			return filepath.Join(mount[4], strings.TrimPrefix(own, mount[3])), unified, nil
		}
	}
	return "", false, fmt.Errorf("no cgroup with the %s controller is mounted", controller)
}
