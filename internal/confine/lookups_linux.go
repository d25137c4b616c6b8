package confine

import (
	"sync"

	"golang.org/x/sys/unix"
)

// lookups lets the next command see what the host has downloaded since the last. An
// overlay remembers that a name was missing, until it is remounted.
type lookups struct {
	roots []int

	// mu guards what follows.
	mu sync.Mutex
	// calls counts the calls on files that are under way.
	calls int
	// made is set if a name may have been looked up since the last remount.
	made bool
}

// during counts a call on files until end is called.
func (l *lookups) during() (end func()) {
	change := func(by int) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.calls, l.made = l.calls+by, true
	}
	change(1)
	return func() { change(-1) }
}

// forget remounts the overlays if they may remember anything. more says whether
// a process can go on to look names up.
func (l *lookups) forget(more bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.made {
		l.remount()
	}
	l.made = more || l.calls > 0
}

func (l *lookups) remount() {
	for _, root := range l.roots {
		if context, err := unix.Fspick(root, "", unix.FSPICK_CLOEXEC|unix.FSPICK_EMPTY_PATH); err == nil {
			_, _ = unix.FsconfigReconfigure(context), unix.Close(context)
		}
	}
}
