package testhost

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/state"
)

// These are taken before any test has changed HOME or its directory.
var (
	startEnv      = slices.Clip(os.Environ())
	startDir, _   = os.Getwd()
	startCache, _ = os.UserCacheDir()
)

// moduleRoot returns the clone that this process was started in.
func moduleRoot() (string, error) {
	for dir := startDir; len(dir) > 1; dir = filepath.Dir(dir) {
		if fspath.IsDir(filepath.Join(dir, "cmd", "berth")) {
			return dir, nil
		}
	}
	return "", fmt.Errorf("%s is not in a clone of berth", startDir)
}

// lockDir makes dir, and waits until no other process works in it.
func lockDir(dir string) (unlock func(), err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(f.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return func() { state.Unlock(f) }, nil
}

// BuildGuest builds a static berth, once for each process, and returns the path of a
// file named "berth". If root built it, every user can run it.
func BuildGuest() (string, error) { return guestOnce() }

var guestOnce = sync.OnceValues(func() (string, error) { return buildProgram("berth") })

// buildProgram builds one of cmd/ into a directory of its own, since berth takes plugins from beside itself.
func buildProgram(name string) (string, error) {
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	cache := startCache
	if os.Geteuid() == 0 {
		cache = "/var/cache"
	}
	dir := filepath.Join(cache, "berth-guests", state.Digest(root+"/"+name))
	unlock, err := lockDir(dir)
	if err != nil {
		return "", err
	}
	defer unlock()

	// go links nothing if its last output is up to date. Other processes may be
	// using the program, so that is replaced in one step.
	built, next, program := dir+"/built", dir+"/next", dir+"/"+name
	build := exec.Command("go", "build", "-race=false", "-buildvcs=false", "-ldflags=-s", "-o", built, "./cmd/"+name)
	build.Dir, build.Env = root, append(startEnv, "CGO_ENABLED=0") //nolint:gocritic // clipped
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", name, err, out)
	}
	_ = os.Remove(next)
	return program, errors.Join(os.Link(built, next), os.Rename(next, program))
}

// PluginVariable is set, to the directory that it is installed in, when a test's program is to act as a plugin.
const PluginVariable = "BERTH_TEST_PLUGIN"

// InstallAsPlugin makes this program the plugin with a name in dir. The race detector then watches that too.
func InstallAsPlugin(dir, name string) error {
	self, err := os.Executable()
	if err == nil {
		err = os.MkdirAll(dir, 0o755)
	}
	if err != nil {
		return err
	}
	// A file that is being written cannot be executed, and a fork could inherit this one's descriptor.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	script := fmt.Sprintf("#!/bin/sh\n%s=%q GORACE=atexit_sleep_ms=0 exec %q \"$@\"\n", PluginVariable, dir, self)
	return os.WriteFile(dir+"/berth-provider-"+name, []byte(script), 0o755)
}

// Guest is BuildGuest for a test.
func Guest(tb testing.TB) string {
	tb.Helper()
	path, err := BuildGuest()
	if err != nil {
		tb.Fatal(err)
	}
	return path
}
