package docker

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/guestbin"
	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/provider"
)

const (
	passwdFile = "/etc/passwd"
	groupFile  = "/etc/group"
)

// keeper owns the guest's files. Without capabilities not even root can write another user's.
func (p *plan) keeper() int {
	if p.UID == 0 {
		return 1
	}
	return 0
}

// furnish gives a new container the guest, and what its image may lack.
func (e *engine) furnish(ctx context.Context, id string, d *draft) error {
	p := d.plan
	// Docker puts these through the mounts. Podman puts them under the mounts, and
	// at the first start gives each volume the owner and mode of what it covers.
	entries := []entry{newDir(guestDir, 0o755, p.keeper(), 0), newDir(p.home(), 0o700, p.UID, p.GID)}
	for _, dir := range p.privateDirs() {
		entries = append(entries, newDir(dir, 0o755, p.UID, p.GID))
	}
	if p.OwnDir {
		entries = append(entries, newDir(p.Dir, 0o755, p.UID, p.GID))
	}
	if mountAt(p.Share.Mounts, "/tmp").Path == "" {
		entries = append(entries, newDir("/tmp", 0o1777, 0, 0))
	}
	if p.Podman && !p.Online {
		entries = append(entries, newFile("/etc/resolv.conf", 0o644, 0, []byte("nameserver 127.0.0.1\n")))
	}
	accounts, err := e.accounts(ctx, id, d)
	if err != nil {
		return err
	}
	entries = append(entries, accounts...)

	// A process cannot be traced, from its first instruction on, if its user cannot read the program.
	program := newFile("berth", 0o511, p.keeper(), nil)
	if program.content, program.Size, err = guestbin.Loaded(d.guest); err != nil {
		return fmt.Errorf("%s: %w", d.guest.Name(), err)
	}
	inVolume := []entry{program, configFile(p, d.config), newDir("state", 0o700, p.UID, p.GID)}
	if p.Podman {
		if err := e.put(ctx, id, "/", entries...); err != nil {
			return err
		}
		return e.put(ctx, id, guestDir, inVolume...)
	}
	// Docker starts a process for each archive.
	for i := range inVolume {
		inVolume[i].Name = guestDir + "/" + inVolume[i].Name
	}
	return e.put(ctx, id, "/", append(entries, inVolume...)...)
}

func configFile(p *plan, config guestconfig.Config) entry {
	return newFile(provider.ConfigFile, 0o444, p.keeper(), config.Encode())
}

// accounts returns the lists of users and groups that lack the machine's, with it added.
func (e *engine) accounts(ctx context.Context, id string, d *draft) (entries []entry, err error) {
	p := d.plan
	for _, list := range []struct {
		path   string
		number int
		line   string
	}{
		{passwdFile, p.UID, fmt.Sprintf("berth:x:%d:%d::%s:/bin/sh\n", p.UID, p.GID, p.home())},
		{groupFile, p.GID, fmt.Sprintf("berth:x:%d:\n", p.GID)},
	} {
		content, ok, err := e.fileOfImage(ctx, id, d, list.path)
		if err != nil {
			return nil, err
		}
		if text := string(content); ok && !listsNumber(text, list.number) {
			text = strings.TrimLeft(strings.TrimRight(text, "\n")+"\n"+list.line, "\n")
			entries = append(entries, newFile(list.path, 0o644, 0, []byte(text)))
		}
	}
	return entries, nil
}

// fileOfImage is get for a new container. That takes Docker 45 ms, and an image never changes, so the file is kept.
func (e *engine) fileOfImage(ctx context.Context, id string, d *draft, path string) (content []byte, ok bool, _ error) {
	dirs, err := state.OfUser()
	if err != nil || mountAt(d.plan.Share.Mounts, path).Path != "" {
		return e.get(ctx, id, path)
	}
	kept := filepath.Join(dirs.State, "image-files", state.Digest(e.address+"\n"+d.image+"\n"+path))
	if content, err = fspath.ReadFile(kept, maxFile); err == nil && len(content) > 0 {
		return content, true, nil
	}
	if content, ok, err = e.get(ctx, id, path); ok && err == nil && os.MkdirAll(filepath.Dir(kept), 0o700) == nil {
		_ = state.WriteFile(kept, content) // only time is at stake
	}
	return content, ok, err
}

func listsNumber(list string, number int) bool {
	for line := range strings.Lines(list) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == strconv.Itoa(number) {
			return true
		}
	}
	return false
}
