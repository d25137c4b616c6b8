// Package state knows where berth keeps its own files, and writes them safely.
package state

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/berth-sh/berth/internal/fspath"
)

// Dirs are berth's directories.
type Dirs struct {
	State  string
	Config string
}

// Locate returns the directories in use, and makes State if need be. Both are
// $BERTH_HOME if it is set.
func Locate(home string) (Dirs, error) {
	dirs := XDGDirs(home)
	if dir := os.Getenv("BERTH_HOME"); dir != "" {
		dir, err := filepath.Abs(dir)
		if err != nil {
			return Dirs{}, err
		}
		dirs = Dirs{State: dir, Config: dir}
	}
	return dirs, makeDir(dirs.State)
}

// OfUser is Locate for the user's home directory.
func OfUser() (Dirs, error) {
	homes, err := Homes()
	if err != nil {
		return Dirs{}, err
	}
	return Locate(homes[0])
}

// MachineSocket is where a guest listens, in its machine's directory.
const MachineSocket = "socket"

// Shortcut returns the path of the link that leads to a local machine's directory, so
// that a command for one that is running need not open the database.
func Shortcut(name string) (string, error) {
	if name != filepath.Base(name) || name[0] == '.' {
		return "", errors.New("no name")
	}
	dirs, err := OfUser()
	return filepath.Join(dirs.State, "names", name), err
}

// Environ returns this process's variables, for a berth that starts in another directory.
func Environ() []string {
	env := os.Environ()
	if dir := os.Getenv("BERTH_HOME"); dir != "" && !filepath.IsAbs(dir) {
		dir, _ = filepath.Abs(dir)
		// Of two, a program would take the first.
		env = append(slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "BERTH_HOME=") }), "BERTH_HOME="+dir)
	}
	return env
}

func makeDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("cannot keep berth's state: %w; set BERTH_HOME to a directory that you can write", err)
	}
	return nil
}

// XDGDirs returns the directories that are used without $BERTH_HOME.
func XDGDirs(home string) Dirs {
	return Dirs{
		State:  filepath.Join(EnvDir("XDG_STATE_HOME", home, ".local/state"), "berth"),
		Config: filepath.Join(EnvDir("XDG_CONFIG_HOME", home, ".config"), "berth"),
	}
}

// EnvDir returns the variable's value if that is an absolute path, and
// otherwise fallback in home.
func EnvDir(variable, home, fallback string) string {
	if dir := os.Getenv(variable); filepath.IsAbs(dir) {
		return filepath.Clean(dir)
	}
	return filepath.Join(home, fallback)
}

// ProjectPath returns the directory that belongs to the project at root.
func (d Dirs) ProjectPath(root string) string {
	name := strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z' {
			return r
		}
		return -1
	}, filepath.Base(root))
	return filepath.Join(d.State, "projects", name[:min(len(name), 24)]+"-"+Digest(root))
}

// Project makes the directory of the project at root, and returns its real path.
func (d Dirs) Project(root string) (string, error) {
	dir := d.ProjectPath(root)
	if err := makeDir(dir); err != nil {
		return "", err
	}
	return fspath.Resolve(dir).Path, nil
}

// Digest returns a file name that stands for text.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:10])
}

// WriteFile replaces a file so that a crash leaves the old content or the new.
func WriteFile(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
	}
	return err
}

// ErrLocked says that another process holds a lock.
var ErrLocked = errors.New("locked by another process")

// TryLock opens path with the given extra flags and locks it, until every copy
// of the descriptor is closed or Unlock is called.
func TryLock(path string, flags int) (*os.File, error) {
	// Opened by hand, since os.OpenFile starts the poller for nothing.
	fd, err := syscall.Open(path, flags|syscall.O_RDWR|syscall.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	if err := syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = syscall.Close(fd)
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		return nil, &os.PathError{Op: "lock", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// Unlock frees a lock, whoever else has the descriptor, and closes f.
func Unlock(f *os.File) {
	_ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN)
	_ = f.Close()
}
