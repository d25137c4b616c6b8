package fspath

import (
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Footprint is what some work has learnt from files through this package. While it
// stands, the same work would come to the same result. It is safe for concurrent use.
type Footprint struct {
	mu sync.Mutex
	// names has what is at a path, and contents the version of what one leads to. kinds
	// is like names, where only the file's type counts.
	names, kinds, contents map[string]mark
	// files stands for both the name and the content of what is no link.
	files map[string]mark
	// vetted is set if no mark has been added since the last call of vet.
	vetted bool
	fallen bool
}

// mark is the answer of a stat call, cut down to what must stay the same.
type mark struct {
	err       error
	dev, ino  uint64
	mode, uid uint32
	changed   int64
}

// maxMarks bounds the memory of a Footprint.
const maxMarks = 10_000

// recording has the footprints whose work is under way. Each also gets what other
// goroutines look at meanwhile, which can only make it fall sooner.
var recording struct {
	sync.Mutex
	all atomic.Pointer[[]*Footprint]
}

func recorders() []*Footprint {
	if all := recording.all.Load(); all != nil {
		return *all
	}
	return nil
}

func changeRecorders(change func([]*Footprint) []*Footprint) {
	recording.Lock()
	defer recording.Unlock()
	recording.all.Store(new(change(slices.Clone(recorders()))))
}

// Record runs work, and adds to f, unless that is nil.
func (f *Footprint) Record(work func()) {
	if f != nil {
		changeRecorders(func(all []*Footprint) []*Footprint { return append(all, f) })
		defer changeRecorders(func(all []*Footprint) []*Footprint {
			i := slices.Index(all, f)
			return slices.Delete(all, i, i+1)
		})
	}
	work()
}

// Lstat is the system call. What depends on more than the file's type, mode and
// owner also needs [DependOn].
func Lstat(path string, st *unix.Stat_t) error {
	err := unix.Lstat(path, st)
	for _, f := range recorders() {
		f.add(&f.names, path, nameMark(st, err))
	}
	return err
}

// lookUp is Lstat for what depends only on the file's type.
func lookUp(path string, st *unix.Stat_t) error {
	err := unix.Lstat(path, st)
	for _, f := range recorders() {
		f.add(&f.kinds, path, nameMark(st, err))
	}
	return err
}

// DependOn must come before path is read by other means than this package.
func DependOn(path string) {
	all := recorders()
	if !slices.ContainsFunc(all, (*Footprint).standing) {
		return
	}
	var st unix.Stat_t
	if Lstat(path, &st) != nil {
		return
	}
	m := contentMark(path)
	for _, f := range all {
		f.add(&f.contents, path, m)
	}
}

func nameMark(st *unix.Stat_t, err error) mark {
	if err != nil {
		return mark{err: err}
	}
	m := mark{dev: uint64(st.Dev), ino: st.Ino, mode: uint32(st.Mode), uid: st.Uid} //nolint:unconvert // narrower on macOS
	if st.Mode&unix.S_IFMT == unix.S_IFLNK {
		m.changed = st.Ctim.Nano() // a new link can have the old one's number
	}
	return m
}

func contentMark(path string) mark {
	var st unix.Stat_t
	m := nameMark(&st, unix.Stat(path, &st))
	m.changed = st.Ctim.Nano()
	return m
}

func fileMark(path string) mark {
	var st unix.Stat_t
	m := nameMark(&st, unix.Lstat(path, &st))
	m.changed = st.Ctim.Nano()
	return m
}

// settled reports whether any further change would give the file another ctime, which
// nobody can set.
func (m mark) settled() bool {
	tick := 20 * time.Millisecond
	if m.changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return m.changed == 0 || time.Since(time.Unix(0, m.changed)) > tick
}

func (f *Footprint) add(marks *map[string]mark, path string, m mark) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch was, known := (*marks)[path]; {
	case f.fallen || known && was == m:
	case known || !m.settled() || len(*marks) == maxMarks:
		f.fall()
	case *marks == nil:
		*marks, f.vetted = map[string]mark{path: m}, false
	default:
		(*marks)[path], f.vetted = m, false
	}
}

func (f *Footprint) standing() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.fallen
}

func (f *Footprint) fall() {
	f.fallen, f.names, f.kinds, f.contents, f.files = true, nil, nil, nil, nil
}

// Stands reports whether all is certainly as it was. Once it is not, it never is again.
func (f *Footprint) Stands() bool {
	if f == nil {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	check := f.vet
	if f.vetted {
		check = f.unchanged
	}
	if !f.fallen && !check() {
		f.fall()
	}
	return !f.fallen
}

func (f *Footprint) unchanged() bool {
	for path, was := range f.contents {
		if contentMark(path) != was {
			return false
		}
	}
	for path, was := range f.files {
		if fileMark(path) != was {
			return false
		}
	}
	var st unix.Stat_t
	for _, marks := range [...]map[string]mark{f.names, f.kinds} {
		for path, was := range marks {
			if nameMark(&st, unix.Lstat(path, &st)) != was {
				return false
			}
		}
	}
	return true
}

// vet is unchanged, but also makes sure of the file systems, and drops the marks that others stand for.
func (f *Footprint) vet() bool {
	honest := map[uint64]bool{}
	trusted := func(path string, m mark) bool {
		if _, known := honest[m.dev]; !known && m.err == nil {
			honest[m.dev] = keepsCtimes(path)
		}
		return m.err != nil || honest[m.dev]
	}
	for path, m := range f.contents {
		if !trusted(path, m) {
			return false
		}
	}
	covered := f.coverByDirs(trusted)
	// Only now is it certain that each directory's mark goes with these names.
	if !f.unchanged() {
		return false
	}
	f.mergeFiles()
	for _, path := range covered {
		delete(f.kinds, path)
		if _, has := f.contents[path]; has || f.names[path].err != nil {
			delete(f.names, path)
		}
	}
	for path := range f.names {
		delete(f.kinds, path)
	}
	f.vetted = true
	return true
}

// coverByDirs returns the names that a directory's mark stands for, having added those worth having.
func (f *Footprint) coverByDirs(trusted func(string, mark) bool) (covered []string) {
	byDir := map[string][]string{}
	consider := func(path string) {
		if path != "/" && filepath.Clean(path) == path {
			byDir[filepath.Dir(path)] = append(byDir[filepath.Dir(path)], path)
		}
	}
	for path := range f.kinds {
		consider(path)
	}
	for path, m := range f.names {
		// A directory's ctime does not show that a file in it has another mode or owner.
		if _, has := f.contents[path]; has || m.err != nil {
			consider(path)
		}
	}
	for dir, paths := range byDir {
		// Too few are not worth falling whenever anything else in there changes.
		const worthwhile = 4
		_, isContent := f.contents[dir]
		if _, isFile := f.files[dir]; !isContent && !isFile {
			m := contentMark(dir)
			if len(paths) < worthwhile || !m.settled() || !trusted(dir, m) || f.contents == nil {
				continue
			}
			f.contents[dir] = m
		}
		covered = append(covered, paths...)
	}
	return covered
}

// mergeFiles leaves one mark for each path that leads to itself.
func (f *Footprint) mergeFiles() {
	if f.files == nil {
		f.files = map[string]mark{}
	}
	for path, m := range f.contents {
		if fileMark(path) == m {
			f.files[path] = m
			delete(f.contents, path)
			delete(f.names, path)
			delete(f.kinds, path)
		}
	}
}
