package broker

import (
	"bytes"
	"maps"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/sockdiag"
)

// serverSet knows the sockets on which commands listen, by inode number. The
// kernel's socket diagnostics say which socket is behind an address.
type serverSet struct {
	mu     sync.Mutex
	inodes map[uint32]server
	added  uint64
}

type server struct {
	// cookie is never reused, while a command can make inode numbers wrap around.
	cookie uint64
	// added is the set's count at the time.
	added uint64
}

// anyCookie stands for one that the broker could not ask for.
const anyCookie = 0

// pruneEvery is how many sockets are added between two looks for closed ones.
const pruneEvery = 4096

func (s *serverSet) add(inode uint32, cookie uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inodes == nil {
		s.inodes = map[uint32]server{}
	}
	s.added++
	s.inodes[inode] = server{cookie, s.added}
	if s.added%pruneEvery != 0 {
		return
	}
	live := map[uint32]bool{}
	unixServers, err := unixListeners()
	if err != nil || sockdiag.TCPListeners(func(_ uint16, inode uint32) { live[inode] = true }) != nil {
		return
	}
	for _, l := range unixServers {
		live[l.Inode] = true
	}
	// The newest may not have begun to listen yet.
	maps.DeleteFunc(s.inodes, func(inode uint32, own server) bool { return !live[inode] && s.added-own.added >= pruneEvery })
}

// owns reports whether there are sockets, and all are ours.
func (s *serverSet) owns(sockets []sockdiag.Socket) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, socket := range sockets {
		if own, found := s.inodes[socket.Inode]; !found || own.cookie != anyCookie && own.cookie != socket.Cookie {
			return false
		}
	}
	return len(sockets) > 0
}

func (s *serverSet) ownsPort(port uint16) bool {
	sockets, err := sockdiag.AllOnPort(port)
	return err == nil && s.owns(sockets)
}

func (s *serverSet) ownsUnix(matches func(listener) bool) bool {
	listeners, err := unixListeners()
	var sockets []sockdiag.Socket
	for _, l := range listeners {
		if matches(l) {
			sockets = append(sockets, l.Socket)
		}
	}
	return err == nil && s.owns(sockets)
}

// ownsAbstract needs the kind, since each has names of its own. Then one socket has the
// name, and it does not matter which others the list has missed.
func (s *serverSet) ownsAbstract(name []byte, kind int) bool {
	return len(name) > 0 && s.ownsUnix(func(l listener) bool { return l.kind == kind && bytes.Equal(l.name, name) })
}

func (s *serverSet) ownsFile(file int) bool {
	var st unix.Statx_t
	if unix.Statx(file, "", unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_MNT_ID, &st) != nil {
		return false
	}
	device, ok := superblockDevice(st.Mnt_id)
	return ok && s.ownsUnix(func(l listener) bool { return l.file == [2]uint32{uint32(st.Ino), device} })
}

// superblockDevice returns the device number that diagnostics report for a
// mount. On btrfs and overlayfs, stat reports another.
func superblockDevice(mountID uint64) (uint32, bool) {
	table, _ := fspath.ReadFile("/proc/self/mountinfo", 64<<20)
	prefix := strconv.FormatUint(mountID, 10) + " "
	for line := range strings.Lines(string(table)) {
		if !strings.HasPrefix(line, prefix) {
			continue
		}
		majorText, minorText, _ := strings.Cut(strings.Fields(line)[2], ":")
		major, majorErr := strconv.Atoi(majorText)
		minor, minorErr := strconv.Atoi(minorText)
		return uint32(major<<20 | minor), majorErr == nil && minorErr == nil
	}
	return 0, false
}

// listener is a listening Unix socket in this network namespace.
type listener struct {
	sockdiag.Socket
	kind int
	name []byte
	file [2]uint32 // inode and device
}

func unixListeners() ([]listener, error) {
	const (
		showName, showFile = 1, 2
		attrName, attrFile = 0, 1
	)
	var listeners []listener
	// struct unix_diag_req, answered by struct unix_diag_msg and attributes.
	err := sockdiag.Dump([]uint32{unix.AF_UNIX, sockdiag.Listening, 0, showName | showFile, 0, 0}, func(m []byte) {
		l := listener{Socket: sockdiag.Socket{Inode: sockdiag.Word(m[4:]), Cookie: sockdiag.Cookie(m[8:])}, kind: int(m[1])}
		for attrs := m[16:]; len(attrs) >= 4; {
			size, kind := int(sockdiag.Word(attrs)&0xffff), sockdiag.Word(attrs)>>16
			switch value := attrs[4:size]; kind {
			case attrName:
				l.name = bytes.Clone(value)
			case attrFile:
				l.file = [2]uint32{sockdiag.Word(value), sockdiag.Word(value[4:])}
			}
			attrs = attrs[min((size+3)&^3, len(attrs)):]
		}
		listeners = append(listeners, l)
	})
	return listeners, err
}
