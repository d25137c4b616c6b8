package executor

import (
	"context"
	"crypto/rand"
	"os"
	"sync"

	"github.com/berth-sh/berth/internal/inlet"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// Options say how far a Host lets its clients go. With none of Project,
// Policy and Container, it obeys them.
type Options struct {
	// Project makes a project's policy the ceiling, with its caches and its checks.
	Project *project.Ceiling
	// Policy is a ceiling that is taken as it is.
	Policy *policy.Policy
	// Container says that this process is in one, which is then the ceiling. The trees
	// that it shares with its host get a project's checks.
	Container *project.Container
	// Lasting, under a ceiling, makes all callers one client, whose temporary files
	// are kept in the real directory TempDir.
	Lasting bool
	TempDir string
	// Elsewhere has the real directories behind paths that the host need not have.
	Elsewhere map[string]string
	// RunsSelf lets a command be [initproc.Self].
	RunsSelf bool
	// Enclosed is as in [sandbox.Options].
	Enclosed bool
	// Inlet, if set, has the doors of the ceiling.
	Inlet *inlet.Inlet
	// Keys are files with which a sandbox that has the host's network could become
	// a client itself. They are hidden from it.
	Keys []string
	// Unchecked spares NewHost its trial of the ceiling, so Report and Environ do not apply.
	Unchecked bool
	// Notify gets each line that the user should see. It may quote file names that
	// an agent chose, and is not called concurrently.
	Notify func(string)
}

// Host is what all clients share.
type Host struct {
	options Options
	watcher watcher
	environ []string
	online  bool
	report  sandbox.Report
	lasting *Client
	// limits names the control group that all sandboxes share.
	limits string

	// exported lead each command to the desktop.
	exported []string

	notifying sync.Mutex
	// gaps are the reports of partial enforcement that were made.
	gaps sync.Map
}

// NewHost returns a Host. It refuses a ceiling that this machine cannot enforce.
func NewHost(ctx context.Context, o Options) (*Host, error) {
	h := &Host{options: o, environ: os.Environ(), online: true, limits: rand.Text()[:12]}
	if !h.Confined() || o.Unchecked {
		return h, nil
	}
	probe := h.NewClient()
	l, err := probe.acquire(ctx, nil, false)
	if err == nil {
		h.environ, h.online, h.report = l.bounds.environ(nil, false), l.bounds.policy.Network == policy.HostNetwork, l.box.Report()
		l.end(false)
	}
	if err == nil && o.Lasting {
		h.lasting = probe
		return h, nil
	}
	_ = probe.Close() // nothing has run in it
	return h, err
}

// Lasting returns the one Client of a lasting machine, and otherwise nil.
func (h *Host) Lasting() *Client { return h.lasting }

// Report says how the ceiling is enforced.
func (h *Host) Report() sandbox.Report { return h.report }

// Confined reports whether there is a ceiling.
func (h *Host) Confined() bool {
	return h.options.Project != nil || h.options.Policy != nil || h.options.Container != nil
}

// Online reports whether the ceiling, if any, allows the host's network.
func (h *Host) Online() bool { return h.online }

// HasNetwork is Online, but false in a container that has none.
func (h *Host) HasNetwork() bool {
	return h.online && (h.options.Container == nil || !h.options.Container.Offline)
}

// Environ returns the variables of this process that clients may have.
func (h *Host) Environ() []string { return h.environ }

// Export gives each later command variables, in place of others of their names. No call may be in progress.
func (h *Host) Export(env []string) { h.exported = env }

// Notify passes a line to the user.
func (h *Host) Notify(line string) {
	h.notifying.Lock()
	defer h.notifying.Unlock()
	if h.options.Notify != nil {
		h.options.Notify(line)
	}
}

// ceiling returns the most that a call may do now. Its view is nil if there is no limit.
func (h *Host) ceiling() (b bounds, err error) {
	switch o := h.options; {
	case o.Project != nil:
		if b.outlook, err = o.Project.Outlook(); err == nil {
			b.policy, b.view = b.outlook.Policy, b.outlook.View
		}
	case o.Policy != nil:
		b.policy = *o.Policy
		b.view, err = view.Resolve(b.policy)
	case o.Container != nil:
		b.policy.Network, b.everything, b.offline = policy.HostNetwork, h.environ, o.Container.Offline
		if len(o.Container.Mounts) > 0 {
			b.outlook, err = o.Container.Outlook()
		}
	default:
		b.policy.Network, b.everything = policy.HostNetwork, h.environ
	}
	b.inlet, b.offline, b.runsSelf = h.options.Inlet, b.offline || b.policy.Network == policy.NoNetwork, h.options.RunsSelf
	return b, err
}
