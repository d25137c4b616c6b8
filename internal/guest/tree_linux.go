package guest

import (
	"cmp"
	"context"

	"github.com/berth-sh/berth/internal/fspath"
)

// tree joins a stream to the sandbox, which serves the working tree itself.
func (g *guest) tree(ctx context.Context, t *task) {
	root := string(t.request.Root)
	if g.config.Bare {
		root = g.config.Dir // which the host may have too
	}
	inside, done, err := g.client().Tree(ctx, cmp.Or(root, fspath.Resolve(g.config.Dir).Path), root == "", t.request.Changes)
	if err != nil {
		_ = t.Reply(err)
		return
	}
	t.join(ctx, inside, t, done)
}
