package docker

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/provider"
)

func writeFiles(t *testing.T, files map[string]string) (dir string) {
	dir = fspath.Resolve(t.TempDir()).Path
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestEngineIsTheOneThatDockerWouldUse(t *testing.T) {
	meta := func(name string) string {
		return fmt.Sprintf("contexts/meta/%x/meta.json", sha256.Sum256([]byte(name)))
	}
	dir := writeFiles(t, map[string]string{
		"config.json":   `{"currentContext": "current"}`,
		meta("current"): `{"Endpoints": {"docker": {"Host": "unix:///current"}}}`,
		meta("lax"):     `{"Endpoints": {"docker": {"Host": "tcp://lax:1", "SkipTLSVerify": true}}}`,
		"podman.sock":   "",
	})
	for _, c := range []struct {
		env, want string
		extra     map[string]string
	}{
		{"", "unix:///current", nil},
		{"DOCKER_CONTEXT=lax", "tcp://lax:1", map[string]string{tlsDir: fmt.Sprintf("%s/contexts/tls/%x/docker", dir, sha256.Sum256([]byte("lax"))), tlsSkipVerify: "true"}},
		{"DOCKER_CONTEXT=default", "unix://" + dir + "/podman.sock", nil},
		{"DOCKER_CONTEXT=absent", "", nil},
		{"DOCKER_CONTEXT=lax DOCKER_HOST=tcp://a:1", "tcp://a:1", nil},
		{"DOCKER_HOST=tcp://a:1 DOCKER_TLS_VERIFY=1", "tcp://a:1", map[string]string{tlsDir: dir}},
		{"DOCKER_HOST=tcp://a:1 DOCKER_CERT_PATH=/certs", "tcp://a:1", map[string]string{tlsDir: "/certs"}},
		{"DOCKER_HOST=tcp://a:1 DOCKER_TLS=1", "tcp://a:1", map[string]string{tlsDir: dir}},
		{"DOCKER_HOST=tcp://a", "tcp://a:2375", nil},
		{"DOCKER_HOST=tcp://[::1]/path", "tcp://[::1]:2375/path", nil},
		{"DOCKER_HOST=:1", "tcp://localhost:1", nil},
		{"DOCKER_HOST=unix:///a DOCKER_TLS_VERIFY=1", "unix:///a", nil},
	} {
		for entry := range strings.FieldsSeq("DOCKER_HOST= DOCKER_CONTEXT= DOCKER_TLS= DOCKER_TLS_VERIFY= DOCKER_CERT_PATH= " + c.env) {
			name, value, _ := strings.Cut(entry, "=")
			t.Setenv(name, value)
		}
		t.Setenv("DOCKER_CONFIG", dir)
		got, extra, err := findEngine([]string{dir + "/docker.sock", dir + "/podman.sock"})
		if got != c.want || !maps.Equal(extra, c.extra) || (err != nil) != (c.want == "") {
			t.Errorf("with %q: got %q, %v, %v; want %q, %v", c.env, got, extra, err, c.want, c.extra)
		}
	}
}

func TestPreparedSettingsMeanTheSameToALaterProcess(t *testing.T) {
	dir := writeFiles(t, map[string]string{"real/a": ""})
	if err := os.Symlink("real", dir+"/link"); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir + "/link")
	t.Setenv("DOCKER_HOST", "unix:///first")
	got, err := New().Prepare(provider.Settings{Private: []string{"b/", "./a", "b"}})
	want := provider.Settings{Dir: dir + "/real", Engine: "unix:///first", Private: []string{"a", "b"}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v; want %+v", got, err, want)
	}
	t.Chdir(dir)
	t.Setenv("DOCKER_HOST", "unix:///second")
	if err := os.RemoveAll(want.Dir); err != nil {
		t.Fatal(err)
	}
	if got, err = New().Prepare(got); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("later, got %+v, %v", got, err)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	t.Setenv("DOCKER_HOST", "unix:///unused")
	for _, s := range []provider.Settings{
		{Host: "a"},
		{Unconfined: true},
		{Platform: "windows"},
		{Image: "a/../b"},
		{Image: "a?b"},
		{Private: []string{"/a"}},
		{Private: []string{"../a"}},
		{Private: []string{"a/.."}},
		{Private: []string{"a/b", "a"}},
		{Engine: "a.sock"},
		{Engine: "unix://relative"},
		{Engine: "ssh://-oa"},
		{Engine: "ssh://me:dummy-secret@a"},
		{Engine: "tcp://a:1", Extra: map[string]string{"a": "b"}},
		{Engine: "unix:///a", Extra: map[string]string{tlsDir: "/a"}},
	} {
		_, err := New().Prepare(s)
		if _, coded := errors.AsType[provider.Code](err); !coded || strings.Contains(err.Error(), "dummy-secret") {
			t.Errorf("%+v gave %v", s, err)
		}
	}
}
