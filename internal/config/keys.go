package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// The decoder compares each key with those before it, and every entry costs each run some calls.
const (
	maxKeys    = 1024
	maxEntries = 4096
)

// keyCheck refuses the first key that no field has. The decoder's own check ignores their case,
// and copies the whole file for each that is unknown.
type keyCheck struct {
	file          string
	parser        unstable.Parser
	keys, entries int
}

// place is a key, and the type of its field. That is nil for a value that the decoder will refuse.
type place struct {
	key   []string
	takes reflect.Type
}

// checkKeys leaves faults of syntax to the decoder.
func checkKeys(file string, data []byte) (err error) {
	c, top := keyCheck{file: file}, place{takes: reflect.TypeFor[Settings]()}
	table := top
	for c.parser.Reset(data); err == nil && c.parser.NextExpression(); {
		if e := c.parser.Expression(); e.Kind == unstable.KeyValue {
			err = c.visit(table, e)
		} else {
			table, err = c.enter(top, e)
		}
	}
	return err
}

func (c *keyCheck) visit(at place, node *unstable.Node) (err error) {
	if node.Kind == unstable.KeyValue {
		if at, err = c.enter(at, node); err != nil {
			return err
		}
		node = node.Value()
	}
	for items := node.Children(); err == nil && items.Next(); {
		if node.Kind == unstable.Array {
			if c.entries++; c.entries > maxEntries {
				return fmt.Errorf("%s: its lists may have at most %d entries in all", c.file, maxEntries)
			}
		}
		err = c.visit(at, items.Node())
	}
	return err
}

// enter follows the key of node.
func (c *keyCheck) enter(at place, node *unstable.Node) (place, error) {
	for parts := node.Key(); parts.Next(); {
		if c.keys++; c.keys > maxKeys {
			return at, fmt.Errorf("%s: it may have at most %d keys", c.file, maxKeys)
		}
		var known bool
		name := string(parts.Node().Data)
		at.key = append(slices.Clip(at.key), name)
		if at.takes, known = fieldType(at.takes, name); !known {
			return at, unknownKey(c.file, c.parser.Shape(parts.Node().Raw).Start.Line, strings.Join(at.key, "."))
		}
	}
	return at, nil
}

func fieldType(t reflect.Type, key string) (_ reflect.Type, known bool) {
	switch {
	case t == nil:
	case t.Kind() == reflect.Slice:
		return fieldType(t.Elem(), key)
	case t.Kind() == reflect.Map:
		return t.Elem(), true
	case t.Kind() == reflect.Struct:
		for field := range t.Fields() {
			if field.Anonymous {
				if inner, known := fieldType(field.Type, key); known {
					return inner, true
				}
			} else if key != "-" && field.Tag.Get("toml") == key {
				return field.Type, true
			}
		}
		return nil, false
	}
	return nil, true
}
