package tsdecl

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/evanw/esbuild/pkg/api"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/berth-sh/berth/internal/testhost/cost"
)

// FuzzMethod checks that any schema gives a declaration, and no code.
func FuzzMethod(f *testing.F) {
	f.Add("name", "*/ throw 1", `{"properties":{"a\"":{"type":["array","null"],"items":{"enum":[1,"*/",{"a":[]}]},"default":"*/"}},"required":["a\""]}`)
	f.Add("new", "", `{"$defs":{"a":{"anyOf":[{"$ref":"#/$defs/a"},{"const":-1e-9}]}},"allOf":[{"$ref":"#/$defs/a"},true,{"type":"object"}]}`)
	f.Fuzz(func(t *testing.T, name, description, schema string) {
		var s jsonschema.Schema
		if json.Unmarshal([]byte(schema), &s) != nil {
			return
		}
		declared := Object("server", []string{Method(name, description, &s, "void")})
		if parsed := api.Transform(declared, api.TransformOptions{Loader: api.LoaderTS}); len(parsed.Errors)+len(parsed.Code) > 0 {
			t.Fatalf("%s\nis more than a declaration: %s %v", declared, parsed.Code, parsed.Errors)
		}
	})
}

func TestASchemaCannotMultiplyItsOwnSize(t *testing.T) {
	large := &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{"p": {Description: strings.Repeat("x", 32<<10)}}}
	nested := large
	for range 1000 {
		nested = &jsonschema.Schema{AllOf: []*jsonschema.Schema{nested, {Type: "null"}}}
	}
	for _, s := range []*jsonschema.Schema{
		{Defs: map[string]*jsonschema.Schema{"a": large}, AnyOf: slices.Repeat([]*jsonschema.Schema{{Ref: "#/$defs/a"}}, 600)},
		{Types: slices.Repeat([]string{"object"}, 1000), Properties: large.Properties},
		nested,
	} {
		cost.AtMost(t, 32*maxText, func() { Type(s) })
	}
}
