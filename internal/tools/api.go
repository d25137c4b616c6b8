package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-sh/berth/internal/tsdecl"
)

// maxFound is how many functions a search with words returns.
const maxFound = 20

// function is one that a program can call.
type function struct {
	// Name begins with its global's.
	Name        string `json:"name"`
	Description string `json:"description"`

	global  string
	declare func() string
	score   int
}

// functions returns those of the globals that are wanted. A server that fails has one entry, which says why.
func (s *Set) functions(ctx context.Context, wanted func(global string) bool) (all []function) {
	for _, t := range inPrograms(s.Listed()) {
		if wanted("tools") {
			all = append(all, function{Name: "tools." + t.Name, Description: t.Description, global: "tools", declare: func() string {
				return tsdecl.Method(t.Name, t.Description, t.Input, tsdecl.Type(t.Output))
			}})
		}
	}
	for _, l := range s.listServers(ctx, wanted) {
		global := l.server.Global
		if l.err != nil {
			all = append(all, function{Name: global, Description: l.err.Error(), global: global})
		}
		for _, t := range l.tools {
			all = append(all, function{Name: global + "." + t.Name, Description: t.Description, global: global, declare: func() string {
				result := "string | unknown"
				if t.Output != nil {
					result = tsdecl.Type(t.Output)
				}
				return tsdecl.Method(t.Name, t.Description, t.Input, result)
			}})
		}
	}
	return all
}

// words takes a string, a list of them, or an object with either under key.
func words(arg json.RawMessage, key string) ([]string, error) {
	var fields map[string]json.RawMessage
	if json.Unmarshal(arg, &fields) == nil {
		if arg = fields[key]; len(fields) == 0 {
			return nil, nil
		}
	}
	var one string
	var many []string
	if json.Unmarshal(arg, &one) == nil {
		return []string{one}, nil
	} else if json.Unmarshal(arg, &many) == nil {
		return many, nil
	}
	return nil, fmt.Errorf("%s: want a string", key)
}

// searchAPI ranks functions by the words in their names and descriptions. With none, it lists them all.
func (s *Set) searchAPI(ctx context.Context, arg json.RawMessage) (json.RawMessage, error) {
	query, err := words(arg, "query")
	if err != nil {
		return nil, err
	}
	query = strings.FieldsFunc(strings.ToLower(strings.Join(query, " ")), func(r rune) bool { return r == '_' || r < 0x80 && !isInName(r) })
	found := []function{}
	for _, f := range s.functions(ctx, func(string) bool { return true }) {
		name, description := strings.ToLower(f.Name), strings.ToLower(f.Description)
		for _, word := range query {
			if len(word) > 3 {
				word = strings.TrimSuffix(word, "s")
			}
			if strings.Contains(name, word) {
				f.score += 3
			}
			if strings.Contains(description, word) {
				f.score++
			}
		}
		if f.declare != nil {
			first, _, _ := strings.Cut(strings.Join(strings.Fields(f.Description), " "), ". ")
			f.Description = fmt.Sprintf("%.200s", first)
		}
		if f.score > 0 || len(query) == 0 || f.declare == nil {
			found = append(found, f)
		}
	}
	slices.SortStableFunc(found, func(a, b function) int { return cmp.Compare(b.score, a.score) })
	if len(query) > 0 {
		found = found[:min(len(found), maxFound)]
	}
	return encode(found), nil
}

// describeAPI declares functions, or whole globals, by their names.
func (s *Set) describeAPI(ctx context.Context, arg json.RawMessage) (json.RawMessage, error) {
	names, err := words(arg, "name")
	if err == nil && len(names) == 0 {
		err = errors.New(`name: it is missing; give a global or a function, such as "tools" or "tools.exec"`)
	}
	if err != nil {
		return nil, err
	}
	var text strings.Builder
	for _, name := range names {
		global, _, _ := strings.Cut(name, ".")
		var members []string
		for _, f := range s.functions(ctx, func(g string) bool { return g == global }) {
			if f.declare == nil {
				return nil, errors.New(f.Description)
			} else if name == f.global || name == f.Name {
				members = append(members, f.declare())
			}
		}
		if members == nil {
			return nil, fmt.Errorf("name: there is no %.80q; api.search finds what there is", name)
		}
		text.WriteString(tsdecl.Object(global, members))
	}
	return encode(text.String()), nil
}
