package compat

import (
	"fmt"
	"go/constant"
	"go/types"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/berth-sh/berth/internal/wire"
)

func TestMCPTools(t *testing.T) {
	t.Parallel()
	client := newUser(t).mcp("--desktop-tools")
	defer client.close()
	type tool struct {
		Name                      string
		InputSchema, OutputSchema *jsonschema.Schema
	}
	var lines []string
	for _, tool := range decode[struct{ Tools []tool }](client.user, string(client.call("tools/list", "{}").Result)).Tools {
		lines = slices.Concat(lines, schemaLines(tool.Name+" takes ", tool.InputSchema, true), schemaLines(tool.Name+" gives ", tool.OutputSchema, false))
	}
	holdTo(t, "tools.txt", lines)
}

func schemaLines(path string, s *jsonschema.Schema, input bool) (lines []string) {
	if s == nil {
		return nil
	}
	for _, kind := range append(s.Types, s.Type) {
		if kind != "" {
			lines = append(lines, path+" "+kind)
		}
	}
	for _, value := range s.Enum {
		lines = append(lines, fmt.Sprintf("%s = %v", path, value))
	}
	if input && len(s.Properties) > 0 { // on one line, since one more breaks callers
		lines = append(lines, fmt.Sprintf("%s needs %s", path, slices.Sorted(slices.Values(s.Required))))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		lines = append(lines, schemaLines(path+"."+name, s.Properties[name], input)...)
	}
	for _, choice := range slices.Concat(s.AnyOf, s.OneOf) {
		lines = append(lines, schemaLines(path, choice, input)...)
	}
	return append(lines, schemaLines(path+"[]", s.Items, input)...)
}

// A method counts only if a real server knows it. That does nothing for a client which has not greeted it.
func TestWireMethods(t *testing.T) {
	t.Parallel()
	server := newUser(t).talkTo("berth exec-server --listen stdio")
	defer server.close()
	serves := func(method string) bool {
		return server.call(method, `"nothing"`).Error.Code != int(wire.UnknownMethod)
	}
	if serves("no/such") {
		t.Fatal("an unknown method cannot be told from others")
	}
	var lines []string
	sources, _ := filepath.Glob("../internal/wire/*.go")
	declaration := regexp.MustCompile(`(\w+) += (Method|Notification)\[.*\]\{"(.*)"\}`)
	for _, source := range sources {
		text, err := os.ReadFile(source)
		server.ok(err)
		for _, found := range declaration.FindAllStringSubmatch(string(text), -1) {
			variable, kind, method := found[1], found[2], found[3]
			if strings.HasSuffix(source, "_test.go") || kind == "Method" && !serves(method) {
				continue
			}
			lines = append(lines, method+" is a "+strings.ToLower(kind))
			if generic, ok := lookUp(t, "internal/wire."+variable).Type().(*types.Named); ok {
				for i := range generic.TypeArgs().Len() {
					lines = append(lines, encoded("json", method+[]string{" takes ", " gives "}[i], generic.TypeArgs().At(i))...)
				}
			}
		}
	}
	holdTo(t, "wire.txt", lines)
}

func TestPluginProtocol(t *testing.T) {
	t.Parallel()
	var lines []string
	method := lookUp(t, "internal/pluginwire.Method")
	for _, name := range method.Pkg().Scope().Names() {
		switch o := method.Pkg().Scope().Lookup(name).(type) {
		case *types.Const:
			if o.Type() == method.Type() {
				lines = append(lines, "method "+constant.StringVal(o.Val()))
			}
		case *types.TypeName:
			if s, ok := o.Type().Underlying().(*types.Struct); ok && o.Exported() && s.NumFields() > 0 && s.Tag(s.NumFields()-1) != "" {
				lines = append(lines, encoded("json", name, o.Type())...)
			}
		}
	}
	holdTo(t, "plugins.txt", lines)
}

// A server cannot list its routes, so routes.txt is written by hand, in the order in which they are tried.
func TestHTTPRoutes(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	s := u.serve()
	defer s.close()
	defer u.stopMachines()
	box := decode[sandbox](u, s.must("POST /sandboxes", `{"templateID":"base"}`, sandbox{}))
	// Most routes find fault with an empty object, and so show that they exist.
	serves := func(line string) bool {
		var in sandbox
		request, inside := strings.CutSuffix(line, " in a sandbox")
		if inside {
			in = box
		}
		status, _ := s.ask(strings.ReplaceAll(request, "{id}", box.ID), "{}", in)
		return status < http.StatusInternalServerError && status != http.StatusUnauthorized && status != http.StatusMethodNotAllowed
	}
	for _, absent := range []string{"GET /no-such", "PUT /machines", "GET /machines/{id}/no-such", "POST /process.Process/NoSuch in a sandbox"} {
		if serves(absent) {
			t.Fatalf("%q cannot be told from a route", absent)
		}
	}
	for _, line := range readList(t, "routes.txt") {
		if !serves(line) {
			t.Errorf("programs may rely on %q, which is not served", line)
		}
	}
}
