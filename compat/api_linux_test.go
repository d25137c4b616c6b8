package compat

import (
	"fmt"
	"go/token"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestGoAPI(t *testing.T) {
	t.Parallel()
	a := api{names: map[*types.TypeName]string{}}
	all := loadPackages(t)
	for _, dir := range slices.Sorted(maps.Keys(all)) {
		if !isInternal(all[dir]) {
			for _, name := range all[dir].Scope().Names() {
				a.object(all[dir].Scope().Lookup(name))
			}
		}
	}
	holdTo(t, "api.txt", a.finish())
}

func isInternal(p *types.Package) bool {
	return p != nil && strings.HasPrefix(p.Path(), module) && strings.Contains(p.Path()+"/", "/internal/")
}

// api lists all that another module can use.
type api struct {
	lines []string
	// names has the public alias of an internal type, which is then free to move.
	names map[*types.TypeName]string
	// reached are the internal types that public ones lead to.
	reached []*types.Named
}

func qualifier(p *types.Package) string {
	if p.Path() == module {
		return p.Name()
	}
	return strings.TrimPrefix(p.Path(), module+"/")
}

func fullName(o types.Object) string { return qualifier(o.Pkg()) + "." + o.Name() }

func (a *api) add(format string, args ...any) {
	a.lines = append(a.lines, fmt.Sprintf(format, args...))
}

func (a *api) object(o types.Object) {
	if !o.Exported() {
		return
	}
	switch name := fullName(o); o := o.(type) {
	case *types.Const:
		a.add("%s const %s = %s", name, a.show(o.Type()), o.Val().ExactString())
	case *types.Var:
		a.add("%s var %s", name, a.show(o.Type()))
	case *types.Func:
		a.add("%s %s", name, a.show(o.Type()))
	case *types.TypeName:
		named, _ := types.Unalias(o.Type()).(*types.Named)
		switch {
		case !o.IsAlias():
			a.members(name, named)
		case named != nil && isInternal(named.Obj().Pkg()) && a.names[named.Obj()] == "":
			a.names[named.Obj()] = name
			a.members(name, named)
		default:
			a.add("%s = %s", name, a.show(o.Type()))
		}
	}
}

func (a *api) members(name string, t *types.Named) {
	switch shape := t.Underlying().(type) {
	case *types.Interface:
		var methods []string
		for m := range shape.Methods() {
			methods = append(methods, m.Name())
		}
		// A new method breaks whoever implements it, if anybody can.
		if slices.ContainsFunc(methods, func(m string) bool { return !token.IsExported(m) }) {
			a.add("%s sealed interface", name)
		} else {
			a.add("%s interface of %s", name, methods)
		}
	case *types.Struct:
		a.add("%s struct", name)
		a.fields(name, shape)
	default:
		a.add("%s type %s", name, a.show(shape))
	}
	ofValue := types.NewMethodSet(t)
	for _, m := range slices.AppendSeq(slices.Collect(ofValue.Methods()), types.NewMethodSet(types.NewPointer(t)).Methods()) {
		if o := m.Obj(); o.Exported() && ofValue.Lookup(o.Pkg(), o.Name()) != nil {
			a.add("%s.%s method %s", name, o.Name(), a.show(m.Type()))
		} else if o.Exported() {
			a.add("%s.%s pointer method %s", name, o.Name(), a.show(m.Type()))
		}
	}
}

func (a *api) fields(name string, s *types.Struct) {
	for i := range s.NumFields() {
		field := s.Field(i)
		if inner, ok := field.Type().Underlying().(*types.Struct); ok && field.Embedded() && !field.Exported() {
			a.fields(name, inner)
		} else if field.Exported() {
			a.add("%s", strings.TrimSpace(fmt.Sprintf("%s.%s field %s %s", name, field.Name(), a.show(field.Type()), s.Tag(i))))
		}
	}
}

func (a *api) show(t types.Type) string { return types.TypeString(a.plain(t), qualifier) }

// plain returns t without aliases and the names of parameters, neither of which matters to a caller.
func (a *api) plain(t types.Type) types.Type {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		if isInternal(t.Obj().Pkg()) && !slices.Contains(a.reached, t) {
			a.reached = append(a.reached, t)
		}
		return t
	case *types.Pointer:
		return types.NewPointer(a.plain(t.Elem()))
	case *types.Slice:
		return types.NewSlice(a.plain(t.Elem()))
	case *types.Map:
		return types.NewMap(a.plain(t.Key()), a.plain(t.Elem()))
	case *types.Signature:
		unnamed := func(list *types.Tuple) *types.Tuple {
			var vars []*types.Var
			for v := range list.Variables() {
				vars = append(vars, types.NewParam(0, nil, "", a.plain(v.Type())))
			}
			return types.NewTuple(vars...)
		}
		return types.NewSignatureType(nil, nil, nil, unnamed(t.Params()), unnamed(t.Results()), t.Variadic())
	default:
		return t
	}
}

// finish adds the internal types that have no alias, and calls the others by theirs.
func (a *api) finish() []string {
	aliases := map[string]string{}
	for i := 0; i < len(a.reached); i++ { // which grows meanwhile
		if o := a.reached[i].Obj(); a.names[o] == "" {
			a.members(fullName(o), a.reached[i])
		} else {
			aliases[fullName(o)] = a.names[o]
		}
	}
	internal := regexp.MustCompile(`[\w/]*internal/[\w/]+\.\w+`)
	for i, line := range a.lines {
		a.lines[i] = internal.ReplaceAllStringFunc(line, func(name string) string {
			if alias := aliases[name]; alias != "" {
				return alias
			}
			return name
		})
	}
	return a.lines
}
