package tools

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// schemaOf leaves out null, since berth writes none and takes it for a missing argument.
func schemaOf[T any]() *jsonschema.Schema {
	s, err := jsonschema.For[T](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{reflect.TypeFor[json.RawMessage](): {Description: "any JSON"}}})
	if err != nil {
		panic(err) // the types are this package's
	}
	eachSchema(s, func(s *jsonschema.Schema) {
		if len(s.Types) == 2 && s.Types[0] == "null" {
			s.Type, s.Types = s.Types[1], nil
		}
		if len(s.Properties) > 0 || s.AdditionalProperties != nil && s.AdditionalProperties.Type == "" {
			s.AdditionalProperties = nil // a later release may have more
		}
		if s.Maximum != nil && *s.Maximum == math.MaxUint32 {
			s.Minimum, s.Maximum = nil, nil // which tell a model nothing
		}
	})
	return s
}

func eachSchema(s *jsonschema.Schema, visit func(*jsonschema.Schema)) {
	if s == nil {
		return
	}
	visit(s)
	eachSchema(s.Items, visit)
	for _, property := range s.Properties {
		eachSchema(property, visit)
	}
}

// PublicOutput is the schema of all that the tool returns, which a failure must fit too, or nil.
// It is brief, since some clients show it to the model.
func (t *Tool) PublicOutput() *jsonschema.Schema {
	if t.Desktop {
		return nil // there are many, and their results speak for themselves
	}
	s := t.Output.CloneSchemas()
	eachSchema(s, func(s *jsonschema.Schema) { s.Required = nil })
	delete(s.Properties, "notes") // they speak for themselves
	for _, property := range s.Properties {
		if property.Items != nil && len(property.Items.Properties) > 4 {
			property.Items = &jsonschema.Schema{Type: "object"}
		}
	}
	return s
}

// limit narrows an argument.
type limit func(*jsonschema.Schema)

func oneOf(name string, values ...string) limit {
	return func(s *jsonschema.Schema) {
		for _, value := range values {
			s.Properties[name].Enum = append(s.Properties[name].Enum, value)
		}
	}
}

func between(name string, least, most float64) limit {
	return func(s *jsonschema.Schema) { s.Properties[name].Minimum, s.Properties[name].Maximum = &least, &most }
}

func atLeast(name string, least float64) limit {
	return func(s *jsonschema.Schema) { s.Properties[name].Minimum = &least }
}

// checker words what is wrong with arguments, one at a time.
type checker struct {
	schema     *jsonschema.Schema
	properties map[string]*jsonschema.Resolved
}

func newChecker(s *jsonschema.Schema) *checker {
	c := &checker{schema: s, properties: map[string]*jsonschema.Resolved{}}
	for name, property := range s.Properties {
		resolved, err := property.Resolve(nil)
		if err != nil {
			panic(err) // the schemas are this package's
		}
		c.properties[name] = resolved
	}
	return c
}

// maxInteger is the largest that JSON keeps exactly everywhere.
const maxInteger = 1 << 53

// check returns arguments that fit the schema, with no nulls.
func (c *checker) check(arguments json.RawMessage) ([]byte, error) {
	var given map[string]any
	if len(arguments) > 0 && json.Unmarshal(arguments, &given) != nil {
		return nil, badArgs("the arguments must be an object with %s", strings.Join(c.schema.PropertyOrder, ", "))
	}
	dropNulls(given)
	var problems []string
	for _, name := range c.schema.Required {
		if err := targetError(c.schema.Properties[name]); given[name] == nil && err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		} else if given[name] == nil {
			problems = append(problems, name+": it is missing")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		number, _ := given[name].(float64)
		switch property := c.properties[name]; {
		case property == nil:
			problems = append(problems, fmt.Sprintf("%.40q: there is no such argument; there are %s", name, strings.Join(c.schema.PropertyOrder, ", ")))
		case targetError(property.Schema()) != nil: // it checks itself
		case property.Validate(given[name]) != nil || number > maxInteger:
			problems = append(problems, fmt.Sprintf("%s: want %s, not %.60s", name, wanted(property.Schema()), encode(given[name])))
		}
	}
	if len(problems) > 0 {
		return nil, badArgs("%s", strings.Join(problems[:min(len(problems), 5)], ". "))
	}
	return encode(given), nil
}

func dropNulls(object map[string]any) {
	maps.DeleteFunc(object, func(_ string, value any) bool {
		inner, _ := value.(map[string]any)
		dropNulls(inner)
		return value == nil
	})
}

func wanted(s *jsonschema.Schema) string {
	kind := map[string]string{"string": "a string", "boolean": "true or false", "integer": "a whole number", "number": "a number"}[s.Type]
	switch {
	case s.Enum != nil:
		return "one of " + string(encode(s.Enum))
	case s.Type == "array":
		return "a list, each " + wanted(s.Items)
	case s.Type == "object":
		return "an object with " + strings.Join(s.PropertyOrder, ", ")
	case s.Maximum != nil:
		return fmt.Sprintf("%s from %v to %v", kind, *s.Minimum, *s.Maximum)
	case s.Minimum != nil:
		return fmt.Sprintf("%s from %v up", kind, *s.Minimum)
	}
	return kind
}
