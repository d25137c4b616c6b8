package dirwatch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fileop"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/mux"
)

// maxDirs bounds one Watcher, since the kernel's limit is for all of the user's programs.
const maxDirs = 8192

var ops = []struct {
	mask uint32
	op   Op
}{
	{unix.IN_CREATE | unix.IN_MOVED_TO, Created}, {unix.IN_MODIFY, Written}, {unix.IN_ATTRIB, Chmoded}, {unix.IN_DELETE, Removed}, {unix.IN_MOVED_FROM, Renamed},
}

const heeded = unix.IN_CREATE | unix.IN_MOVED_TO | unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_DELETE | unix.IN_MOVED_FROM |
	unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_EXCL_UNLINK

// Watcher is the machine's end. It watches only directories that were opened inside the boundary.
type Watcher struct {
	inotify   *os.File
	do        func(fileop.Call) (fd int, err error)
	root      string
	recursive bool
	// dirs has the name of each, by its watch. The root's is ".".
	dirs map[int32]string
}

// New returns a Watcher, which the caller closes. do makes a call with a command's rights.
func New(do func(fileop.Call) (int, error), root string, recursive bool) (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("%w: no more watches can be made (%w); see fs.inotify.max_user_instances", mux.ErrBusy, err)
	}
	w := &Watcher{inotify: os.NewFile(uintptr(fd), "inotify"), do: do, root: root, recursive: recursive, dirs: map[int32]string{}}
	if err := w.add(".", func(Event) error { return nil }); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

// Close interrupts Send.
func (w *Watcher) Close() { _ = w.inotify.Close() }

// add watches a directory, and tells found of what is in it already.
func (w *Watcher) add(name string, found func(Event) error) error {
	if len(w.dirs) == maxDirs {
		return fmt.Errorf("%w: a watch covers at most %d directories", mux.ErrBusy, maxDirs)
	}
	call := fileop.Call{Path: path.Join(w.root, name), Flags: unix.O_RDONLY | unix.O_DIRECTORY}
	if name != "." {
		call.Flags |= unix.O_NOFOLLOW
	}
	fd, err := w.do(call)
	switch {
	case err != nil && name != ".":
		return nil // it is hidden, or gone again
	case errors.Is(err, unix.ENOTDIR):
		return mux.Refusal(fs.ErrInvalid, w.root+" is not a directory")
	case err != nil:
		return &fs.PathError{Op: "watch", Path: w.root, Err: err}
	}
	entries, err := w.watch(fd, name)
	for _, e := range entries {
		if err == nil {
			err = found(Event{Name: e.name, Op: Created})
		}
		if err == nil && e.mayBeDir {
			err = w.add(e.name, found)
		}
	}
	return err
}

type entry struct {
	name     string
	mayBeDir bool
}

// watch closes fd.
func (w *Watcher) watch(fd int, name string) (entries []entry, err error) {
	defer unix.Close(fd)
	var watch int
	if closed := w.control(func(inotify int) { watch, err = unix.InotifyAddWatch(inotify, fspath.OfDescriptor(fd), heeded) }); closed != nil {
		return nil, closed
	} else if errors.Is(err, unix.ENOSPC) {
		return nil, fmt.Errorf("%w: no more directories can be watched; see fs.inotify.max_user_watches", mux.ErrBusy)
	} else if err != nil {
		return nil, &fs.PathError{Op: "watch", Path: path.Join(w.root, name), Err: err}
	}
	if _, known := w.dirs[int32(watch)]; known {
		return nil, nil
	}
	if w.dirs[int32(watch)] = name; w.recursive {
		for child, kind := range fspath.Entries(fd) {
			entries = append(entries, entry{path.Join(name, child), kind == unix.DT_DIR || kind == unix.DT_UNKNOWN})
		}
	}
	return entries, nil
}

func (w *Watcher) control(use func(inotify int)) error {
	raw, err := w.inotify.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) { use(int(fd)) })
}

// Send passes on the changes, and returns why it cannot go on.
func (w *Watcher) Send(send func(Event) error) error {
	for buffer := make([]byte, 16<<10); ; {
		n, err := w.inotify.Read(buffer)
		for rest := buffer[:n]; err == nil && len(rest) > 0; {
			// struct inotify_event has the watch, the mask, a cookie and the length of the name.
			word := func(i int) uint32 { return binary.NativeEndian.Uint32(rest[4*i:]) }
			size := unix.SizeofInotifyEvent + int(word(3))
			err = w.heed(int32(word(0)), word(1), string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:size], "\x00")), send)
			rest = rest[size:]
		}
		if err != nil {
			return err
		}
	}
}

func (w *Watcher) heed(watch int32, mask uint32, child string, send func(Event) error) error {
	dir, known := w.dirs[watch]
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		return fmt.Errorf("%w: changes came faster than they were read, and some were lost", mux.ErrBusy)
	case dir == "." && mask&(unix.IN_DELETE_SELF|unix.IN_MOVE_SELF|unix.IN_IGNORED) != 0:
		return mux.Refusal(fs.ErrNotExist, w.root+" has been removed or moved")
	case mask&unix.IN_IGNORED != 0:
		delete(w.dirs, watch)
		return nil
	case !known || child == "":
		return nil
	}
	e := Event{Name: path.Join(dir, child)}
	for _, kind := range ops {
		if mask&kind.mask != 0 {
			e.Op = kind.op
		}
	}
	if err := send(e); err != nil || !w.recursive || mask&unix.IN_ISDIR == 0 {
		return err
	}
	if e.Op == Created {
		return w.add(e.Name, send)
	}
	for watch, name := range w.dirs {
		if e.Op == Renamed && strings.HasPrefix(name+"/", e.Name+"/") {
			delete(w.dirs, watch)
			_ = w.control(func(inotify int) { _, _ = unix.InotifyRmWatch(inotify, uint32(watch)) }) // or the next read fails
		}
	}
	return nil
}
