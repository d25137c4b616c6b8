// Package upstream is a client of the other MCP servers that the user has configured.
//
// Each runs in a sandbox of its own, so that the agent's commands cannot read its variables.
package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/version"
)

const (
	// startLimit leaves npx the time to download a server.
	startLimit = 90 * time.Second
	maxTools   = 10_000
)

// Place is where servers run.
type Place struct {
	Dir string
	// Apart is a directory that the agent cannot write. It is made if it is needed.
	Apart string
	// Sandbox returns what a server's is made from, before its own additions.
	Sandbox func() (berth.Options, error)
	Notify  func(line string)
}

// Tool is one of a server's. A schema may be nil.
type Tool struct {
	Name, Description string
	Input, Output     *jsonschema.Schema
}

// Server starts at its first use, and again if it has ended. It is safe for concurrent use.
type Server struct {
	Config
	place Place
	// current holds the connection, or nil, unless somebody is working on that.
	current chan *connection
}

// New returns a Server, which must be closed.
func New(c Config, place Place) *Server {
	s := &Server{Config: c, place: place, current: make(chan *connection, 1)}
	s.current <- nil
	return s
}

type connection struct {
	session *mcp.ClientSession
	process *process
	// tools is nil until they have been listed, and stale has a value once they have changed.
	tools []Tool
	stale chan struct{}
	ended chan struct{}
	// expired is set once the server no longer knows the session.
	expired atomic.Bool
}

// Tools returns the server's tools.
func (s *Server) Tools(ctx context.Context) ([]Tool, error) {
	_, tools, err := s.connect(ctx)
	return tools, err
}

func (s *Server) connect(ctx context.Context) (c *connection, _ []Tool, err error) {
	select {
	case c = <-s.current:
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	}
	defer func() { s.current <- c }()
	if c != nil && c.expired.Load() {
		go c.close() // it waits for other calls
		c = nil
	}
	if c != nil {
		select {
		case <-c.ended:
			c.close()
			c = nil
		case <-c.stale:
			c.tools = nil
		default:
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, startLimit, fmt.Errorf("it did not answer in %v", startLimit))
	defer cancel()
	if c == nil {
		c, err = s.start(ctx)
	}
	if err == nil && c.tools == nil {
		c.tools, err = until(ctx, c.list)
	}
	if err != nil {
		return c, nil, fmt.Errorf("the server %s is unavailable: %s", s.Name, s.withoutSecrets(err.Error()))
	}
	return c, c.tools, nil
}

// until returns when ctx ends, which the library does not while it writes to a server that has
// stopped reading. That write ends with the server.
func until[R any](ctx context.Context, ask func(context.Context) (R, error)) (none R, _ error) {
	var result R
	answered := make(chan error, 1)
	go func() {
		var err error
		result, err = ask(ctx)
		answered <- err
	}()
	select {
	case err := <-answered:
		return result, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

func (s *Server) start(ctx context.Context) (_ *connection, err error) {
	if s.unusable != nil {
		return nil, s.unusable
	}
	c := &connection{stale: make(chan struct{}, 1), ended: make(chan struct{})}
	transport := s.overHTTP()
	if s.Command != "" {
		if c.process, err = s.launch(ctx); err != nil {
			return nil, err
		}
		transport = &mcp.IOTransport{Reader: c.process.stdout, Writer: c.process.stdin}
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "berth", Version: version.Current().Version}, &mcp.ClientOptions{
		Capabilities: new(mcp.ClientCapabilities),
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {
			select {
			case c.stale <- struct{}{}:
			default:
			}
		},
	})
	// Some transports last only as long as the context that they connect with.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, end)()
	if c.session, err = client.Connect(life, transport, nil); err != nil {
		if end(); ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return nil, c.explain(err)
	}
	go func() {
		_ = c.session.Wait() // the next call finds out why
		end()
		close(c.ended)
	}()
	return c, nil
}

func (c *connection) list(ctx context.Context) ([]Tool, error) {
	tools := []Tool{}
	for t, err := range c.session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		} else if len(tools) == maxTools {
			return nil, fmt.Errorf("it has over %d tools", maxTools)
		}
		tools = append(tools, Tool{Name: t.Name, Description: t.Description, Input: schemaOf(t.InputSchema), Output: schemaOf(t.OutputSchema)})
	}
	return slices.Clip(tools), nil
}

func schemaOf[V any](decoded V) (schema *jsonschema.Schema) {
	if data, err := json.Marshal(decoded); err != nil || json.Unmarshal(data, &schema) != nil {
		return nil // it is only for declarations
	}
	return schema
}

// Call returns the tool's structured result or, if it has none, its text. One with more than
// text gives its list of content. A tool's own error is a [ToolError].
func (s *Server) Call(ctx context.Context, tool string, arguments json.RawMessage) (json.RawMessage, error) {
	params := &mcp.CallToolParams{Name: tool, Arguments: arguments}
	result, err := s.call(ctx, params)
	if errors.Is(err, errExpired) {
		result, err = s.call(ctx, params)
	}
	if err != nil {
		return nil, err
	}
	text, onlyText := textOf(result.Content)
	switch {
	case result.IsError:
		return nil, ToolError(s.withoutSecrets(text))
	case result.StructuredContent != nil:
		return json.Marshal(result.StructuredContent)
	case onlyText:
		return json.Marshal(text)
	}
	return json.Marshal(result.Content)
}

var errExpired = errors.New("the server has ended the session, and did not begin the call")

func (s *Server) call(ctx context.Context, params *mcp.CallToolParams) (*mcp.CallToolResult, error) {
	c, _, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	var refused atomic.Bool
	result, err := until(context.WithValue(ctx, refusedKey{}, &refused), func(ctx context.Context) (*mcp.CallToolResult, error) {
		return c.session.CallTool(ctx, params)
	})
	switch {
	case err == nil:
		return result, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case refused.Load():
		c.expired.Store(true)
		return nil, errExpired
	case c.hasEnded(err):
		err = fmt.Errorf("the server %s ended during the call, whose outcome is unknown: %w", s.Name, c.explain(err))
	}
	return nil, errors.New(s.withoutSecrets(err.Error()))
}

// withoutSecrets is for an error that may repeat the server's URL or last words to the agent.
func (s *Server) withoutSecrets(text string) string {
	const shortest = 6 // "1" and "true" are none
	secrets := append(s.Secrets(), s.URL)
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) }) // one may hold another
	for _, secret := range secrets {
		if len(secret) >= shortest {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}

// ToolError is what a tool said of its own failure.
type ToolError string

func (e ToolError) Error() string { return string(e) }

func textOf(content []mcp.Content) (text string, only bool) {
	only = true
	for _, part := range content {
		if t, ok := part.(*mcp.TextContent); !ok {
			only = false
		} else if text == "" {
			text = t.Text
		} else {
			text += "\n" + t.Text
		}
	}
	return text, only
}

// hasEnded tells a lost connection from an answer that is an error.
func (c *connection) hasEnded(err error) bool {
	if _, answered := errors.AsType[*jsonrpc.Error](err); answered && !errors.Is(err, mcp.ErrConnectionClosed) {
		return false
	}
	select {
	case <-c.ended:
		return true
	case <-time.After(exitGrace):
		return false
	}
}

// explain ends the process, and prefers its last words to err.
func (c *connection) explain(err error) error {
	if c.process == nil {
		return err
	}
	return c.process.explain(err)
}

func (c *connection) close() {
	if c.process != nil {
		c.process.end()
	}
	_ = c.session.Close() // nothing is left to do about it
}

// Close ends the server. No call may be in progress.
func (s *Server) Close() {
	if c := <-s.current; c != nil {
		c.close()
	}
	s.current <- nil
}
