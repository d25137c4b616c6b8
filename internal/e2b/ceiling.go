package e2b

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/hostrule"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/internal/web"
)

// findExcess notes the sandboxes to which an earlier server gave more than this one would.
// A machine's policy cannot be narrowed, so those are only listed, paused and killed.
func (s *Server) findExcess(ctx context.Context, records []record) {
	s.excess = map[string]error{}
	ceilings := map[string]lease.Request{}
	for _, r := range slices.DeleteFunc(records, record.over) {
		template := r.Labels.Environment
		ceiling, known := ceilings[template]
		if !known {
			ceiling = s.ceilingOf(ctx, template)
			ceilings[template] = ceiling
		}
		if excess := r.beyond(ceiling); len(excess) > 0 {
			text := fmt.Sprintf("the sandbox %s has more than this server's policy gives, and is not served: it %s; kill it, or start the server as it was",
				r.id(), strings.Join(excess, ", "))
			s.excess[r.ID] = web.Errorf(http.StatusForbidden, "%s", text)
			s.Fleet.Notify(text)
		}
	}
}

// ceilingOf returns what a new sandbox would get. A template that no longer works counts as base, and then as nothing.
func (s *Server) ceilingOf(ctx context.Context, template string) lease.Request {
	for _, name := range []string{template, baseTemplate} {
		if q, err := s.request(name); err == nil && s.Fleet.Plan(ctx, &q) == nil {
			return q
		}
	}
	return lease.Request{}
}

func (r record) beyond(ceiling lease.Request) []string {
	m, may := r.Machine, ceiling.Rights
	may.Env = slices.Concat(may.Env, r.Variables)
	if m.Settings.Bare { // which need not hide what it cannot see
		may.Deny = slices.DeleteFunc(slices.Clone(may.Deny), func(path string) bool {
			return filepath.IsAbs(path) && !project.IsSystemPath(path) && !fspath.WithinAny(path, slices.Concat(m.Rights.Read, m.Rights.Write))
		})
	}
	// What `berth allow` has added is the user's own choice, and not in here.
	m.Doors.Hosts = slices.DeleteFunc(slices.Clone(m.Doors.Hosts), func(host string) bool {
		rule, err := hostrule.Parse(host)
		return err == nil && isWithin(rule, ceiling.Doors.Hosts)
	})
	return append(m.Rights.Beyond(may, m.Provider == "local"), m.Doors.Beyond(ceiling.Doors, may.Online)...)
}
