package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/provider"
)

const (
	// orphansAtOnce bounds the removals that are under way, and orphanLimit each of them.
	orphansAtOnce = 20
	orphanLimit   = 2 * time.Minute
)

// CollectOrphans removes machines that have no record here from the place that q names, and
// returns them, each with the reason in Over.
func (f *Fleet) CollectOrphans(ctx context.Context, q lease.Request, discard []string) ([]provider.Found, error) {
	p, leases, err := f.plugin(ctx, q.Provider, "")
	if err == nil {
		q.Settings, err = p.Complete(q.Settings, workspaces(""))
	}
	if err != nil {
		return nil, err
	}
	// In this order, since a machine is recorded before it is made.
	found, err := p.Inspect(ctx, leases.Installation(), q.Settings, true)
	if err != nil {
		return nil, err
	}
	var orphans []provider.Found
	others := map[string][]provider.Found{}
	for _, m := range found {
		m.Installation = cmp.Or(m.Installation, leases.Installation())
		own := m.Installation == leases.Installation()
		if held, err := leases.Holds(m.ID); err != nil {
			return nil, err
		} else if held && own {
			continue
		}
		if m.Over = verdict(m, own, discard); m.Over != "" {
			orphans = append(orphans, m)
		} else {
			others[m.Installation] = append(others[m.Installation], m)
		}
	}
	for _, installation := range slices.Sorted(maps.Keys(others)) {
		f.Notify(describeOthers(q.Provider, others[installation]))
	}
	return destroyOrphans(ctx, p, q.Settings, orphans)
}

// verdict says why a machine that has no record here may go, or is empty.
func verdict(m provider.Found, own bool, discard []string) string {
	host, _ := os.Hostname()
	switch {
	case m.Over != "":
		return m.Over
	case slices.Contains(discard, m.Installation):
		return "it was discarded"
	case own && m.Host == host && !m.OwnDir: // another host may have a copy of berth's state
		return "its record is gone"
	}
	return ""
}

func describeOthers(plugin string, machines []provider.Found) string {
	var names []string
	for _, m := range machines {
		names = append(names, cmp.Or(m.Name, m.ID))
	}
	if slices.Sort(names); len(names) > 5 {
		names = append(names[:4], fmt.Sprint(len(names)-4, " more"))
	}
	return fmt.Sprintf("%s may still be using %s; if not, add `--provider %s --discard %s`",
		cmp.Or(machines[0].Host, "another berth"), strings.Join(names, ", "), plugin, machines[0].Installation)
}

func destroyOrphans(ctx context.Context, p provider.Provider, s provider.Settings, orphans []provider.Found) (gone []provider.Found, _ error) {
	errs, slots := make([]error, len(orphans)), make(chan struct{}, orphansAtOnce)
	var removing sync.WaitGroup
	for i, m := range orphans {
		slots <- struct{}{}
		removing.Go(func() {
			defer func() { <-slots }()
			ctx, cancel := context.WithTimeout(ctx, orphanLimit)
			defer cancel()
			err := p.Destroy(ctx, provider.Ref{Installation: m.Installation, ID: m.ID, Name: m.Name, Settings: s, Unattended: true})
			if err != nil && !errors.Is(err, provider.Gone) {
				errs[i] = provider.Errorf(provider.CleanupFailed, "cannot remove %s: %w", cmp.Or(m.Name, m.ID), err)
			}
		})
	}
	removing.Wait()
	for i, m := range orphans {
		if errs[i] == nil {
			gone = append(gone, m)
		}
	}
	return gone, errors.Join(errs...)
}
