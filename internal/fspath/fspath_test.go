package fspath_test

import (
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/berth-sh/berth/internal/fspath"
	_ "github.com/berth-sh/berth/internal/testhost/seeded"
)

func TestResolveAgreesWithTheKernel(t *testing.T) {
	top := fspath.Resolve(t.TempDir()).Path
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(top, "")
		if err != nil || os.MkdirAll(dir+"/d/d", 0o700) != nil || os.WriteFile(dir+"/d/f", nil, 0o600) != nil {
			t.Fatal("no fixture")
		}
		path := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"d", "f", "l", "m", ".."}), 1, 3), func(s []string) string { return strings.Join(s, "/") })
		for _, link := range []string{"/l", "/m", "/d/l", "/d/d/m"} {
			if err := os.Symlink(rapid.SampledFrom([]string{"", dir + "/"}).Draw(t, "from")+path.Draw(t, "target"), dir+link); err != nil {
				t.Fatal(err)
			}
		}
		var resolver fspath.Resolver
		for range 8 {
			asked := dir + "/" + path.Draw(t, "path")
			loc := resolver.Resolve(asked)
			want, err := os.Stat(asked)
			if (err == nil) != (loc.Err == nil) {
				t.Fatalf("%s: the kernel says %v, Resolve %v", asked, err, loc.Err)
			}
			if got, _ := os.Lstat(loc.Path); err == nil && (!os.SameFile(got, want) || loc.Dir != want.IsDir()) {
				t.Fatalf("%s: %+v", asked, loc)
			}
		}
	})
}

func TestWithin(t *testing.T) {
	for _, c := range []struct {
		path, dir string
		want      bool
	}{{"/a", "/a", true}, {"/a/b", "/a", true}, {"/a", "/", true}, {"/ab", "/a", false}, {"/", "/a", false}} {
		if fspath.Within(c.path, c.dir) != c.want {
			t.Errorf("%+v", c)
		}
	}
}
