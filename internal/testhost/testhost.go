// Package testhost helps tests find what they need on the machine.
package testhost

import (
	"os"
	"testing"

	"github.com/berth-sh/berth/internal/fspath"
)

// Missing skips a test that this machine cannot run, and fails it in CI.
func Missing(tb testing.TB, format string, args ...any) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatalf("missing in CI: "+format, args...)
	}
	tb.Skipf("missing: "+format, args...)
}

// Scratch makes a directory that every user can enter and that, unlike /tmp, a
// sandbox can see. The caller removes it.
func Scratch() (string, error) {
	parent := "/var/cache"
	if os.Geteuid() != 0 {
		var err error
		if parent, err = os.UserCacheDir(); err != nil {
			return "", err
		}
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(parent, "berth-test-")
	if err != nil {
		return "", err
	}
	return fspath.Resolve(dir).Path, os.Chmod(dir, 0o755)
}

// Dir is Scratch for one test, which removes it at the end.
func Dir(tb testing.TB) string {
	tb.Helper()
	dir, err := Scratch()
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := fspath.RemoveTree(dir); err != nil {
			tb.Error(err)
		}
	})
	return dir
}
