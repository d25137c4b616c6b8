package compat

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-sh/berth/internal/testhost"
)

// berth's state has absolute paths, and digests of them. So that it can be opened exactly as it
// was written, it is always at savedHome, which a mount namespace provides.
const (
	savedParent = "/srv"
	savedHome   = savedParent + "/ann"
	// realParent is set in that namespace, to the directory that stands for savedParent.
	realParent = "BERTH_TEST_REAL_PARENT"
)

// atSavedHome runs the test again in a process that has an empty savedHome, and there calls body.
func atSavedHome(t *testing.T, flags []string, body func(*user)) {
	if dir := os.Getenv(realParent); dir != "" {
		u := &user{T: t, home: savedHome, env: environ(savedHome, savedParent+"/bin/berth")}
		u.ok(syscall.Mount(dir, savedParent, "", syscall.MS_BIND, ""))
		os.Clearenv() // for the SDK, which runs in this process
		for _, entry := range u.env {
			name, value, _ := strings.Cut(entry, "=")
			u.ok(os.Setenv(name, value))
		}
		u.ok(os.MkdirAll(savedHome+"/app", 0o755))
		body(u)
		return
	}
	dir := testhost.Dir(t)
	program, err := os.ReadFile(testhost.Guest(t))
	if err := errors.Join(err, os.Mkdir(dir+"/bin", 0o755), os.WriteFile(dir+"/bin/berth", program, 0o755)); err != nil {
		t.Fatal(err)
	}
	pattern := "^" + strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^") + "$"
	cmd := exec.Command("/proc/self/exe", append([]string{"-test.v", "-test.run=" + pattern}, flags...)...)
	cmd.Env = append(os.Environ(), realParent+"="+dir, "GORACE=atexit_sleep_ms=0")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	out, err := cmd.CombinedOutput()
	if cmd.Process == nil {
		testhost.Missing(t, "a mount namespace: %v", err)
	} else if err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")) {
		t.Fatalf("%v\n%s", err, out)
	}
}

// pack returns the home as a compressed tar file, with no owners and no sockets. It also leaves out
// git's sample hooks, and the copy of this host's certificates that a machine makes at each start.
func (u *user) pack() (packed, plain []byte) {
	var tarred, zipped bytes.Buffer
	archive, home := tar.NewWriter(&tarred), os.DirFS(u.home)
	u.ok(fs.WalkDir(home, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSocket || entry.Name() == "bundle.pem" || strings.HasSuffix(name, ".sample") {
			return err
		}
		info, err := entry.Info()
		u.ok(err)
		target, _ := fs.ReadLink(home, name) // empty for all but links
		header, err := tar.FileInfoHeader(info, target)
		u.ok(err)
		header.Name, header.Uid, header.Gid, header.Uname, header.Gname = name, 0, 0, "", ""
		if u.ok(archive.WriteHeader(header)); entry.Type().IsRegular() {
			data, err := fs.ReadFile(home, name)
			u.ok(err)
			_, err = archive.Write(data)
			u.ok(err)
		}
		return nil
	}))
	u.ok(archive.Close())
	zipper := gzip.NewWriter(&zipped)
	_, err := zipper.Write(tarred.Bytes())
	u.ok(errors.Join(err, zipper.Close()))
	return zipped.Bytes(), tarred.Bytes()
}

func (u *user) unpack(packed []byte) {
	cmd := u.command("tar -xzp --no-same-owner --warning=no-timestamp -C ~")
	cmd.Stdin = bytes.NewReader(packed)
	if out, err := cmd.CombinedOutput(); err != nil {
		u.Fatalf("%v\n%s", err, out)
	}
}

// stopMachines ends the processes of all that the user has.
func (u *user) stopMachines() {
	for _, m := range decode[[]struct{ Name, State string }](u, u.sh("berth ls --json")) {
		if m.State == "running" {
			u.sh("berth stop " + m.Name)
		}
	}
}
