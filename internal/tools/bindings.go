package tools

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/berth-sh/berth/code"
	"github.com/berth-sh/berth/internal/upstream"
	"github.com/berth-sh/berth/provider"
)

// bindings starts only the servers that the program names, which most never do.
func (p *run) bindings(ctx context.Context, program string) []code.Namespace {
	own := code.Namespace{Global: "tools", Lenient: true, Functions: map[string]code.Func{}, ErrorClass: &code.ErrorClass{Name: "ToolError", MemberNameProperty: "tool"}}
	// All are bound, since a program may spawn a desktop.
	for _, t := range inPrograms(p.set.Tools) {
		own.Functions[t.Name] = p.bind(t.Name, func(ctx context.Context, arg json.RawMessage, caller Caller) Reply {
			return p.set.Call(ctx, t.Name, arg, caller)
		})
	}
	all := []code.Namespace{own, {Global: "api", Lenient: true, Functions: map[string]code.Func{"search": p.set.searchAPI, "describe": p.set.describeAPI}}}

	p.call.watch(func() string { return "starting MCP servers" })
	for _, l := range p.set.listServers(ctx, func(global string) bool { return mentions(program, global) }) {
		if l.err != nil {
			p.call.notes = append(p.call.notes, l.err.Error())
		}
		space := code.Namespace{Global: l.server.Global, Lenient: true, Functions: map[string]code.Func{}}
		for _, t := range l.tools {
			space.Functions[t.Name] = p.bindServer(l.server, t.Name)
		}
		all = append(all, space)
	}
	return all
}

func inPrograms(tools []*Tool) []*Tool {
	return slices.DeleteFunc(slices.Clone(tools), func(t *Tool) bool { return t.Name == "run_code" })
}

// mentions reports whether word is in text, and not as a part of a longer name.
func mentions(text, word string) bool {
	for name := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isInName(r) }) {
		if name == word {
			return true
		}
	}
	return false
}

func isInName(r rune) bool { return r == '_' || '0' <= r && r <= '9' || 'a' <= r|0x20 && r|0x20 <= 'z' }

func (p *run) bindServer(server *upstream.Server, tool string) code.Func {
	name := server.Global + "." + tool
	return p.bind(name, func(ctx context.Context, arg json.RawMessage, caller Caller) Reply {
		return p.set.record(name, arg, caller, false, func(c *call) (reply Reply, err error) {
			if err := p.set.beforeServer(ctx, c, server); err != nil {
				return reply, err
			}
			reply.Data, err = server.Call(ctx, tool, arg)
			if _, own := errors.AsType[upstream.ToolError](err); own {
				err = &provider.Error{Code: "tool_error", Err: err}
			}
			return reply, err
		})
	})
}

// listing is what a server has, or why that is not known.
type listing struct {
	server *upstream.Server
	tools  []upstream.Tool
	err    error
}

// listServers asks those that are wanted, all at a time.
func (s *Set) listServers(ctx context.Context, wanted func(global string) bool) (listings []*listing) {
	var asking sync.WaitGroup
	for _, server := range s.Servers {
		if wanted(server.Global) {
			l := &listing{server: server}
			listings = append(listings, l)
			asking.Go(func() { l.tools, l.err = server.Tools(ctx) })
		}
	}
	asking.Wait()
	return listings
}
