package execserver

import (
	"github.com/berth-sh/berth/internal/files"
	"github.com/berth-sh/berth/internal/permissions"
	"github.com/berth-sh/berth/internal/wire"
)

// maxBatchText bounds the paths of one batch, in bytes.
const maxBatchText = 1 << 20

// files returns the files as a call may see them, until done.
func (c *conn) files(s *wire.Sandbox, changes bool) (_ files.System, done func(), _ error) {
	request, err := permissions.Policy(s, permissions.Call{TempDir: func() string {
		dir, _ := c.server.getenv("TMPDIR")
		return dir
	}})
	if err != nil {
		return nil, nil, err
	}
	return c.session.client.Files(c.server.ctx, request, changes)
}

// look makes a call that changes nothing.
func look[R any](c *conn, s *wire.Sandbox, call func(files.System) (R, error)) (result R, _ error) {
	system, done, err := c.files(s, false)
	if err != nil {
		return result, err
	}
	defer done()
	return call(system)
}

// change makes a call that may write.
func (c *conn) change(s *wire.Sandbox, call func(files.System) error) (wire.Empty, error) {
	system, done, err := c.files(s, true)
	if err != nil {
		return wire.Empty{}, err
	}
	defer done()
	return wire.Empty{}, call(system)
}

func noLinks(follow *bool) bool { return !wire.Unless(follow) }

func (c *conn) writeFile(p *wire.WriteFileParams) (wire.Empty, error) {
	return c.change(p.Sandbox, func(s files.System) error { return s.WriteFile(p.Path, p.Data, noLinks(p.FollowSymlinks)) })
}

func (c *conn) writeAtomic(p *wire.WriteAtomicParams) (wire.Empty, error) {
	return c.change(p.Sandbox, func(s files.System) error { return s.WriteAtomic(p.Path, p.Data, p.Mode) })
}

func (c *conn) createDirectory(p *wire.TreeParams) (wire.Empty, error) {
	return c.change(p.Sandbox, func(s files.System) error {
		return s.Mkdir(p.Path, wire.Unless(p.Recursive), noLinks(p.FollowSymlinks))
	})
}

func (c *conn) remove(p *wire.TreeParams) (wire.Empty, error) {
	return c.change(p.Sandbox, func(s files.System) error {
		return s.Remove(p.Path, wire.Unless(p.Recursive), wire.Unless(p.Force), noLinks(p.FollowSymlinks))
	})
}

func (c *conn) copy(p *wire.CopyParams) (wire.Empty, error) {
	return c.change(p.Sandbox, func(s files.System) error { return s.Copy(p.Source, p.Destination, p.Recursive) })
}

func (c *conn) rename(p *wire.RenameParams) (wire.Empty, error) {
	if err := c.handles.syncDraft(p.Source); err != nil {
		return wire.Empty{}, err
	}
	return c.change(p.Sandbox, func(s files.System) error { return s.Rename(p.Source, p.Destination) })
}

func (c *conn) chmod(p *wire.ChmodParams) (wire.Empty, error) {
	return c.change(p.Sandbox, func(s files.System) error { return s.Chmod(p.Path, p.Mode) })
}

func (c *conn) symlink(p *wire.SymlinkParams) (wire.Empty, error) {
	return c.change(p.Sandbox, func(s files.System) error { return s.Symlink(p.Target, p.Path) })
}

func (c *conn) getMetadata(p *wire.PathParams) (wire.Metadata, error) {
	return look(c, p.Sandbox, func(s files.System) (wire.Metadata, error) { return s.Metadata(p.Path, noLinks(p.FollowSymlinks)) })
}

func (c *conn) getMetadataBatch(p *wire.BatchParams) (wire.BatchResult, error) {
	text := 0
	for _, path := range p.Paths {
		if text += len("file://") + len(path); path == "" {
			return wire.BatchResult{}, wire.Errorf(wire.InvalidParams, "invalid type or value in `params/paths`: expected a string")
		}
	}
	if len(p.Paths) > wire.MaxBatch || text > maxBatchText {
		return wire.BatchResult{}, wire.Errorf(wire.InvalidRequest, "metadata batch exceeds size limit")
	}
	return look(c, p.Sandbox, func(s files.System) (wire.BatchResult, error) {
		results := make([]wire.BatchItem, len(p.Paths))
		for i, path := range p.Paths {
			if metadata, err := s.Metadata(path, noLinks(p.FollowSymlinks)); err != nil {
				results[i].Err = wire.ErrorFrom(err)
			} else {
				results[i].Ok = &metadata
			}
		}
		return wire.BatchResult{Results: results}, nil
	})
}

func (c *conn) stat(p *wire.PathParams) (wire.FileInfo, error) {
	return look(c, p.Sandbox, func(s files.System) (wire.FileInfo, error) { return s.Stat(p.Path, wire.Unless(p.FollowSymlinks)) })
}

func (c *conn) canonicalize(p *wire.PathParams) (wire.PathResult, error) {
	return look(c, p.Sandbox, func(s files.System) (r wire.PathResult, err error) {
		r.Path, err = s.Canonicalize(p.Path)
		return r, err
	})
}

func (c *conn) readDirectory(p *wire.PathParams) (wire.Directory, error) {
	return look(c, p.Sandbox, func(s files.System) (r wire.Directory, err error) {
		r.Entries, err = s.ReadDirectory(p.Path)
		return r, err
	})
}

func (c *conn) listDirectory(p *wire.PathParams) (wire.Listing, error) {
	return look(c, p.Sandbox, func(s files.System) (r wire.Listing, err error) {
		r.Entries, err = s.List(p.Path)
		return r, err
	})
}

func (c *conn) walk(p *wire.WalkParams) (wire.WalkResult, error) {
	return look(c, p.Sandbox, func(s files.System) (wire.WalkResult, error) { return s.Walk(p.Path, p.Options) })
}
