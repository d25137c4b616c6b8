package guestbin

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/testhost"
)

const here = runtime.GOARCH

var elsewhere = map[string]string{"amd64": "arm64", "arm64": "amd64"}[here]

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// install returns a directory with berth, and with a copy that says that it is for the
// other processor. Nothing leads to it yet.
func install(t *testing.T) string {
	dir := fspath.Resolve(t.TempDir()).Path
	put(t, dir+"/berth", func([]byte) {})
	put(t, dir+"/berth-linux-"+elsewhere, func(b []byte) { binary.LittleEndian.PutUint16(b[18:], uint16(machines[elsewhere])) })
	t.Setenv(Variable, "")
	t.Setenv("PATH", t.TempDir())
	return dir
}

func put(t *testing.T, path string, change func([]byte)) {
	data, err := os.ReadFile(testhost.Guest(t))
	ok(t, err)
	change(data)
	ok(t, os.WriteFile(path, data, 0o755))
}

func finds(t *testing.T, setting, arch, want string) {
	t.Helper()
	if got, err := Find(setting, arch); got != want || err != nil {
		t.Errorf("%s in %q: got %q, %v; want %q", arch, setting, got, err, want)
	}
}

func TestSettingComesBeforeTheVariableAndThatBeforeThePath(t *testing.T) {
	dir, bin, guest := install(t), t.TempDir(), testhost.Guest(t)
	ok(t, os.Symlink(dir+"/berth", bin+"/berth"))
	t.Setenv("PATH", bin)
	finds(t, "", here, dir+"/berth")
	finds(t, "", elsewhere, dir+"/berth-linux-"+elsewhere)

	t.Setenv(Variable, guest)
	finds(t, "", here, guest)
	finds(t, dir, here, dir+"/berth")
	finds(t, dir, elsewhere, dir+"/berth-linux-"+elsewhere)
}

func TestUnfitGuestSaysWhyAndHowToGetOne(t *testing.T) {
	dir, empty := install(t), t.TempDir()
	put(t, dir+"/dynamic", func(b []byte) {
		binary.LittleEndian.PutUint32(b[binary.LittleEndian.Uint64(b[32:]):], uint32(elf.PT_INTERP))
	})
	ok(t, os.WriteFile(dir+"/script", []byte("#!/bin/sh\n"), 0o755))
	self, err := os.Executable()
	ok(t, err)
	for setting, want := range map[string]string{
		"":                                "there is no berth-linux-" + here + " in ",
		empty:                             "there is no berth-linux-" + here + " in " + empty,
		dir + "/berth-linux-" + elsewhere: "is for another processor",
		dir + "/dynamic":                  "is linked dynamically",
		dir + "/script":                   dir + "/script is not berth",
		self:                              self + " is not berth",
		dir + "/absent":                   dir + "/absent does not exist",
	} {
		if _, err := Find(setting, here); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "install.sh") {
			t.Errorf("%q: got %v, want %q", setting, err, want)
		}
	}
}

func TestUnknownProcessorIsUnsupported(t *testing.T) {
	if _, err := Find("", "riscv64"); !errors.Is(err, errors.ErrUnsupported) {
		t.Fatal(err)
	}
}
