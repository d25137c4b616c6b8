// Package tsdecl writes TypeScript declarations for functions that have JSON schemas.
//
// The schemas may be a stranger's. What it does not understand becomes unknown, and no text
// in them can end a comment or a string.
package tsdecl

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// References can make a schema endless, so only so many of its parts are written.
const (
	maxDepth = 8
	maxParts = 2000
	// maxNesting counts unions and intersections too.
	maxNesting = 32
	// Once about maxText bytes are written, no other part is begun.
	maxText = 256 << 10
)

// Method declares an async member of an object. result is a type of TypeScript's.
func Method(name, description string, input *jsonschema.Schema, result string) string {
	optional := ""
	if input == nil || len(input.Required) == 0 {
		optional = "?"
	}
	return fmt.Sprintf("%s  %s(args%s: %s): Promise<%s>;\n", comment(description, "  "), key(name), optional, Type(input), result)
}

// Object declares a global with members from [Method].
func Object(name string, members []string) string {
	return fmt.Sprintf("declare const %s: {\n%s};\n", name, strings.Join(members, ""))
}

// Type returns the type of what s accepts, indented for a [Method].
func Type(s *jsonschema.Schema) string {
	return (&writer{root: s}).typeOf(s, 1)
}

type writer struct {
	root                 *jsonschema.Schema
	parts, nesting, text int
}

func (w *writer) typeOf(s *jsonschema.Schema, depth int) string {
	if w.parts++; s == nil || depth > maxDepth || w.parts > maxParts || w.nesting == maxNesting || w.text > maxText {
		return "unknown"
	}
	w.nesting, w.text = w.nesting+1, w.text+len(s.Ref)+len(s.AllOf)+len(s.AnyOf)+len(s.OneOf)+len(s.Types)+len(s.Required)
	defer func() { w.nesting-- }()
	var options []string
	switch {
	case s.Ref != "":
		return w.typeOf(w.lookUp(s.Ref), depth+1)
	case s.Const != nil:
		return w.count(literal(*s.Const))
	case len(s.Enum) > 0:
		for _, value := range s.Enum {
			options = append(options, w.count(literal(value)))
		}
	case len(s.Properties) > 0 && len(s.Types) == 0:
		return w.object(s, depth)
	case len(s.AllOf) > 0:
		for _, part := range s.AllOf {
			options = append(options, group(w.typeOf(part, depth)))
		}
		return strings.Join(options, " & ")
	case len(s.AnyOf)+len(s.OneOf) > 0:
		for _, option := range slices.Concat(s.AnyOf, s.OneOf) {
			options = append(options, w.typeOf(option, depth))
		}
	case len(s.Types) > 0:
		seen := map[string]bool{}
		for _, name := range s.Types {
			if !seen[name] {
				options, seen[name] = append(options, w.named(name, s, depth)), true
			}
		}
	default:
		return w.named(s.Type, s, depth)
	}
	return strings.Join(slices.Compact(options), " | ")
}

func (w *writer) count(text string) string {
	w.text += len(text) + 1
	return text
}

func (w *writer) lookUp(ref string) *jsonschema.Schema {
	if name, ok := strings.CutPrefix(ref, "#/$defs/"); ok {
		return w.root.Defs[name]
	}
	if name, ok := strings.CutPrefix(ref, "#/definitions/"); ok {
		return w.root.Definitions[name]
	}
	return nil
}

func (w *writer) named(name string, s *jsonschema.Schema, depth int) string {
	switch name {
	case "string", "number", "boolean", "null":
		return name
	case "integer":
		return "number"
	case "array":
		return group(w.typeOf(s.Items, depth)) + "[]"
	case "object":
		return w.object(s, depth)
	}
	return "unknown"
}

func (w *writer) object(s *jsonschema.Schema, depth int) string {
	if len(s.Properties) == 0 {
		return "Record<string, " + w.typeOf(s.AdditionalProperties, depth+1) + ">"
	}
	names := s.PropertyOrder
	if len(names) != len(s.Properties) {
		names = slices.Sorted(maps.Keys(s.Properties))
	}
	required := slices.Sorted(slices.Values(s.Required))
	indent := strings.Repeat("  ", depth+1)
	var out strings.Builder
	out.WriteString("{\n")
	for _, name := range names {
		property, optional := s.Properties[name], "?"
		if _, found := slices.BinarySearch(required, name); found {
			optional = ""
		}
		if property != nil {
			note := property.Description
			if property.Default != nil {
				note += " @default " + string(property.Default)
			}
			out.WriteString(comment(w.count(note), indent))
		}
		fmt.Fprintf(&out, "%s%s%s: %s;\n", w.count(indent), w.count(key(name)), optional, w.typeOf(property, depth+1))
	}
	return out.String() + indent[2:] + "}"
}

// group puts what may be a union in parentheses.
func group(text string) string {
	if strings.ContainsAny(text, "|&") {
		return "(" + text + ")"
	}
	return text
}

func comment(text, indent string) string {
	if text = strings.Join(strings.Fields(text), " "); text == "" {
		return ""
	}
	return indent + "/** " + strings.ReplaceAll(text, "*/", `*\/`) + " */\n"
}

func key(name string) string {
	// Bare, "new" would declare a constructor.
	if name == "" || name == "new" || '0' <= name[0] && name[0] <= '9' || strings.ContainsFunc(name, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z')
	}) {
		return literal(name)
	}
	return name
}

func literal[V any](value V) string {
	text, err := json.Marshal(value)
	if err != nil {
		return "unknown"
	}
	return string(text)
}
