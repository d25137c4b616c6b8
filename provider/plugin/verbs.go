package plugin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/provider"
)

type none = pluginwire.None

func (w *worker) verbs() map[pluginwire.Method]handler {
	on := func(act func(context.Context, provider.Ref) error) handler {
		return anyTime(func(r request, about pluginwire.About) (none, error) {
			return none{}, act(r.ctx, w.ref(r, about.Machine))
		})
	}
	verbs := map[pluginwire.Method]handler{
		pluginwire.Initialize:     anyTime(w.initialize),
		pluginwire.ValidateConfig: anyTime(w.validate),
		pluginwire.Probe:          anyTime(w.probe),
		pluginwire.Acquire:        anyTime(w.acquire),
		pluginwire.Resume:         on(func(context.Context, provider.Ref) error { return nil }), // Dial starts a machine
		pluginwire.Stop:           on(w.provider.Stop),
		pluginwire.Release:        on(w.provider.Stop),
		pluginwire.Destroy:        on(w.provider.Destroy),
		pluginwire.Inspect:        anyTime(w.inspect),
		pluginwire.DuplexOpen:     inOrder(w.open),
		pluginwire.DuplexWrite:    anyTime(w.write),
		pluginwire.DuplexStop:     anyTime(w.stopRoute),
		pluginwire.DuplexClose:    anyTime(w.closeRoute),
		pluginwire.Shutdown: anyTime(func(request, none) (none, error) {
			w.end()
			return none{}, nil
		}),
	}
	if executor, ok := w.provider.(provider.Executor); ok {
		verbs[pluginwire.Execute], verbs[pluginwire.ExecuteInput] = inOrder(w.execute(executor)), anyTime(w.write)
	}
	return verbs
}

func (w *worker) initialize(_ request, g pluginwire.Greeting) (pluginwire.Greeted, error) {
	if g.APIVersion != pluginwire.APIVersion || g.Manifest.ID != w.manifest.ID {
		return pluginwire.Greeted{}, fmt.Errorf("this is %s for API version %d, and not %s for version %d", w.manifest.ID, pluginwire.APIVersion, g.Manifest.ID, g.APIVersion)
	}
	verbs := slices.DeleteFunc(slices.Sorted(maps.Keys(w.handlers)), func(m pluginwire.Method) bool { return m == pluginwire.Initialize })
	return pluginwire.Greeted{OK: true, Verbs: verbs}, nil
}

func (w *worker) validate(_ request, place pluginwire.Place) (pluginwire.Place, error) {
	prepared, err := w.provider.Prepare(place.Settings)
	return pluginwire.Place{Settings: prepared}, err
}

func (w *worker) probe(r request, place pluginwire.Place) (none, error) {
	_, err := w.provider.List(r.ctx, "probe", place.Settings)
	return none{}, err
}

func (w *worker) acquire(r request, o pluginwire.Order) (pluginwire.Made, error) {
	made, err := w.provider.Create(r.ctx, provider.Spec{
		Ref: w.ref(r, o.Machine), Run: o.Run, Policy: o.Policy.Settings(), Deadline: o.Deadline,
		IdleLimit: time.Duration(o.IdleLimitMs) * time.Millisecond, Config: o.GuestConfig,
	})
	return pluginwire.Made(made), err
}

func (w *worker) inspect(r request, place pluginwire.Place) (got pluginwire.Inspected, err error) {
	if surveyor, ok := w.provider.(provider.Surveyor); ok && place.All {
		got.Machines, err = surveyor.Survey(r.ctx, place.Settings)
	} else {
		got.Machines, err = w.provider.List(r.ctx, place.Installation, place.Settings)
	}
	return got, err
}
