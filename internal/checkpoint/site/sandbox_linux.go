package site

import (
	"context"
	"fmt"
	"io"

	"github.com/berth-sh/berth/internal/checkpoint"
	"github.com/berth-sh/berth/internal/executor"
	"github.com/berth-sh/berth/internal/fspath"
)

// InSandbox returns the history of the directory at the real path root, whose tree is
// reached in a sandbox of host's.
func InSandbox(host *executor.Host, root string) (*checkpoint.History, error) {
	dir, err := localDir(root)
	if err != nil {
		return nil, err
	}
	// A caller's own policy may not hide it.
	if fspath.Within(fspath.Resolve(dir).Path, root) {
		return nil, fmt.Errorf("%s holds berth's state, so it can have no checkpoints; set BERTH_HOME to a directory outside it", root)
	}
	connect := func(ctx context.Context, _ string, changes bool) (io.ReadWriteCloser, func(), error) {
		client := host.NewClient()
		conn, done, err := client.Tree(ctx, root, false, changes)
		if err != nil {
			_ = client.Close() // nothing has run in it
			return nil, nil, err
		}
		return conn, func() {
			hangUp(conn)
			done()
			_ = client.Close() // no command has run in it
		}, nil
	}
	return &checkpoint.History{Dir: dir, Connect: connect, WorkTree: root}, nil
}
