package docker_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/docker"
	"github.com/berth-sh/berth/internal/mux"
	"github.com/berth-sh/berth/internal/testhost"
	"github.com/berth-sh/berth/provider"
)

func TestMain(m *testing.M) {
	home, err := testhost.Scratch()
	if err == nil {
		// No test may fall back on an engine of this machine.
		err = errors.Join(os.Setenv("HOME", home), os.Setenv("BERTH_HOME", home+"/berth"), os.Setenv("DOCKER_HOST", "unix://"+home+"/none"))
		for name := range strings.FieldsSeq("DOCKER_CONFIG DOCKER_CONTEXT DOCKER_CERT_PATH DOCKER_TLS DOCKER_TLS_VERIFY XDG_CONFIG_HOME BERTH_BASE_IMAGE") {
			err = errors.Join(err, os.Unsetenv(name))
		}
	}
	code := 0
	if err == nil {
		code = m.Run()
	}
	if err := errors.Join(err, testhost.CloseAll(), os.RemoveAll(home)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// rig is one machine, of an installation of its own, over a new project.
type rig struct {
	*testing.T
	ctx    context.Context
	engine *testhost.Docker
	p      provider.Provider
	spec   provider.Spec
	dir    string
}

// newRig needs no engine: Settings.Engine is for the caller to set.
func newRig(t *testing.T) *rig {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	t.Cleanup(cancel)
	r := &rig{T: t, ctx: ctx, p: docker.New(), dir: filepath.Join(testhost.Dir(t), "project")}
	r.spec.Ref = provider.Ref{Installation: strings.ToLower(rand.Text()), ID: strings.ToLower(rand.Text()), Name: "box"}
	r.spec.Settings = provider.Settings{Dir: r.dir, Image: testhost.BaseImage}
	r.spec.Guest = func(string) (string, error) { return testhost.BuildGuest() }
	r.spec.Notify = func(line string) { t.Log(line) }
	r.spec.Progress = r.spec.Notify
	r.write("README", "hello\n")
	return r
}

func on(t *testing.T, engine func(testing.TB) *testhost.Docker) *rig {
	t.Parallel()
	e := engine(t)
	r := newRig(t)
	r.engine, r.spec.Settings.Engine = e, e.Host
	t.Cleanup(func() {
		ref := r.spec.Ref
		ref.Handle, ref.Settings.Engine, ref.Settings.Extra = "", e.Host, nil
		if err := r.p.Destroy(r.ctx, ref); err != nil && !errors.Is(err, provider.Gone) {
			t.Error(err)
		}
		r.wantNothingLeft()
	})
	return r
}

func onDocker(t *testing.T) *rig { return on(t, testhost.Engine) }

func onBoth(t *testing.T, test func(*rig)) {
	t.Parallel()
	t.Run("docker", func(t *testing.T) { test(on(t, testhost.Engine)) })
	t.Run("podman", func(t *testing.T) { test(on(t, testhost.Podman)) })
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) write(name, content string) {
	r.Helper()
	r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o755))
	r.must(os.WriteFile(r.path(name), []byte(content), 0o644))
}

func (r *rig) host(args ...string) {
	r.Helper()
	cmd := exec.CommandContext(r.ctx, args[0], args[1:]...)
	cmd.Dir = r.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		r.Fatalf("%q: %v: %s", args, err, out)
	}
}

func (r *rig) docker(args ...string) string {
	r.Helper()
	out, err := r.engine.Run(args...)
	r.must(err)
	return out
}

func (r *rig) tryCreate() (err error) {
	if r.spec.Settings, err = r.p.Prepare(r.spec.Settings); err != nil {
		return err
	}
	created, err := r.p.Create(r.ctx, r.spec)
	r.spec.Handle = created.Handle
	return err
}

func (r *rig) tryDial() (*berth.Machine, error) {
	stream, err := r.p.Dial(r.ctx, r.spec.Ref)
	if err != nil {
		return nil, err
	}
	session, err := mux.Connect(r.ctx, stream)
	if err != nil {
		return nil, err
	}
	r.Cleanup(func() { _ = session.Close() })
	calls, err := session.Open(r.ctx, mux.Request{Service: mux.Calls})
	if err != nil {
		return nil, err
	}
	m, err := berth.Connect(r.ctx, calls, berth.DialOptions{})
	if err == nil {
		r.Cleanup(func() { _ = m.Close() })
	}
	return m, err
}

// shell runs scripts in a machine.
type shell struct {
	*berth.Machine
	r *rig
}

func (r *rig) dial() shell {
	r.Helper()
	m, err := r.tryDial()
	r.must(err)
	return shell{m, r}
}

func (r *rig) up() shell {
	r.Helper()
	r.must(r.tryCreate())
	return r.dial()
}

func (r *rig) stop() {
	r.Helper()
	r.must(r.p.Stop(r.ctx, r.spec.Ref))
}

// want checks that a script succeeds and prints want.
func (s shell) want(script, want string) {
	s.r.Helper()
	out, err := s.Command(s.r.ctx, "sh", "-ec", script).CombinedOutput()
	if got := strings.TrimSpace(string(out)); err != nil || got != want {
		s.r.Errorf("%s: got %q, %v; want %q", script, got, err, want)
	}
}

// refuses checks that each script runs, and fails.
func (s shell) refuses(scripts ...string) {
	s.r.Helper()
	for _, script := range scripts {
		s.want("if ("+script+") >/dev/null 2>&1; then echo allowed; else echo refused; fi", "refused")
	}
}

// wantError checks for one line that holds text and, unless it is empty, has code.
func wantError(t testing.TB, err error, code provider.Code, text string) {
	t.Helper()
	if err == nil || code != "" && !errors.Is(err, code) || !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got %v; want one line with %q and the code %q", err, text, code)
	}
}

func (r *rig) wantNothingMade(code provider.Code, text string) {
	r.Helper()
	err := r.tryCreate()
	wantError(r, err, code, text)
	if e, ok := errors.AsType[*provider.Error](err); !ok || !e.NothingMade {
		r.Errorf("%v does not say that nothing was made", err)
	}
}

// labelled lists the installation's containers, volumes or images, as the docker command sees them.
func (r *rig) labelled(list ...string) []string {
	r.Helper()
	return strings.Fields(r.docker(append(list, "-q", "--filter", "label=sh.berth.installation="+r.spec.Installation)...))
}

func (r *rig) wantNothingLeft() {
	r.Helper()
	for _, list := range [][]string{{"ps", "-a"}, {"volume", "ls"}, {"images", "-a"}} {
		if left := r.labelled(list...); len(left) > 0 {
			r.Errorf("docker %s still lists %s", list, left)
		}
	}
}
