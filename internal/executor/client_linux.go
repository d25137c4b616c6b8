package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/berth-sh/berth/internal/inlet"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/toolcache"
	"github.com/berth-sh/berth/policy"
)

const (
	maxSandboxes = 64
	// An unused sandbox is a process, and keeps the host's mounts from going away.
	maxUnused = 8
	unusedFor = 5 * time.Minute
)

// Client has the sandboxes of one client, which no other shares.
type Client struct {
	host *Host

	// mu guards what follows, and the uses, the last use and the key of each sandbox.
	mu        sync.Mutex
	boxes     []*box
	scratch   *sandbox.Scratch
	sweeper   *time.Timer
	listeners []*Listener
	closed    bool
}

// box is a kept sandbox.
type box struct {
	*sandbox.Sandbox
	caches *toolcache.Caches
	key    string
	exits  sandbox.Exits
	// hangUp, if set, ends the connections that have left it.
	hangUp func()
	// retired is set once no new call may use it.
	retired bool
	uses    int
	lastUse time.Time

	// lingering is set while a lease stands for its background processes.
	lingering atomic.Bool
	watched   watched
}

func (b *box) close() error {
	err := b.Close()
	if b.hangUp != nil {
		b.hangUp()
	}
	b.releaseCaches()
	return err
}

func (b *box) attach(doors *inlet.Inlet) error {
	if b.exits == sandbox.NoExits {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	b.hangUp = cancel
	_, err := doors.Attach(ctx, b.Sandbox)
	return err
}

func (b *box) releaseCaches() {
	if b.caches != nil {
		b.caches.Release()
	}
}

// NewClient returns a Client, which the caller closes.
func (h *Host) NewClient() *Client {
	c := &Client{host: h}
	if h.options.TempDir != "" {
		c.scratch = sandbox.LastingScratch(h.options.TempDir, h.options.Elsewhere)
	}
	return c
}

// acquire returns a lease on a sandbox that is up to date for request. changes
// says whether the call may write.
func (c *Client) acquire(ctx context.Context, request *policy.Policy, changes bool) (*lease, error) {
	bounds, err := c.host.boundsFor(request)
	if err != nil {
		return nil, err
	}
	return c.lease(ctx, keyOf(request), bounds, changes)
}

func (c *Client) lease(ctx context.Context, key string, bounds bounds, changes bool) (*lease, error) {
	b, err := c.take(ctx, key, bounds)
	if err != nil {
		return nil, err
	}
	l := &lease{client: c, box: b, bounds: bounds, watching: changes && bounds.outlook != nil}
	if l.watching {
		if err := c.host.watcher.enter(bounds.outlook, b); err != nil {
			c.put(b)
			return nil, err
		}
	}
	return l, nil
}

func (c *Client) take(ctx context.Context, key string, bounds bounds) (*box, error) {
	// Only the project's own policy has copies and caches. A request that restricts
	// anything gets nothing that it did not name.
	furnished := key == "" && bounds.outlook != nil && bounds.view != nil
	var copies []sandbox.Copy
	if furnished {
		copies = bounds.outlook.Copies()
	}
	if bounds.view != nil {
		copies = append(copies, bounds.inlet.Copies(bounds.view)...)
	}
	exits := bounds.exits()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, sandbox.ErrEnded
	}
	for _, b := range c.boxes {
		if b.key != key || b.retired {
			continue
		}
		if b.retired = b.Ended() || b.exits != exits || bounds.view != nil && !b.Refresh(bounds.view, copies); !b.retired {
			b.uses++
			return b, nil
		}
		if key == "" && b.uses > 0 && c.host.exported != nil {
			c.host.Notify("directories of the host were replaced, so commands have a new sandbox and cannot reach the desktop; `berth stop` the machine to mend that")
		}
	}
	if c.prune(maxUnused - 1); len(c.boxes) >= maxSandboxes {
		return nil, fmt.Errorf("at most %d sandboxes may be in use per session; end some commands", maxSandboxes)
	}
	b := &box{key: key, exits: exits, uses: 1}
	if err := c.open(ctx, b, bounds, copies, furnished); err != nil {
		b.releaseCaches()
		return nil, err
	}
	if err := b.attach(bounds.inlet); err != nil {
		return nil, errors.Join(err, b.close())
	}
	if gap := b.Report().Partial(); gap != "" && !bounds.sealed {
		if _, told := c.host.gaps.LoadOrStore(gap, true); !told {
			c.host.Notify(gap + "; see `berth doctor`")
		}
	}
	for _, l := range c.listeners {
		if key != "" {
			break
		}
		if err := l.moveTo(b); err != nil {
			c.host.Notify("a forwarded port was lost: " + err.Error())
		}
	}
	if c.boxes = append(c.boxes, b); c.sweeper == nil {
		c.sweeper = time.AfterFunc(unusedFor, c.sweep)
	}
	return b, nil
}

func (c *Client) open(ctx context.Context, b *box, bounds bounds, copies []sandbox.Copy, furnished bool) (err error) {
	if bounds.view == nil && c.host.options.Container != nil {
		b.Sandbox, err = sandbox.OpenShielded(ctx, b.exits)
		return err
	}
	if bounds.view == nil {
		b.Sandbox, err = sandbox.OpenUnconfined(ctx)
		return err
	}
	options := sandbox.Options{View: bounds.view, Kept: true, Copies: copies, Exits: b.exits, SharedLimits: c.host.limits, Incidental: project.IsIncidental}
	options.RunsSelf, options.Enclosed = bounds.runsSelf, c.host.options.Enclosed
	if sandbox.HasPrivateDirs(bounds.view) {
		if c.scratch == nil {
			if c.scratch, err = sandbox.NewScratch(ctx); err != nil {
				return err
			}
		}
		options.Scratch = c.scratch
	}
	options.Furnish = func(site sandbox.Site) (f sandbox.Furnishing, err error) {
		if b.releaseCaches(); furnished {
			if b.caches, err = bounds.outlook.Caches(site); err != nil {
				return f, err
			}
			f = b.caches.Furnishing
		}
		f.Grants = slices.Concat(f.Grants, bounds.inlet.Grants())
		return f, nil
	}
	b.Sandbox, err = sandbox.Open(ctx, bounds.policy, options)
	return err
}

// hold adds a use to a sandbox that has one.
func (c *Client) hold(b *box) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b.uses++
}

func (c *Client) put(b *box) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b.uses, b.lastUse = b.uses-1, time.Now(); b.retired {
		c.prune(maxUnused)
	}
}

// prune closes the sandboxes that are not in use, but for a few recent ones.
func (c *Client) prune(keep int) {
	slices.SortFunc(c.boxes, func(a, b *box) int { return b.lastUse.Compare(a.lastUse) })
	c.boxes = slices.DeleteFunc(c.boxes, func(b *box) bool {
		if b.uses > 0 {
			return false
		}
		if !b.retired && keep > 0 && time.Since(b.lastUse) < unusedFor {
			keep--
			return false
		}
		_ = b.close() // no call is left to tell
		return true
	})
}

func (c *Client) sweep() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.prune(maxUnused); len(c.boxes) > 0 {
		c.sweeper.Reset(unusedFor / 4)
	} else {
		c.sweeper = nil
	}
}

// Prepare takes the workspace's baseline, for which the first command would otherwise wait.
func (c *Client) Prepare() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed || c.host.report.Tier != sandbox.Namespaces { // no other keeps one
		return
	}
	if b, err := c.host.boundsFor(nil); err == nil && b.outlook != nil {
		c.host.watcher.prepare(b.outlook, sandbox.Namespaces)
		_, _ = c.host.boundsFor(nil) // which vets what the baseline has read
	}
}

// Rest says that no call is likely to come soon.
func (c *Client) Rest() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.boxes {
		b.Rest()
	}
}

// Trim closes the sandboxes that are not in use.
func (c *Client) Trim() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.prune(0)
}

// Close kills all that the client's commands started, and removes what was made for them.
func (c *Client) Close() error {
	c.mu.Lock()
	boxes, scratch := c.boxes, c.scratch
	if c.boxes, c.scratch, c.closed = nil, nil, true; c.sweeper != nil {
		c.sweeper.Stop()
	}
	c.mu.Unlock()
	errs := make([]error, len(boxes))
	var closing sync.WaitGroup
	for i, b := range boxes {
		closing.Go(func() {
			if !b.Ended() { // else its commands have reported why
				_, errs[i] = b.Stop()
			}
			for _, notice := range c.host.watcher.dismiss(b) {
				c.host.Notify(notice)
			}
			_ = b.close()
		})
	}
	closing.Wait()
	if c.host.watcher.tidy(); scratch != nil {
		errs = append(errs, scratch.Close())
	}
	return errors.Join(errs...)
}
