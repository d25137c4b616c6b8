package berth_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/fstest"
	"testing/iotest"

	"github.com/berth-sh/berth"
)

func TestFilesOfEverySize(t *testing.T) {
	onEachMachine(t, func(s *site, m *berth.Machine) {
		const name = "a b#é%41?"
		for _, size := range []int{2 << 20, 1<<20 + 64<<10, 64 << 10, 1, 0} {
			data := noise(size)
			s.ok(m.WriteFile(s.ctx, name, data))
			equal(s, s.get(name), string(data))
			equal(s, string(must(m.ReadFile(s.ctx, s.path(name)))), string(data))

			var chunks [][]byte
			for chunk, err := range m.Chunks(s.ctx, name) {
				s.ok(err)
				equal(s, len(chunk) > 0, true)
				chunks = append(chunks, chunk)
			}
			equal(s, string(slices.Concat(chunks...)), string(data))
		}
	})
}

func TestCreateAndOpen(t *testing.T) {
	onEachMachine(t, func(s *site, m *berth.Machine) {
		data := noise(2 << 20)
		w := must(m.Create(s.ctx, "file"))
		for part := range slices.Chunk(data, 30_000) {
			must(w.Write(part))
		}
		s.ok(w.Close())
		s.is(errOf(w.Write(data)), fs.ErrClosed)

		f := must(m.Open(s.ctx, "file"))
		var got bytes.Buffer
		must(io.CopyN(&got, f, 10))
		must(f.WriteTo(&got))
		equal(s, got.String(), string(data))

		part := make([]byte, 3<<19)
		n, err := f.ReadAt(part, 3<<18)
		s.is(err, io.EOF)
		equal(s, string(part[:n]), string(data[3<<18:]))
		equal(s, must(f.Seek(-5, io.SeekEnd)), int64(len(data)-5))
		equal(s, string(must(io.ReadAll(f))), string(data[len(data)-5:]))

		s.put("file", []byte("other"))
		must(f.Seek(0, io.SeekStart))
		_ = as[*fs.PathError](s, errOf(f.Read(part)))
		s.ok(f.Close())
		s.is(errOf(f.Read(part)), fs.ErrClosed)
		s.is(f.Close(), fs.ErrClosed)
	})
}

func TestHandlesAreFreed(t *testing.T) {
	onEachMachine(t, func(s *site, m *berth.Machine) {
		s.put("file", []byte("text"))
		for range 129 {
			for _, err := range m.Chunks(s.ctx, "file") {
				s.ok(err)
			}
			for _, err := range m.Chunks(s.ctx, "file") {
				s.ok(err)
				break
			}
			f, err := m.Open(s.ctx, "file")
			s.ok(err)
			must(io.ReadAll(f))

			ctx, cancel := context.WithCancel(s.ctx)
			f, w := must(m.Open(ctx, "file")), must(m.Create(ctx, "new"))
			go cancel()
			_, _ = m.Open(ctx, "file")
			<-ctx.Done()
			s.is(errOf(f.Read(make([]byte, 1))), context.Canceled)
			s.is(errOf(w.Write([]byte{1})), context.Canceled)
		}
		var all sync.WaitGroup
		for range 300 {
			all.Go(func() {
				if _, err := m.ReadFile(s.ctx, "file"); err != nil {
					s.Error(err)
				}
			})
		}
		all.Wait()
	})
}

func TestFileErrors(t *testing.T) {
	onEachMachine(t, func(s *site, m *berth.Machine) {
		s.put("dir/file", nil)
		s.ok(syscall.Mkfifo(s.path("fifo"), 0o600))
		_, err := m.ReadFile(s.ctx, "missing")
		equal(s, err.Error(), "read missing: no such file or directory")
		equal(s, os.IsNotExist(err), true)
		for _, err := range m.Chunks(s.ctx, "missing") {
			s.is(err, fs.ErrNotExist)
		}
		s.is(errOf(m.Lstat(s.ctx, "missing")), fs.ErrNotExist)
		s.is(errOf(m.Stat(s.ctx, "")), fs.ErrNotExist)
		s.is(errOf(m.ReadDir(s.ctx, "dir/file")), syscall.ENOTDIR)
		s.is(m.WriteFile(s.ctx, "missing/file", nil), fs.ErrNotExist)
		s.is(m.WriteFile(s.ctx, "dir", nil), syscall.EISDIR)
		s.is(m.MkdirAll(s.ctx, "dir/file"), fs.ErrExist)
		s.is(m.Remove(s.ctx, "missing"), fs.ErrNotExist)
		s.is(m.Remove(s.ctx, "dir"), syscall.ENOTEMPTY)
		s.is(m.RemoveAll(s.ctx, "dir/."), syscall.EINVAL)
		s.ok(m.RemoveAll(s.ctx, ""))
		_ = as[*fs.PathError](s, errOf(m.ReadFile(s.ctx, "fifo")))
		_ = as[*fs.PathError](s, errOf(m.ReadFile(s.ctx, "dir")))

		s.ok(m.MkdirAll(s.ctx, "dir/a/b"))
		s.ok(m.Remove(s.ctx, "dir/a/b"))
		s.ok(m.RemoveAll(s.ctx, "dir"))
		s.ok(m.RemoveAll(s.ctx, "dir"))
		s.is(errOf(os.Stat(s.path("dir"))), fs.ErrNotExist)
	})
}

func TestFS(t *testing.T) {
	onEachMachine(t, func(s *site, m *berth.Machine) {
		names := []string{"a", "dir/b", "dir/deep/c d", ".hidden"}
		for i, name := range names {
			s.put("tree/"+name, noise(5*i))
		}
		s.ok(os.Symlink("a", s.path("tree/link")))
		s.ok(os.Symlink("..", s.path("tree/dir/up")))
		s.ok(fstest.TestFS(m.FS(s.ctx, "tree"), names...))
		equal(s, as[*fs.PathError](s, errOf(m.FS(s.ctx, "tree").Open("missing"))).Path, "missing")

		s.ok(os.Symlink("nowhere", s.path("tree/dangling")))
		equal(s, must(m.Lstat(s.ctx, "tree/dir/up/dangling")).Mode().Type(), fs.ModeSymlink)
		s.is(errOf(m.Lstat(s.ctx, "tree/dir/up/missing")), fs.ErrNotExist)
	})
}

func TestCallsThatOnlyBerthHas(t *testing.T) {
	onEachMachine(t, func(s *site, m *berth.Machine) {
		s.put("old", nil)
		const mode = 0o750 | fs.ModeSticky
		for _, err := range []error{
			m.Rename(s.ctx, "old", "new"), m.Chmod(s.ctx, "new", mode), m.Symlink(s.ctx, "new", "link"),
			errOf(m.Readlink(s.ctx, "link")), m.WriteFileAtomic(s.ctx, "fresh", nil),
		} {
			if s.isBerth {
				s.ok(err)
			} else {
				s.is(err, errors.ErrUnsupported)
			}
		}
		if !s.isBerth {
			return
		}
		s.is(m.Symlink(s.ctx, "new", "link"), fs.ErrExist)
		s.is(m.Rename(s.ctx, "old", "new"), fs.ErrNotExist)
		for _, data := range [][]byte{noise(10), noise(8<<20 + 1)} {
			before := must(os.Stat(s.path("new")))
			s.ok(m.WriteFileAtomic(s.ctx, "link", data))
			equal(s, s.get("new"), string(data))
			equal(s, os.SameFile(before, must(os.Stat(s.path("new")))), false)
			equal(s, must(m.Stat(s.ctx, "link")).Mode(), mode)
			equal(s, must(m.Readlink(s.ctx, "link")), "new")
			equal(s, len(must(m.ReadDir(s.ctx, "."))), 3)
		}
	})
}

func TestWriteFileAtomicFromKeepsTheOldFileIfItsSourceFails(t *testing.T) {
	s := newSite(t, true)
	m := s.dial(s.listen(), berth.DialOptions{})
	s.ok(m.WriteFileAtomicFrom(s.ctx, "f", bytes.NewReader([]byte("old"))))
	s.is(m.WriteFileAtomicFrom(s.ctx, "f", io.MultiReader(bytes.NewReader(noise(1000)), iotest.ErrReader(io.ErrNoProgress))), io.ErrNoProgress)
	equal(s, s.get("f"), "old")
	equal(s, len(must(os.ReadDir(s.dir))), 1)
}

func TestAtomicWriteReplacesOnlyFiles(t *testing.T) {
	s := newSite(t, true)
	m := s.dial(s.listen(), berth.DialOptions{})
	s.ok(syscall.Mkfifo(s.path("fifo"), 0o600))
	s.ok(os.Symlink("nowhere", s.path("link")))
	for _, name := range []string{"fifo", "link"} {
		for _, size := range []int{1, 8<<20 + 1} {
			equal(s, as[*fs.PathError](s, m.WriteFileAtomic(s.ctx, name, make([]byte, size))).Path, name)
			equal(s, must(os.Lstat(s.path(name))).Mode().IsRegular(), false)
		}
	}
}

// Until then, a program in the file cannot be run.
func TestWriteFileWaitsForTheClose(t *testing.T) {
	s := newSite(t, true)
	server := s.start("--listen", "stdio")
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	r, w := io.Pipe()
	go func() {
		_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
			if bytes.Contains(data, []byte(`"fs/close"`)) {
				cancel()
				return len(data), nil
			}
			return server.Stdin.Write(data)
		}), r)
		_ = server.Stdin.Close()
	}()
	m := must(berth.Connect(s.ctx, duplex{server.Stdout, w}, berth.DialOptions{}))
	defer func() { s.ok(m.Close()) }()
	s.is(m.WriteFile(ctx, "file", noise(1<<20+1)), context.Canceled)
}
