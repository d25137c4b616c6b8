package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
)

type arguments map[string]any

// mcp is a `berth mcp` that is asked one thing at a time.
type mcp struct {
	*server
	calls int
}

func (w *world) startMCP(ctx context.Context, c cli) (*mcp, error) {
	s, err := w.start(c.command(ctx, "mcp"))
	if err != nil {
		return nil, err
	}
	m := &mcp{server: s}
	err = m.call("initialize", arguments{"protocolVersion": "2025-06-18", "capabilities": arguments{}, "clientInfo": arguments{"name": "stress", "version": "1"}})
	if err == nil {
		err = json.NewEncoder(m).Encode(arguments{"jsonrpc": "2.0", "method": "notifications/initialized"})
	}
	if err != nil {
		return nil, errors.Join(err, s.stop())
	}
	return m, nil
}

func (m *mcp) tool(name string, args arguments) error {
	return m.call("tools/call", arguments{"name": name, "arguments": args})
}

func (m *mcp) call(method string, params arguments) error {
	m.calls++
	if err := json.NewEncoder(m).Encode(arguments{"jsonrpc": "2.0", "id": m.calls, "method": method, "params": params}); err != nil {
		return err
	}
	for {
		var answer struct {
			ID     int
			Result *struct{ IsError bool }
		}
		line, err := m.ReadBytes('\n')
		if err == nil {
			err = json.Unmarshal(line, &answer)
		}
		switch {
		case err != nil:
			return err
		case answer.ID != m.calls:
		case answer.Result == nil || answer.Result.IsError:
			return fmt.Errorf("%s: %s", method, line)
		default:
			return nil
		}
	}
}
