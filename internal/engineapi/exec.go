package engineapi

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"

	"github.com/moby/moby/api/types/container"
)

// CreateExec returns the ID of a program that is yet to start in a container.
func (c *Client) CreateExec(ctx context.Context, id string, q container.ExecCreateRequest) (string, error) {
	made, err := ask[container.ExecCreateResponse](ctx, c, call{method: http.MethodPost, path: "/containers/" + id + "/exec", json: q})
	return made.ID, err
}

// InspectExec describes that program.
func (c *Client) InspectExec(ctx context.Context, id string) (container.ExecInspectResponse, error) {
	return ask[container.ExecInspectResponse](ctx, c, get("/exec/"+id+"/json", nil))
}

// Stream takes a program's stdin, and gives its stdout and stderr in frames.
type Stream struct {
	net.Conn
	// early is what came with the answer's header.
	early []byte
}

func (s *Stream) Read(p []byte) (int, error) {
	if len(s.early) == 0 {
		return s.Conn.Read(p)
	}
	n := copy(p, s.early)
	s.early = s.early[n:]
	return n, nil
}

// CloseWrite ends the program's input.
func (s *Stream) CloseWrite() error {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// StartExec starts it, on a connection of its own. ctx bounds only the starting.
func (c *Client) StartExec(ctx context.Context, id string) (*Stream, error) {
	request, err := c.request(ctx, call{method: http.MethodPost, path: "/exec/" + id + "/start", json: container.ExecStartRequest{}})
	if err != nil {
		return nil, err
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", "tcp")
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, lost(ctx, err)
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	s := &Stream{Conn: conn}
	if c.tls != nil {
		config := c.tls.Clone()
		config.ServerName = c.base.Hostname()
		s.Conn = tls.Client(conn, config)
	}
	if s.early, err = upgrade(ctx, s.Conn, request); !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return s, nil
}

func upgrade(ctx context.Context, conn net.Conn, request *http.Request) (early []byte, err error) {
	if err := request.Write(conn); err != nil {
		return nil, lost(ctx, err)
	}
	in := bufio.NewReader(conn)
	answer, err := http.ReadResponse(in, request)
	switch {
	case err != nil:
		return nil, lost(ctx, err)
	case answer.StatusCode/100 == 2: // and its body would be the program's output
		return nil, &Refusal{answer.StatusCode, "the connection was not upgraded; a proxy on the way must allow that"}
	case answer.StatusCode != http.StatusSwitchingProtocols:
		return nil, refusal(answer)
	}
	return in.Peek(in.Buffered())
}
