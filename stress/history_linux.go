package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// tree is the content of files, by their paths.
type tree map[string]string

// scramble adds, changes and removes files.
func (t tree) scramble(r *rand.Rand) {
	for i := range 24 {
		name := fmt.Sprintf("d%d/f%d", r.IntN(4), r.IntN(12))
		if delete(t, name); i%4 != 0 {
			t[name] = string(noise(r, upTo(r, 17)))
		}
	}
}

func (t tree) write(dir string) (err error) {
	for name, content := range t {
		err = errors.Join(err, writeFile(dir+"/"+name, []byte(content)))
	}
	return err
}

func readTree(dir string) (tree, error) {
	t := tree{}
	return t, filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		switch {
		case err == nil && e.Name() == ".git":
			return fs.SkipDir
		case err != nil || e.IsDir():
			return err
		}
		content, err := os.ReadFile(path)
		t[strings.TrimPrefix(path, dir+"/")] = string(content)
		return err
	})
}

// history is a project, and the checkpoints of it that berth has acknowledged.
type history struct {
	cli
	saved []checkpoint
	// now is what the project held after the last change.
	now tree
}

type checkpoint struct {
	id    string
	files tree
}

func (w *world) newHistory(name string) (*history, error) {
	dir, err := w.project(name)
	return &history{cli: cli{dir: dir}}, err
}

func (h *history) change(r *rand.Rand) error {
	old, err := readTree(h.dir)
	h.now = maps.Clone(old)
	h.now.scramble(r)
	for name := range old {
		if _, kept := h.now[name]; !kept {
			err = errors.Join(err, os.Remove(h.dir+"/"+name))
		}
	}
	changed := maps.Clone(h.now)
	maps.DeleteFunc(changed, func(name, content string) bool { return old[name] == content })
	return errors.Join(err, changed.write(h.dir))
}

func (h *history) save(ctx context.Context, c cli) error {
	c.dir = h.dir
	out, err := c.output(ctx, "checkpoint")
	if err != nil {
		return err
	}
	return h.acknowledge(out)
}

// acknowledge takes the output of `berth checkpoint`.
func (h *history) acknowledge(out string) error {
	id := strings.TrimSpace(out)
	if _, err := strconv.Atoi(id); err != nil {
		return fmt.Errorf("a checkpoint has the ID %q", out)
	}
	h.saved = append(h.saved, checkpoint{id, h.now})
	return nil
}

func (h *history) undo(ctx context.Context, c cli, to checkpoint) error {
	c.dir = h.dir
	if err := c.run(ctx, "undo", to.id); err != nil {
		return err
	}
	return h.isAt(to)
}

func (h *history) isAt(want checkpoint) (err error) {
	if h.now, err = readTree(h.dir); err != nil || maps.Equal(h.now, want.files) {
		return err
	}
	return fmt.Errorf("lost checkpoint %s: undo gave other content, in %q; want %q", want.id, slices.Sorted(maps.Keys(h.now)), slices.Sorted(maps.Keys(want.files)))
}

// verify goes back to each checkpoint.
func (h *history) verify() (err error) {
	for _, c := range h.saved {
		err = errors.Join(err, step(func(ctx context.Context) error { return h.undo(ctx, h.cli, c) }))
	}
	return err
}
