package peer

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/control"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/lineage"
)

// All of this is read from files that a process cannot hide from others.

// status has the lines of a thread's status file.
type status map[string]string

func (own *standard) readStatus(dir string) (status, error) {
	data, err := fspath.ReadFile(dir+"/status", 1<<20)
	s := status{}
	for line := range strings.Lines(string(data)) {
		name, value, _ := strings.Cut(line, ":")
		s[name] = strings.TrimSpace(value)
	}
	return s, own.note(err)
}

func (s status) number(name string, base int) uint64 {
	n, _ := strconv.ParseUint(s[name], base, 64)
	return n
}

func (s status) hasUser(uid int) bool {
	return slices.Contains(strings.Fields(s["Uid"]), strconv.Itoa(uid))
}

func (s status) isKernel() bool { return s["Kthread"] == "1" || s["PPid"] == "2" && s["VmSize"] == "" }

// setting is where a thread lives. Two that differ cannot be ranked.
type setting struct {
	// mounts tells mount namespaces and root directories apart.
	mounts, users, label string
	pidDepth             int
}

// readSetting fails for a thread that has exited.
func (own *standard) readSetting(dir string, s status) (setting, bool) {
	fd, err := unix.Open(dir+"/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if own.note(err) != nil {
		return setting{}, false
	}
	defer unix.Close(fd)
	var start [512]byte
	n, _ := unix.Read(fd, start[:])
	fields := strings.Fields(string(start[:max(n, 0)]))
	users, usersErr := fspath.ReadFile(dir+"/uid_map", 1<<20)
	label, labelErr := fspath.ReadFile(dir+"/attr/current", 1<<20)
	if _, _ = own.note(usersErr), own.note(labelErr); strings.Contains(string(label), "unconfined") {
		label = nil
	}
	// The first mount's number, and where the thread sees it.
	return setting{strings.Join(fields[:min(len(fields), 5)], " "), string(users), string(label), len(strings.Fields(s["NSpid"]))}, true
}

// standard is how confined a client may be.
type standard struct {
	status status
	// settings are this process's, and then those of its ancestors, which are no more confined.
	settings []setting
	network  uint64
	// shortage is set once a file could not be read for want of descriptors or memory. What
	// is missing for that must not pass for a process that has ended, or has no confinement.
	shortage error
}

func (own *standard) note(err error) error {
	if control.Exhausted(err) {
		own.shortage = err
	}
	return err
}

func ownStandard() (own *standard, err error) {
	own = new(standard)
	if own.status, err = own.readStatus("/proc/self"); err != nil {
		return own, err
	}
	own.network = networkOf("/proc/self")
	for dir, s := "/proc/self", own.status; err == nil; s, err = own.readStatus(dir) {
		if found, ok := own.readSetting(dir, s); ok {
			own.settings = append(own.settings, found)
		}
		dir = "/proc/" + cmp.Or(s["PPid"], "0")
	}
	if len(own.settings) == 0 {
		return own, err
	}
	return own, nil
}

// networkOf tells network namespaces apart, or returns zero.
func networkOf(dir string) uint64 {
	var st unix.Stat_t
	_ = unix.Stat(dir+"/net/dev", &st)
	return st.Ino
}

func (own *standard) sharesNetwork(pid int) bool {
	network := networkOf(proc(pid))
	return network == own.network || network == 0
}

// exceededBy names a way in which a process is more confined, or is empty. Each
// thread has a confinement of its own, and all share the process's sockets.
func (own *standard) exceededBy(pid int) (how string, alive bool) {
	threads, err := fspath.Names(proc(pid) + "/task")
	_ = own.note(err)
	for _, tid := range threads {
		dir := proc(pid) + "/task/" + tid
		s, err := own.readStatus(dir)
		if at, ok := own.readSetting(dir, s); ok && err == nil && how == "" {
			how, alive = own.compare(s, at), true
		}
	}
	if alive && lineage.Beyond(pid) != lineage.Unconfined {
		how = "a berth sandbox around it"
	}
	return how, alive
}

func (own *standard) compare(s status, at setting) string {
	unlike := func(same func(setting) bool) bool { return !slices.ContainsFunc(own.settings, same) }
	more := func(name string) bool { return s.number(name, 10) > own.status.number(name, 10) }
	lacks := func(name string) bool { return own.status.number(name, 16)&^s.number(name, 16) != 0 }
	switch {
	case more("Seccomp") || more("Seccomp_filters"):
		return "a seccomp filter"
	case more("NoNewPrivs"):
		return "no_new_privs set, as under Landlock"
	case unlike(func(o setting) bool { return o.users == at.users }):
		return "another user namespace"
	case unlike(func(o setting) bool { return o.mounts == at.mounts }):
		return "another view of the file system"
	case at.pidDepth > own.settings[0].pidDepth:
		return "another PID namespace"
	case at.label != "" && unlike(func(o setting) bool { return o.label == at.label }):
		return "a security profile"
	case at.users == own.settings[0].users && (lacks("CapBnd") || lacks("CapPrm")):
		return "fewer capabilities"
	}
	return ""
}
