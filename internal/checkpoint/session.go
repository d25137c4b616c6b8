package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/berth-sh/berth/internal/livetree"
	"github.com/berth-sh/berth/internal/state"
)

// session is one call's turn at the store and the tree.
type session struct {
	*store
	history *History
	client  *livetree.Client
	// root is empty until the tree has been listed for the first time.
	root string
	// checked is as in a record, for the last scan.
	checked bool
}

// exists reports whether a checkpoint may have been taken.
func (h *History) exists() bool {
	_, err := os.Lstat(filepath.Join(h.Dir, databaseFile))
	return !errors.Is(err, fs.ErrNotExist)
}

// withStore runs work while no other call, in any process, has the store.
func (h *History) withStore(ctx context.Context, work func(*store) error) (err error) {
	defer func() {
		if err != nil {
			err = cmp.Or(ctx.Err(), explain(h.Dir, err))
		}
	}()
	held, err := lock(ctx, h.Dir)
	if err != nil {
		return err
	}
	defer state.Unlock(held)
	s, err := openStore(h.Dir)
	if err != nil {
		return err
	}
	defer s.close()
	return work(s)
}

func (h *History) withTree(ctx context.Context, changes bool, work func(*session) error) error {
	return h.withStore(ctx, func(s *store) error {
		root, err := os.ReadFile(filepath.Join(h.Dir, rootFile))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		conn, finish, err := h.Connect(ctx, string(root), changes)
		if err != nil {
			return err
		}
		defer finish()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		if err := work(&session{store: s, history: h, client: livetree.NewClient(conn), root: string(root)}); err != nil {
			return err
		}
		_ = s.tidy(time.Now()) // the work is done, and the next call tries again
		return nil
	})
}

// scan stores the tree as it is now, with the paths in also even if they are ignored.
func (s *session) scan(also []string) (*scan, error) {
	quiet := func() bool { return s.history.Guard != nil && !s.history.Guard.Owed() }
	s.checked = quiet()
	listed, err := s.client.List(also)
	if err == nil && s.root == "" {
		s.root, err = listed.Root, state.WriteFile(filepath.Join(s.dir, rootFile), []byte(listed.Root))
	}
	if err != nil {
		return nil, err
	}
	c, err := s.take(s.client, listed)
	s.checked = s.checked && quiet()
	return c, err
}

func (s *session) save(c *scan, message string, undoing int) (record, error) {
	r := record{
		time: time.Now().UnixNano(), message: message, undoing: undoing,
		tree: c.tree, hidden: c.Hidden, hiddenGlobs: c.HiddenGlobs, checked: s.checked,
	}
	r.head, r.hadRepo = s.history.repo().Head()
	err := s.add(&r)
	return r, err
}

// purpose is what a comparison is for.
type purpose uint8

const (
	showing purpose = iota
	rehearsing
	undoing
)

// maxScans is enough for directories that were locked one inside another.
const maxScans = 16

// compare scans again while that brings more of the checkpoint's paths into view.
func (s *session) compare(target record, why purpose) (c *scan, p *plan, err error) {
	var also []string
	tried := map[string]bool{}
	for range maxScans {
		if c, err = s.scan(also); err == nil {
			p, err = s.plan(target, c, why != showing, why != showing && (s.history.Guard == nil || !target.checked))
		}
		if err != nil {
			return nil, nil, err
		}
		locked := slices.DeleteFunc(p.locked, func(step livetree.Step) bool { return why != undoing || tried[step.Path] })
		if also = append(also, p.unseen...); len(p.unseen)+len(locked) == 0 {
			return c, p, nil
		}
		for _, step := range locked {
			tried[step.Path] = true
		}
		if len(locked) > 0 {
			_ = s.client.Apply(locked, nil) // the next plan reports what stays locked
		}
	}
	return nil, nil, errors.New("the tree keeps changing; stop what is writing to it")
}
