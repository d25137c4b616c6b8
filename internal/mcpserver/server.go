// Package mcpserver serves a session's tools over the Model Context Protocol.
package mcpserver

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/berth-sh/berth/internal/tools"
	"github.com/berth-sh/berth/internal/version"
)

type server struct {
	set *tools.Set
	// open ends when the client has left, and every call with it.
	open   context.Context
	cancel context.CancelFunc
	// calls is held by each, and for good once the server has ended.
	calls     sync.RWMutex
	questions questions

	protocol *mcp.Server
	// listing guards listed, which is what the protocol knows.
	listing sync.Mutex
	listed  []*tools.Tool
}

// newServer returns one whose calls end with ctx at the latest.
func newServer(ctx context.Context, set *tools.Set, instructions string) *server {
	s := &server{set: set}
	s.open, s.cancel = context.WithCancel(ctx)
	protocol := mcp.NewServer(&mcp.Implementation{Name: "berth", Version: version.Current().Version}, &mcp.ServerOptions{
		Instructions: instructions, Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}},
		// The list and the instructions name the user's servers and project.
		SetCacheable: func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { c.CacheScope = "private" },
	})
	s.protocol = protocol
	s.updateList()
	// The library would refuse a tool that it does not know, and the audit log would miss that.
	protocol.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if call, ok := request.(*mcp.CallToolRequest); ok && call.Params != nil && !s.lists(call.Params.Name) {
				return s.call(ctx, call)
			}
			return next(ctx, method, request)
		}
	})
	return s
}

// end returns once all calls have been cancelled. It must be called once.
func (s *server) end() {
	s.cancel()
	s.calls.Lock()
}

// serve serves one client until its input ends, or the server does.
func (s *server) serve(in io.Reader, out io.Writer) error {
	writer := &output{to: out}
	reader := &input{lines: bufio.NewReaderSize(in, 64<<10), out: writer}
	session, err := s.protocol.Connect(s.open, &mcp.IOTransport{Reader: reader, Writer: writer, MaxLineLength: 2 * maxMessage}, nil)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- session.Wait() }()
	select {
	case err = <-ended:
	case <-s.open.Done():
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// updateList tells the client of the tools that have become of use, or ceased to be.
func (s *server) updateList() {
	s.listing.Lock()
	defer s.listing.Unlock()
	now := s.set.Listed()
	for _, t := range s.set.Tools {
		if is, was := slices.Contains(now, t), slices.Contains(s.listed, t); is && !was {
			s.protocol.AddTool(describe(t), s.call)
		} else if was && !is {
			s.protocol.RemoveTools(t.Name)
		}
	}
	s.listed = now
}

func (s *server) lists(name string) bool {
	s.listing.Lock()
	defer s.listing.Unlock()
	return slices.ContainsFunc(s.listed, func(t *tools.Tool) bool { return t.Name == name })
}

func describe(t *tools.Tool) *mcp.Tool {
	// Unless it is read-only, a tool counts as destructive.
	hints := &mcp.ToolAnnotations{ReadOnlyHint: t.ReadOnly, IdempotentHint: t.ReadOnly, OpenWorldHint: new(!t.Local)}
	described := &mcp.Tool{Name: t.Name, Title: t.Title, Description: t.Description, InputSchema: t.Input, Annotations: hints}
	if output := t.PublicOutput(); output != nil {
		described.OutputSchema = output
	}
	return described
}

func (s *server) call(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	if !s.calls.TryRLock() {
		return nil, context.Canceled
	}
	defer s.calls.RUnlock()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.open, cancel)()

	var caller tools.Caller
	if info := request.ClientInfo(); info != nil {
		caller.Client = info.Name
	}
	asker := s.questions.askerFor(request, &caller)
	stopReporting := s.reportProgress(ctx, request, &caller)
	reply := s.set.Call(ctx, request.Params.Name, request.Params.Arguments, caller)
	s.updateList()
	if stopReporting(); reply.Failure != nil && errors.Is(reply.Failure.Cause, tools.ErrAsked) {
		return asker.pending, nil
	}
	if !s.set.Has(request.Params.Name) {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: reply.Text, Data: reply.Data}
	}
	result := &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: reply.Text}}, StructuredContent: reply.Data, IsError: reply.Failure != nil}
	for _, image := range reply.Images {
		result.Content = append(result.Content, &mcp.ImageContent{MIMEType: image.MIMEType, Data: image.Data})
	}
	if len(reply.Images) > 0 && strings.HasPrefix(caller.Client, "codex") {
		result.StructuredContent = nil // Codex would show the model that alone
	}
	return result, nil
}
