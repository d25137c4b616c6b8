package fspath

import (
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// looked returns a directory, and the standing footprint of some work in it.
func looked(t *testing.T) (string, *Footprint) {
	t.Helper()
	dir := Resolve(t.TempDir()).Path
	if !keepsCtimes(dir) {
		t.Skip("no footprint stands on this file system")
	}
	if err := errors.Join(
		os.WriteFile(dir+"/read", []byte("1"), 0o600), os.WriteFile(dir+"/seen", nil, 0o600), os.Symlink("read", dir+"/link"),
	); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		f := new(Footprint)
		f.Record(func() {
			_, _ = ReadFile(dir+"/read", 10)
			for _, name := range []string{"seen", "link", "a", "b", "c", "d"} {
				Exists(dir + "/" + name)
			}
			_ = Lstat(dir+"/seen", new(unix.Stat_t))
		})
		if f.Stands() && contentMark(dir).settled() && f.files[dir] == contentMark(dir) {
			return dir, f
		}
	}
	t.Fatal("the directory never came to stand for its names")
	return "", nil
}

func TestAFootprintFallsWithWhatWasLookedAt(t *testing.T) {
	for name, change := range map[string]func(dir string) error{
		"content": func(dir string) error { return os.WriteFile(dir+"/read", []byte("2"), 0o600) },
		"new":     func(dir string) error { return os.Mkdir(dir+"/a", 0o700) },
		"gone":    func(dir string) error { return os.Remove(dir + "/seen") },
		"mode":    func(dir string) error { return os.Chmod(dir+"/seen", 0o400) },
		"type":    func(dir string) error { return errors.Join(os.Remove(dir+"/link"), os.Mkdir(dir+"/link", 0o700)) },
		"linked": func(dir string) error {
			return errors.Join(os.Rename(dir+"/read", dir+"/moved"), os.Symlink("moved", dir+"/read"))
		},
		"target": func(dir string) error { return errors.Join(os.Remove(dir+"/link"), os.Symlink("seen", dir+"/link")) },
	} {
		t.Run(name, func(t *testing.T) {
			dir, f := looked(t)
			if err := os.WriteFile(dir+"/seen", []byte("unread"), 0o600); err != nil || !f.Stands() {
				t.Fatalf("it fell with what was never read: %v", err)
			}
			if err := change(dir); err != nil || f.Stands() {
				t.Fatalf("it still stands: %v", err)
			}
		})
	}
}
