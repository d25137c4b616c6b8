package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/berth-sh/berth/internal/audit"
	"github.com/berth-sh/berth/internal/computers"
	"github.com/berth-sh/berth/internal/config"
	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/state"
	"github.com/berth-sh/berth/internal/tools"
	"github.com/berth-sh/berth/internal/upstream"
)

// Options are the user's choices for a session.
type Options struct {
	computers.Options
	// ServersFile lists other MCP servers. If it is empty, the user's own file does, if there is one.
	ServersFile string
	// These are as in [tools.Options].
	Tools                     []string
	NoCheckpoint, ListDesktop bool
}

// Run is a session from its beginning to the removal of what it made.
func Run(ctx context.Context, o Options, in io.Reader, out io.Writer) error {
	s, err := begin(ctx, o)
	if err != nil {
		return err
	}
	return errors.Join(s.serve(in, out), s.close())
}

// session is a server with all that it has made.
type session struct {
	*server
	// close may be called again.
	close func() error
}

func begin(ctx context.Context, o Options) (_ *session, err error) {
	dirs, err := state.OfUser()
	if err != nil {
		return nil, err
	}
	if err := o.Locate(); err != nil {
		return nil, err
	}
	configs, err := o.loadServers(dirs)
	if err != nil {
		return nil, err
	}
	log, err := audit.Open(dirs.State, o.Dir, audit.NewRedactor(os.Environ(), o.secrets(configs)))
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			log.Close()
		}
	}()
	o.ID = log.Session
	machines, err := computers.Open(ctx, o.Options)
	if err != nil {
		return nil, err
	}
	var servers []*upstream.Server
	place := upstream.Place{Dir: o.Dir, Apart: filepath.Join(dirs.State, "mcp-servers"), Sandbox: o.Later, Notify: o.Notify}
	for _, c := range configs {
		servers = append(servers, upstream.New(c, place))
	}
	set, err := tools.New(tools.Options{Computers: machines, Log: log, Servers: servers, Only: o.Tools, NoCheckpoint: o.NoCheckpoint, ListDesktop: o.ListDesktop})
	if err != nil {
		return nil, errors.Join(fmt.Errorf("--tools: %w", err), machines.Close())
	}
	s := newServer(ctx, set, instructions(ctx, machines))
	return &session{s, sync.OnceValue(func() error {
		defer log.Close()
		s.end()
		var closing sync.WaitGroup
		defer closing.Wait()
		for _, server := range servers {
			closing.Go(server.Close)
		}
		return errors.Join(set.Close(), machines.Close())
	})}, nil
}

// loadServers also keeps the agent from the file, which says what runs on the host and may hold tokens.
func (o *Options) loadServers(dirs state.Dirs) ([]upstream.Config, error) {
	if o.ServersFile == "" {
		// That directory is hidden already.
		configs, err := upstream.Load(filepath.Join(dirs.Config, config.ServersFile), o.Dir, tools.Globals)
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
		return configs, err
	}
	path, err := filepath.Abs(o.ServersFile)
	if err != nil {
		return nil, err
	}
	configs, err := upstream.Load(path, o.Dir, tools.Globals)
	if err != nil {
		return nil, fmt.Errorf("--servers: %w", err)
	}
	o.Private = path
	return configs, nil
}

// secrets returns the values that the user has given the session's programs.
func (o *Options) secrets(servers []upstream.Config) (values []string) {
	for _, server := range servers {
		values = append(values, server.Secrets()...)
	}
	_, _, choices, _ := o.Policy() // a mistake is reported when the sandbox is built
	for _, secret := range choices.Doors.Secrets {
		name, _, _ := strings.Cut(secret, "@")
		values = append(values, os.Getenv(name))
	}
	for _, entry := range choices.Environ(os.Environ()) {
		_, value, _ := strings.Cut(entry, "=")
		values = append(values, value)
	}
	return slices.DeleteFunc(values, func(value string) bool { return filepath.IsAbs(value) && fspath.Exists(value) })
}

func instructions(ctx context.Context, session *computers.Session) string {
	text := "These tools work in a sandbox, where you need no permission for anything that it lets you do."
	if c, err := session.Use(ctx, "", nil); err == nil {
		text += fmt.Sprintf(" The computer is %s, and the project is at %s.", c.ID, c.Dir())
		c.Done()
	}
	return text + " Use run_code to make many calls at once, or to sift long results."
}
