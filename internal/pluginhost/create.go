package pluginhost

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/internal/pluginwire"
	"github.com/berth-sh/berth/provider"
)

// Create implements [provider.Provider].
func (p *Plugin) Create(ctx context.Context, spec provider.Spec) (provider.Created, error) {
	access, err := guestconfig.Resolve(spec.Policy)
	if err != nil {
		return provider.Created{}, provider.NothingMade(err)
	}
	w, err := p.serving(ctx, pluginwire.Acquire)
	if err == nil && !w.serves(pluginwire.Destroy) {
		err = w.unserved(pluginwire.Destroy)
	}
	if err != nil {
		return provider.Created{}, provider.NothingMade(err)
	}
	order := pluginwire.Order{Machine: p.machine(spec.Ref), Run: spec.Run, Policy: flatten(access), Deadline: spec.Deadline, IdleLimitMs: spec.IdleLimit.Milliseconds()}
	duplex := p.hasDuplex(w)
	if duplex {
		order.Machine, order.GuestConfig, order.Serve = p.withGuests(spec.Ref), spec.Config, provider.ServeArgs(pluginwire.GuestDir)
	} else if err := w.acceptPlain(spec.Settings, access); err != nil {
		return provider.Created{}, provider.NothingMade(err)
	} else {
		order.Policy.Network = "host" // the user has asked for no restriction
	}
	bounded, cancel := w.budget(ctx, pluginwire.Acquire)
	if ms := p.Driver.AcquireTimeoutMs; ms > 0 {
		cancel()
		bounded, cancel = w.within(ctx, pluginwire.Acquire, time.Duration(ms)*time.Millisecond)
	}
	defer cancel()
	made, err := ask[pluginwire.Made](bounded, w, pluginwire.Acquire, order, &spec.Ref)
	if err == nil && made.Plain && duplex {
		err = w.acceptPlain(spec.Settings, access)
	}
	return provider.Created{Handle: made.Handle, ExpiresAt: made.ExpiresAt, Plain: made.Plain || !duplex}, err
}

func flatten(access guestconfig.Policy) pluginwire.Policy {
	s := cmp.Or(access.File, new(config.Settings)).With(access.Flags)
	p := pluginwire.Policy{
		Network: "none", Env: s.Env, Write: s.Write, Read: s.Read, Deny: s.Deny, Memory: s.Memory.Bytes, Pids: s.Pids.N,
		ReadOnly: s.ReadOnly != nil && *s.ReadOnly, Strict: access.Strict(),
	}
	if access.Online() {
		p.Network = "host"
	}
	return p
}

// acceptPlain says why a machine with no guest will not do.
func (w *worker) acceptPlain(s provider.Settings, access guestconfig.Policy) error {
	refuse := func(format string, args ...any) error {
		return pluginwire.Unsupported(w.title + " can only run commands, so " + fmt.Sprintf(format, args...))
	}
	switch setting := access.Restriction(); {
	case !w.serves(pluginwire.Execute, pluginwire.ExecuteInput):
		return pluginwire.Unsupported(w.title + " offers neither a duplex channel nor execute with executeInput, so its machines would be of no use")
	case s.Desktop:
		return refuse("its machines cannot have a desktop")
	case s.OwnDir:
		return refuse("its machines cannot have a checkout; `berth cp` copies files")
	case setting != "":
		return refuse("berth cannot enforce %s there", setting)
	case !s.Unconfined:
		return refuse("berth confines nothing in its machines; --unconfined accepts that")
	}
	return nil
}
