package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/berth-sh/berth/internal/version"
)

// source is the tree that is being built.
type source struct {
	version.Build
	root string
	// time is the commit's, and is given to every file.
	time time.Time
}

var releaseName = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

// readSource describes the module around the current directory. name, unless empty, is its version.
func readSource(name string) (s source, err error) {
	if name != "" && !releaseName.MatchString(name) {
		return s, fmt.Errorf("-version: want one such as v0.1.0 or v0.2.0-rc.1, and not %q", name)
	}
	goMod, err := output(exec.Command("go", "env", "GOMOD"))
	if err != nil {
		return s, err
	}
	s.root, s.time = filepath.Dir(goMod), time.Unix(0, 0)
	if _, err := os.Stat(filepath.Join(s.root, "cmd", "berth")); err != nil {
		return s, errors.New("run this in berth's source")
	}
	// Without a .git of its own, git would tell of some repository around it.
	if _, absent := os.Stat(filepath.Join(s.root, ".git")); absent == nil {
		err = s.readHistory()
	}
	s.Version = cmp.Or(name, s.Version, version.Unknown)
	return s, err
}

func (s *source) readHistory() (err error) {
	git := func(args ...string) (out string) {
		if err == nil {
			out, err = output(exec.Command("git", append([]string{"-C", s.root}, args...)...))
		}
		return out
	}
	head := git("log", "-1", "--no-show-signature", "--format=%H %ct")
	changes := git("status", "--porcelain", "--untracked-files=normal")
	tags := git("tag", "--points-at", "HEAD", "--sort=version:refname")
	if err != nil {
		return err
	}
	commit, when, _ := strings.Cut(head, " ")
	seconds, err := strconv.ParseInt(when, 10, 64)
	if err != nil {
		return fmt.Errorf("git describes the commit as %q", head)
	}
	s.Commit, s.Modified, s.time = commit, changes != "", time.Unix(seconds, 0)
	s.Version = fmt.Sprintf("v0.0.0-%s-%.12s", s.time.UTC().Format("20060102150405"), commit)
	for tag := range strings.FieldsSeq(tags) {
		// A candidate's tag sorts after that of the release which it became.
		if releaseName.MatchString(tag) && !strings.HasPrefix(tag, s.Version+"-") {
			s.Version = tag
		}
	}
	return nil
}

// output runs cmd, and returns what it prints without the space around it.
func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, bytes.TrimSpace(stderr.Bytes()))
	}
	return strings.TrimSpace(string(out)), nil
}
