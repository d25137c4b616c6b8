// Command release builds berth's archives and their checksums, or installs its programs.
//
//	go run ./release -version v0.1.0
//
// The same source, flags and release of Go give the same bytes.
package main

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run() error {
	out := flag.String("out", "dist", "write the archives and "+sumsFile+" to `DIR`")
	name := flag.String("version", "", "call the build `V`, such as v0.1.0 (default the commit's tag, or a name made from the commit)")
	targetList := flag.String("targets", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64", "build an archive for each platform in `LIST`")
	guestList := flag.String("guests", "amd64,arm64", "include the guests for the processors in `LIST`, which may be empty")
	install := flag.String("install", "", "make no archives, and put this host's programs in `DIR`")
	if flag.Parse(); flag.NArg() > 0 {
		return fmt.Errorf("%q is not a flag; see -help", flag.Arg(0))
	}
	if *install != "" {
		*targetList = runtime.GOOS + "/" + runtime.GOARCH
	}
	targets, err := parseTargets(*targetList)
	if err != nil {
		return fmt.Errorf("-targets: %w", err)
	}
	guests, err := parseGuests(*guestList)
	if err != nil {
		return fmt.Errorf("-guests: %w", err)
	}
	src, err := readSource(*name)
	if err != nil {
		return err
	}
	work, err := os.MkdirTemp("", "berth-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work) //nolint:errcheck // all in it has been copied
	b := &builder{source: src, work: work, guests: guests}
	if *install != "" {
		return b.install(targets[0], *install)
	}
	return b.release(targets, *out)
}

// release puts nothing in out until all has been built.
func (b *builder) release(targets []platform, out string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	shared, err := b.shared()
	if err != nil {
		return err
	}
	var made []file
	for _, target := range targets {
		programs, err := b.programs(target)
		if err != nil {
			return err
		}
		notices, err := b.notices(target)
		if err != nil {
			return err
		}
		name := fmt.Sprintf("berth-%s-%s-%s.tar.gz", b.Version, target.os, target.arch)
		archive := file{name: name, from: filepath.Join(b.work, name)}
		if err := writeArchive(archive.from, append(append(programs, notices), shared...), b.time); err != nil {
			return err
		}
		made = append(made, archive)
	}
	sums := file{name: sumsFile, from: filepath.Join(b.work, sumsFile)}
	if err := writeSums(sums.from, made); err != nil {
		return err
	}
	return deliver(append(made, sums), out)
}

func (b *builder) install(host platform, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	programs, err := b.programs(host)
	if err != nil {
		return err
	}
	return deliver(programs, dir)
}
