package tools

import (
	"context"
	"time"

	"github.com/berth-sh/berth/internal/computers"
	"github.com/berth-sh/berth/provider"
)

type computerArgs struct {
	Action     string `json:"action"`
	ID         string `json:"id,omitempty"`
	Transport  string `json:"transport,omitempty"   jsonschema:"docker, local, ssh or a plugin"`
	Label      string `json:"label,omitempty"`
	Platform   string `json:"platform,omitempty"`
	Kind       string `json:"kind,omitempty"        jsonschema:"default desktop for spawn, which has no shell"`
	Image      string `json:"image,omitempty"       jsonschema:"for spawn; default berth's own"`
	Container  string `json:"container,omitempty"   jsonschema:"a running one, for register"`
	Host       string `json:"host,omitempty"`
	User       string `json:"user,omitempty"`
	Port       *int   `json:"port,omitempty"`
	KnownHosts string `json:"known_hosts,omitempty"`
	Dir        string `json:"dir,omitempty"         jsonschema:"for register: where to work there"`
}

type computerResult struct {
	OK        bool              `json:"ok"`
	Timestamp time.Time         `json:"timestamp"`
	Computers []computers.Entry `json:"computers,omitzero"`
	Outcome   string            `json:"outcome,omitempty"`
	stamp
}

func (*computerResult) reply() Reply { return Reply{} }

func computerTool() *Tool {
	return define(Tool{
		Name: "computer", Title: "Choose a computer",
		Description: "List computers, switch the one that the other tools use (as their `computer` argument does), spawn a container over the project, with a desktop, a shell or both, that ends with this session, " +
			"register an SSH host or a running container, or remove one of those. `local` is a sandbox on the user's host. " +
			"The user is asked before you reach a new one.",
	}, (*Set).computer, oneOf("action", "list", "switch", "register", "spawn", "remove"), oneOf("kind", "desktop", "shell", "both"))
}

func (s *Set) computer(ctx context.Context, c *call, args computerArgs) (r computerResult, err error) {
	w := computers.Wish{ID: args.ID, Transport: args.Transport, Label: args.Label, Kind: computers.Kind(args.Kind), Settings: provider.Settings{
		Platform: args.Platform, Image: args.Image, Container: args.Container, Host: args.Host, User: args.User, KnownHosts: args.KnownHosts, Dir: args.Dir,
	}}
	if args.Port != nil {
		if w.Settings.Port = *args.Port; *args.Port == 0 {
			return r, provider.Errorf(provider.InvalidPort, "0 is not a port: want 1 to 65535")
		}
	}
	var entry computers.Entry
	switch {
	case args.Action == "list":
		r.Computers, err = s.Computers.List(ctx)
	case args.ID == "":
		err = provider.Errorf(provider.InvalidName, "id: it is missing")
	case len(args.Label) > 200:
		err = badArgs("label: want up to 200 bytes")
	case args.Action == "switch":
		var computer *computers.Computer
		if computer, err = s.Computers.Switch(ctx, args.ID, c.Ask); err == nil {
			c.notes = append(c.notes, "relative paths now start at "+computer.Dir())
			computer.Done()
		}
	case args.Action == "remove":
		r.Outcome, err = s.Computers.Remove(ctx, args.ID, c.Ask)
	case args.Action == "register":
		entry, err = s.Computers.Register(ctx, w, c.Ask)
		r.Computers = []computers.Entry{entry}
	case args.Dir != "":
		err = badArgs("dir: a spawned computer works on the project")
	default:
		c.watch(s.Computers.Progress())
		entry, err = s.Computers.Spawn(ctx, w, c.Ask)
		r.Computers = []computers.Entry{entry}
	}
	r.OK, r.Timestamp, c.computer = true, now(), s.Computers.Active()
	return r, err
}
