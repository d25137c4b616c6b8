package checkpoint

import (
	"bufio"
	"context"
	"io"
	"os"

	"github.com/berth-sh/berth/internal/livetree"
	"github.com/berth-sh/berth/internal/patch"
)

// Change is a path that differs from a checkpoint. See the SDK's type of that name.
type Change struct {
	Path, Kind   string
	Plus, Minus  int
	Binary       bool
	OutsidePatch bool
}

// Diff returns the changes since a checkpoint, and writes them to out unless that is nil.
func (h *History) Diff(ctx context.Context, id int, out io.Writer) (changes []Change, err error) {
	if !h.exists() {
		return nil, ErrNone
	}
	// The patch waits in a file, so that a pager holds up no other call.
	var spool *os.File
	var w patch.Writer
	if out != nil {
		if spool, err = os.CreateTemp(h.Dir, "patch-*"); err != nil {
			return nil, err
		}
		defer spool.Close()
		_, w.Out = os.Remove(spool.Name()), bufio.NewWriterSize(spool, 64<<10)
	}
	err = h.withTree(ctx, false, func(s *session) error {
		target, err := s.record(id)
		if err != nil {
			return err
		}
		c, p, err := s.compare(target, showing)
		if err != nil {
			return err
		}
		w.SHA256 = c.SHA256
		for _, change := range p.changes {
			was, now := s.patchFile(ctx, change.then), s.patchFile(ctx, change.now)
			if change.OutsidePatch = was.Mode == now.Mode && change.then.ref == change.now.ref; !change.OutsidePatch {
				stat, err := w.Write(change.Path, was, now)
				if err != nil {
					return err
				}
				change.Plus, change.Minus, change.Binary = stat.Added, stat.Removed, stat.Binary
			}
			changes = append(changes, change.Change)
		}
		return s.commit()
	})
	if err == nil && out != nil {
		if err = w.Out.Flush(); err == nil {
			_, err = io.Copy(out, io.NewSectionReader(spool, 0, 1<<62))
		}
	}
	if err != nil {
		return nil, err
	}
	return changes, nil
}

func (s *store) patchFile(ctx context.Context, e entry) patch.File {
	f := patch.File{Size: e.size, Content: func(to io.Writer) error { return s.copy(ctx, to, e) }}
	switch {
	case e.kind == livetree.Link:
		f.Mode, f.Size = patch.Link, int64(len(e.ref))
	case e.kind != livetree.File:
	case e.mode&0o100 != 0:
		f.Mode = patch.Executable
	default:
		f.Mode = patch.Regular
	}
	return f
}
