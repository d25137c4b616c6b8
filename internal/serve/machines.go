package serve

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/capability"
	"github.com/berth-sh/berth/internal/e2b"
	"github.com/berth-sh/berth/internal/fleet"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/relay"
	"github.com/berth-sh/berth/internal/web"
)

// machine is what `berth ls --json` has, and more.
type machine struct {
	berth.MachineInfo
	ExecServer string `json:"exec_server,omitzero"`
	MCP        string `json:"mcp"`
	// Online says that it has its host's network, and Hosts what it reaches otherwise.
	Online  bool     `json:"online"`
	Hosts   []string `json:"allowed_hosts"`
	Sandbox *sandbox `json:"sandbox,omitzero"`
}

// sandbox is for a machine of the E2B API.
type sandbox struct {
	Template string            `json:"template"`
	Metadata map[string]string `json:"metadata"`
	// TimeoutAt is zero while it is paused.
	TimeoutAt time.Time `json:"timeout_at,omitzero"`
}

func (s *Server) listMachines(w http.ResponseWriter, r *http.Request) error {
	listed, err := s.fleet.List(r.Context())
	if err != nil {
		return err
	}
	leases, err := fleet.InsideOf(s.fleet).Leases(r.Context())
	if err != nil {
		return err
	}
	held, err := leases.Held()
	if err != nil {
		return err
	}
	records := map[string]*lease.Record{}
	for _, record := range held {
		records[record.ID] = record
	}
	var all []machine
	for _, info := range listed {
		if record := records[info.Lease.ID]; record != nil { // or it has just gone
			all = append(all, s.describe(r, info, record))
		}
	}
	web.Reply(w, http.StatusOK, all)
	return nil
}

func (s *Server) describe(r *http.Request, info berth.MachineInfo, record *lease.Record) machine {
	own := s.base(r).JoinPath("machines", info.Name).String()
	m := machine{MachineInfo: info, MCP: own + "/mcp", Online: record.Machine.Rights.Online, Hosts: record.Doors().Hosts}
	if m.Capabilities = capability.Served(m.Capabilities, s.isPrivate(r)); m.Capabilities.RunnerWebSocketIngress {
		m.ExecServer = "ws" + strings.TrimPrefix(own, "http") + "/exec-server"
	}
	if notes, ok := e2b.NotesOf(record); ok {
		if m.Sandbox = (&sandbox{Template: record.Labels.Environment, Metadata: notes.Metadata}); record.State == lease.Active {
			m.Sandbox.TimeoutAt = record.Timer.Until
		}
	}
	return m
}

// ingress joins a WebSocket to the exec-server in a machine, and resumes that if need be.
func (s *Server) ingress(w http.ResponseWriter, r *http.Request) error {
	f, name := fleet.InsideOf(s.fleet), r.PathValue("name")
	leases, err := f.Leases(r.Context())
	if err != nil {
		return err
	}
	record, err := leases.Get(lease.ByName(name))
	if err != nil {
		return err
	}
	if err := capability.Gate(capability.Served(leases.Capabilities(record), s.isPrivate(r)), capability.IngressEndpoint); err != nil {
		return fmt.Errorf("an exec-server needs berth in the machine, and TLS or loopback: %w", err)
	}
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return web.Errorf(http.StatusBadRequest, "want a WebSocket upgrade")
	}
	one := relay.New(relay.Options{Notify: f.Notify, Dial: func(ctx context.Context, resumable bool) (io.ReadWriteCloser, error) {
		return f.DialCalls(ctx, name, resumable, func() {})
	}})
	defer one.Close() //nolint:errcheck // it is always nil
	defer context.AfterFunc(s.open, func() { _ = one.Close() })()
	one.Upgrade(w, r)
	return nil
}
