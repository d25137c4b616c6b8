package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
)

var diskFull = regexp.MustCompile(`(?i)no space left on device|disk is full`)

// disk does every chore while the state, the project or /tmp has little or no room, and again once it has.
func disk(w *world) error {
	var h *household
	if err := step(func(ctx context.Context) (err error) { h, err = w.newHousehold(ctx); return err }); err != nil {
		return err
	}
	chores, rounds := slices.Concat(clientChores, sessionChores, apiChores), w.scaled(42, 1)
	h.recover("before any disk is full", chores, w.random(-2))
	var outcomes tally
	for round := 0; round < rounds && !w.givenUp(); round++ {
		r := w.random(round)
		// Each combination of the three lacks bytes and then inodes, with none at all the first time round.
		var full []string
		for i, dir := range w.disks() {
			if (7-round%7)>>i&1 == 1 {
				full = append(full, dir)
			}
		}
		fill, unit, room := fillBytes, "bytes", upTo(r, 19)
		if round/7%2 == 1 {
			fill, unit, room = fillInodes, "inodes", upTo(r, 5)
		}
		room *= min(round/14, 1)
		when := fmt.Sprintf("with %d %s free in %s", room, unit, strings.ReplaceAll(strings.Join(full, " and "), w.home(), "~"))
		if err := h.history.change(r); err != nil {
			return err
		}
		for _, i := range r.Perm(len(chores)) {
			for _, dir := range full {
				if err := fill(dir, room); err != nil {
					return err
				}
			}
			h.attempt(when, diskFull, &outcomes, chores[i], h.cli, r)
		}
		for _, dir := range full {
			if err := os.RemoveAll(dir + ballast); err != nil {
				return err
			}
		}
		h.recover("after a time "+when, chores, r)
	}
	w.figure("rounds", "%d, with %d kinds of call", rounds, len(chores))
	w.figure("calls meanwhile", "%v", &outcomes)
	if outcomes.counts[namedCause] == 0 {
		return errors.Join(errors.New("no call has met a full disk"), h.close())
	}
	return h.close()
}

const ballast = "/ballast"

// fillBytes leaves dir's file system so many bytes, rounded down to its blocks.
func fillBytes(dir string, room int) error {
	f, err := os.OpenFile(dir+ballast, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	// Again if berth has meanwhile taken some of the room.
	return eventually(patience, func() error {
		var disk unix.Statfs_t
		var file unix.Stat_t
		if err := errors.Join(unix.Fstatfs(int(f.Fd()), &disk), unix.Fstat(int(f.Fd()), &file)); err != nil {
			return err
		}
		size := file.Size + (int64(disk.Bavail)-int64(room)/disk.Bsize)*disk.Bsize
		if size <= file.Size {
			return f.Truncate(max(size, 0))
		}
		return unix.Fallocate(int(f.Fd()), 0, 0, size)
	})
}

// fillInodes leaves dir's file system room for so many files. Without one, not even a directory or a socket can be made.
func fillInodes(dir string, room int) error {
	if err := os.MkdirAll(dir+ballast, 0o700); err != nil {
		return err
	}
	names, err := fspath.Names(dir + ballast)
	path := func(i int) string { return fmt.Sprint(dir, ballast, "/", i) }
	count := len(names)
	for ; err == nil; count++ {
		if err = os.WriteFile(path(count), nil, 0o600); errors.Is(err, unix.ENOSPC) {
			for err = nil; err == nil && room > 0 && count > 0; room, count = room-1, count-1 {
				err = os.Remove(path(count - 1))
			}
			return err
		}
	}
	return err
}
