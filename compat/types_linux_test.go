package compat

import (
	"cmp"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
)

const module = "github.com/berth-sh/berth"

// packages has the types of berth's packages, by their directory, as the compiler has left them in its cache.
var packages = sync.OnceValues(func() (map[string]*types.Package, error) {
	list := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}", ".", "./code/...", "./desktop/...", "./policy/...", "./provider/...", "./workspace/...", "./internal/cli")
	list.Dir, list.Env, list.Stderr = "..", append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	out, err := list.Output()
	if err != nil {
		return nil, err
	}
	files, all := map[string]string{}, map[string]*types.Package{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	for path := range files {
		if dir, ours := strings.CutPrefix(path+"/", module+"/"); ours {
			if all[strings.TrimSuffix(dir, "/")], err = compiled.Import(path); err != nil {
				return nil, err
			}
		}
	}
	return all, nil
})

func loadPackages(t *testing.T) map[string]*types.Package {
	all, err := packages()
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// lookUp finds a name such as "internal/wire.Open".
func lookUp(t *testing.T, name string) types.Object {
	dir, base, _ := strings.Cut(name, ".")
	if p := loadPackages(t)[dir]; p != nil && p.Scope().Lookup(base) != nil {
		return p.Scope().Lookup(base)
	}
	t.Fatalf("there is no %s; if it has moved, name its new place here", name)
	return nil
}

func hasMethod(t types.Type, names ...string) bool {
	methods := types.NewMethodSet(types.NewPointer(t))
	return slices.ContainsFunc(names, func(name string) bool { return methods.Lookup(nil, name) != nil })
}

// encoded lists the places in a value of a type, each with what is there, by the field tags under key.
// No line has a name from Go, so types can be renamed.
func encoded(key, path string, t types.Type, within ...types.Type) (lines []string) {
	if slices.Contains(within, t) {
		return []string{path + " recursive"}
	}
	if hasMethod(t, "MarshalText", "UnmarshalText") {
		return []string{path + " text"}
	}
	switch shape := t.Underlying().(type) {
	case *types.Pointer:
		return encoded(key, path, shape.Elem(), within...)
	case *types.Map:
		return encoded(key, path+".*", shape.Elem(), append(within, t)...)
	case *types.Slice:
		if types.Identical(shape.Elem(), types.Typ[types.Byte]) {
			return []string{path + " data"}
		}
		return encoded(key, path+"[]", shape.Elem(), append(within, t)...)
	case *types.Struct:
		for i := range shape.NumFields() {
			name, _, _ := strings.Cut(reflect.StructTag(shape.Tag(i)).Get(key), ",")
			if field := shape.Field(i); field.Embedded() && name == "" {
				lines = append(lines, encoded(key, path, field.Type(), append(within, t)...)...)
			} else if field.Exported() && name != "-" {
				lines = append(lines, encoded(key, path+"."+cmp.Or(name, field.Name()), field.Type(), append(within, t)...)...)
			}
		}
		return lines
	case *types.Basic:
		if shape.Info()&types.IsNumeric != 0 {
			return []string{path + " number"}
		}
		return []string{path + " " + shape.Name()}
	}
	return []string{path + " any"}
}
