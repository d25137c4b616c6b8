package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestArchiveDependsOnlyOnNamesAndContents(t *testing.T) {
	build := func(mode os.FileMode, written time.Time, names ...string) []byte {
		dir := t.TempDir()
		var files []file
		for i, name := range names {
			f := file{name: name, from: fmt.Sprint(dir, "/", i), executable: strings.HasPrefix(name, "bin/")}
			ok(t, errors.Join(os.WriteFile(f.from, []byte(name), mode), os.Chtimes(f.from, written, written)))
			files = append(files, f)
		}
		ok(t, writeArchive(dir+"/out", files, time.Unix(1000, 0)))
		data, err := os.ReadFile(dir + "/out")
		ok(t, err)
		return data
	}
	data := build(0o600, time.Now(), "share/z", "bin/a")
	if !bytes.Equal(data, build(0o755, time.Unix(5, 0), "bin/a", "share/z")) {
		t.Error("the order, modes or times of the files have changed the archive")
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	ok(t, err)
	var got []string
	for archive := tar.NewReader(unzipped); ; {
		h, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		ok(t, err)
		got = append(got, fmt.Sprintf("%s %o %d:%d%s %d", h.Name, h.Mode, h.Uid, h.Gid, h.Uname, h.ModTime.Unix()))
	}
	if want := []string{"bin/a 755 0:0 1000", "share/z 644 0:0 1000"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestMistakesAreRefusedBeforeAnyBuild(t *testing.T) {
	errOf := func(_ []platform, err error) error { return err }
	_, badVersion := readSource("1.0 beta")
	for want, err := range map[string]error{
		`not for "windows/amd64"`: errOf(parseTargets("linux/amd64,windows/amd64")),
		`not for "linux"`:         errOf(parseTargets("linux")),
		"name a platform":         errOf(parseTargets("")),
		`not "riscv64"`:           errOf(parseGuests("riscv64")),
		`not "1.0 beta"`:          badVersion,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestEachPlatformGetsTheGuestsThatItIsNot(t *testing.T) {
	guests, err := parseGuests("arm64,amd64")
	ok(t, err)
	b := &builder{work: t.TempDir(), guests: guests}
	// What is there counts as built.
	for _, p := range []string{"linux-amd64", "linux-arm64", "darwin-arm64"} {
		ok(t, errors.Join(os.WriteFile(b.work+"/"+berth+"-"+p, nil, 0o600), os.WriteFile(b.work+"/"+plugin+"-"+p, nil, 0o600)))
	}
	for target, want := range map[platform][]string{
		{"linux", "amd64"}:  {"berth berth-linux-amd64", plugin + " " + plugin + "-linux-amd64", "berth-linux-arm64 berth-linux-arm64"},
		{"darwin", "arm64"}: {"berth berth-darwin-arm64", plugin + " " + plugin + "-darwin-arm64", "berth-linux-amd64 berth-linux-amd64", "berth-linux-arm64 berth-linux-arm64"},
	} {
		files, err := b.programs(target)
		ok(t, err)
		var got []string
		for _, f := range files {
			got = append(got, strings.TrimPrefix(f.name, "bin/")+" "+strings.TrimPrefix(f.from, b.work+"/"))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
}

func TestOnlyTheManualIsTakenFromDocs(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"policy.md", "examples/plugin", "doc.go", "pages_test.go", ".policy.md.swp", ".obsidian/app.json"} {
		ok(t, errors.Join(os.MkdirAll(filepath.Dir(dir+"/"+name), 0o700), os.WriteFile(dir+"/"+name, nil, 0o600)))
	}
	files, err := filesIn(dir, "docs")
	ok(t, err)
	if len(files) != 2 || files[0].name != "docs/examples/plugin" || files[1].name != "docs/policy.md" {
		t.Errorf("got %v", files)
	}
}
