package berth

import (
	"context"
	"io"

	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/deskwire"
	"github.com/berth-sh/berth/internal/mux"
)

// desktopSite, embedded, lets package desktop connect and adds nothing to the API.
type desktopSite = deskwire.Site

func (m *Machine) dialDesktop(ctx context.Context) (_ io.ReadWriteCloser, route string, _ error) {
	if m.tether == nil || m.tether.Last().Session == nil {
		return nil, "", deskwire.ErrNoDesktop
	}
	stream, err := m.stream(ctx, capability.DuplexOpen, mux.Request{Service: mux.Desktop})
	if err != nil {
		return nil, "", err
	}
	return stream, m.tether.Last().Record.Machine.Route(), nil
}
