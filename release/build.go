package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const (
	berth  = "berth"
	plugin = "berth-provider-kubernetes"
	docDir = "share/doc/berth"
)

// builder makes the files of a release in work.
type builder struct {
	source
	work   string
	guests []platform
}

// goFor returns a go command whose result depends on none of the user's settings. Those that
// say where modules and caches are still count.
func (b *builder) goFor(p platform, args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Dir = b.root
	cmd.Env = append(os.Environ(), "GOOS="+p.os, "GOARCH="+p.arch, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0", "GOFIPS140=off", "GOWORK=off",
		"GOEXPERIMENT=,", // go would take an empty one from its own file
		"GOFLAGS=-trimpath -buildvcs=false -gcflags=all=-dwarf=false")
	return cmd
}

// program builds one of cmd/, unless it has already.
func (b *builder) program(name string, p platform) (string, error) {
	built := filepath.Join(b.work, name+"-"+p.os+"-"+p.arch)
	if _, err := os.Stat(built); err == nil {
		return built, nil
	}
	fmt.Fprintf(os.Stderr, "building %s for %s\n", name, p)
	_, err := output(b.goFor(p, "build", "-ldflags=-s "+b.LinkerFlag(), "-o", built, "./cmd/"+name))
	return built, err
}

// programs returns all that goes in bin/, where berth looks for the others beside itself.
func (b *builder) programs(target platform) (files []file, err error) {
	add := func(as, name string, p platform) {
		if err == nil {
			f := file{name: "bin/" + as, executable: true}
			f.from, err = b.program(name, p)
			files = append(files, f)
		}
	}
	add(berth, berth, target)
	add(plugin, plugin, target)
	for _, guest := range b.guests {
		if guest != target { // on Linux, berth is its own guest
			add(berth+"-linux-"+guest.arch, berth, guest)
		}
	}
	return files, err
}

// shared returns the files that are the same for every platform.
func (b *builder) shared() ([]file, error) {
	generated := filepath.Join(b.work, "share")
	if _, err := output(b.goFor(platform{runtime.GOOS, runtime.GOARCH}, "run", "./release/share", generated, b.Version, b.time.UTC().Format(time.DateOnly))); err != nil {
		return nil, err
	}
	files, err := filesIn(generated, "share")
	if err != nil {
		return nil, err
	}
	for _, name := range []string{"LICENSE", "README.md"} {
		files = append(files, file{name: path.Join(docDir, name), from: filepath.Join(b.root, name)})
	}
	docs, err := filesIn(filepath.Join(b.root, "docs"), path.Join(docDir, "docs"))
	return append(files, docs...), err
}

// filesIn returns those below dir, named as if that were at prefix. It leaves out what editors hide there,
// and the manual's own tests.
func filesIn(dir, prefix string) (files []file, _ error) {
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.Contains("/"+name, "/.") || path.Ext(name) == ".go" {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			files = append(files, file{name: path.Join(prefix, name), from: filepath.Join(dir, name), executable: info.Mode()&0o100 != 0})
		}
		return err
	})
	return files, err
}
