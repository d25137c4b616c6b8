package npmrc_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/npmrc"
)

// FuzzPublic checks that a setting which commands are shown has no URL with a user in it.
func FuzzPublic(f *testing.F) {
	for _, value := range []string{"https://a.test/@scope ; note", `'https://u:p@a.test/'`, `https://u:p\#@a.test`, `"https:\u002f/u:p@a.test"`, `"\u0024{TOKEN}"`} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		s := npmrc.Setting{Key: "registry", Value: value}
		if u, err := url.Parse(s.Text()); s.IsPublic() && (err == nil && u.Scheme != "" && u.User != nil || strings.Contains(s.Text(), "${")) {
			t.Fatalf("%s counts as public", s.Text())
		}
	})
}
