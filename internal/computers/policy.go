package computers

import (
	"cmp"
	"context"
	"strings"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/pluginhost"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/provider"
)

// Policy returns the session's project, with its settings.
func (o *Options) Policy() (*project.Project, project.Request, config.Choices, error) {
	settings := o.fromTop()
	request := project.Request{PolicyFile: settings.File, Again: true}
	p, err := project.Find(o.top)
	if err == nil {
		request.Flags, err = config.FromPolicy(settings)
	}
	if err != nil {
		return nil, request, config.Choices{}, err
	}
	choices, err := p.Choices(request)
	return p, request, choices, err
}

// checkCap refuses a machine that gives more than the session's policy. A machine's own cannot be narrowed.
func (s *Session) checkCap(ctx context.Context, r *lease.Record) error {
	p, request, choices, err := s.Policy()
	if err != nil {
		return err
	}
	m := r.Machine
	ceiling, byPlugin := choices.Rights(p.Root), strings.HasPrefix(m.ProviderID, pluginhost.IDPrefix)
	if byPlugin && m.Checkout == nil {
		ceiling.Deny, ceiling.ReadOnly = nil, false // it has none of the project's files
	}
	excess := m.Rights.Beyond(ceiling, m.Settings.Host == "" && m.Settings.Container == "" && m.Checkout == nil && !byPlugin)
	if m.Plain {
		excess = append(excess, "is unconfined")
	}
	if has := r.Doors(); !has.Empty() {
		may, err := p.Doors(ctx, request)
		if err != nil {
			return err
		}
		excess = append(excess, has.Beyond(may, choices.Rights(p.Root).Online)...)
	}
	if len(excess) == 0 {
		return nil
	}
	return provider.Errorf(ExceedsPolicy, "%s gives more than this server's policy: it %s; the user can make the two agree, or start `berth mcp --on %[1]s`",
		cmp.Or(m.Name, m.ID), strings.Join(excess, ", "))
}
