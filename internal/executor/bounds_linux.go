package executor

import (
	"fmt"
	"os"
	"strconv"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/inlet"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/sandbox"
	"github.com/berth-sh/berth/internal/toolcache"
	"github.com/berth-sh/berth/internal/view"
	"github.com/berth-sh/berth/policy"
)

// bounds are what one call may do, as the files stand now.
type bounds struct {
	// policy counts for all but its rules, which are in view.
	policy policy.Policy
	// view is nil for a call that no sandbox confines.
	view *view.View
	// outlook is set under a project's ceiling, and in a container.
	outlook *project.Outlook
	// everything is the environment, if no policy limits it.
	everything []string
	// inlet is nil for a call without doors. offline is set if the ceiling has no network but those.
	inlet   *inlet.Inlet
	offline bool
	// runsSelf is set for a worker or a desktop, and sealed if what its sandbox lacks is of no account.
	runsSelf, sealed bool
}

// boundsFor intersects the ceiling with a request, which may be nil.
func (h *Host) boundsFor(request *policy.Policy) (bounds, error) {
	b, err := h.ceiling()
	if err == nil && request != nil {
		err = b.narrow(*request)
	}
	if err == nil && b.view != nil && b.policy.Network == policy.HostNetwork && len(h.options.Keys) > 0 {
		withoutKeys := policy.Policy{Rules: []policy.Rule{{Path: "/", Access: policy.Write}}, Network: policy.HostNetwork}
		for _, path := range h.options.Keys {
			if loc := fspath.Resolve(path); loc.Err == nil && b.view.Readable(loc.Path) {
				withoutKeys.Rules = append(withoutKeys.Rules, policy.Rule{Path: loc.Path, Access: policy.Deny, IfMissing: policy.Skip})
			}
		}
		err = b.narrow(withoutKeys)
	}
	return b, err
}

func (b *bounds) narrow(request policy.Policy) error {
	asked, err := view.Resolve(request)
	if err != nil {
		return err
	}
	if ceiling := b.view; ceiling != nil {
		asked = view.Intersect(ceiling, asked)
		if err := checkPrivateDirs(request, ceiling, asked); err != nil {
			return err
		}
	}
	b.view, b.policy.Network = asked, min(b.policy.Network, request.Network)
	if request.Network == policy.NoNetwork {
		b.inlet = nil
	}
	return nil
}

// checkPrivateDirs refuses a restriction inside a directory that the ceiling makes
// private. It was resolved against the host's files, which commands do not see there.
func checkPrivateDirs(request policy.Policy, ceiling, both *view.View) error {
	for _, private := range both.Entries {
		if private.Access != policy.Private {
			continue
		}
		for _, r := range request.Rules {
			path, reaches := r.Path, false
			if r.Glob {
				path, _ = doublestar.SplitPattern(r.Path)
				reaches = fspath.Within(private.Path, path)
			}
			if r.Access <= policy.Read && (reaches || fspath.Below(path, private.Path) && ceiling.At(path).Access == policy.Private) {
				return fmt.Errorf("cannot restrict %s: the server's policy makes %s private, so restrict that as a whole or not at all", r.Path, private.Path)
			}
		}
	}
	return nil
}

// environ returns the variables that a command may inherit. caches may be nil.
func (b bounds) environ(caches *toolcache.Caches, online bool) []string {
	switch {
	case b.everything != nil:
		return b.everything
	case b.outlook != nil:
		return b.outlook.Environ(caches, online)
	}
	return b.policy.Environ(os.Environ())
}

func (b bounds) exits() sandbox.Exits { return b.inlet.Exits(!b.offline) }

// keyOf names the sandbox that serves a request. Two with one key could share it
// in turn, since it is checked before each use.
func keyOf(request *policy.Policy) string {
	if request == nil {
		return ""
	}
	key := append(make([]byte, 0, 256), byte(request.Network))
	for _, r := range request.Rules {
		key = append(strconv.AppendBool(append(append(key, byte(r.Access)), r.Path...), r.Glob), 0)
	}
	return string(key)
}
