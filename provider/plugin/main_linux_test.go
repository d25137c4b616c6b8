package plugin_test

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/local"
	"github.com/berth-sh/berth/internal/testhost"
	"github.com/berth-sh/berth/provider"
	"github.com/berth-sh/berth/provider/plugin"
)

// The test binary is also the plugin "boxes": berth's local provider behind Serve, and a tap in front of that.
func TestMain(m *testing.M) {
	dir := os.Getenv(testhost.PluginVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	var q quirks
	data, _ := os.ReadFile(dir + "/quirks.json")
	_ = json.Unmarshal(data, &q)
	if os.Args[1] == "serve" && os.Getenv("TAPPED") == "" {
		tap(dir, q)
	}
	_ = os.Setenv("BERTH_HOME", dir+"/machines")
	plugin.Serve(boxes{quirks: q}, plugin.Options{
		Name: "boxes", Settings: map[string]plugin.Setting{"flavour": {}, "token": {Secret: true}},
	})
}

// quirks are how the plugin differs from a sound one.
type quirks struct {
	ID         string
	Undeclared string
	// Unlisted is a verb that initialize leaves out, and Fatal one that crashes the worker.
	Unlisted, Fatal string
	Unresolvable    bool
}

type boxes struct {
	local.Provider
	quirks
}

func (b boxes) Describe() provider.Description {
	d := b.Provider.Describe()
	d.ID = cmp.Or(b.ID, "test/boxes")
	delete(d.Declared, b.Undeclared)
	return d
}

func (b boxes) Prepare(s provider.Settings) (provider.Settings, error) {
	fmt.Println("a stray line on stdout")
	if b.Unresolvable {
		return s, errors.New("that flavour is no longer sold")
	}
	extra := s.Extra
	s.Extra, s.Unconfined = nil, false
	s, err := b.Provider.Prepare(s)
	s.Extra = extra
	return s, err
}

func (b boxes) Create(ctx context.Context, spec provider.Spec) (provider.Created, error) {
	spec.Notify(fmt.Sprintf("made with a token of %d bytes", len(spec.Settings.Extra["token"])))
	spec.Settings.Unconfined = false
	return b.Provider.Create(ctx, spec)
}

// Execute is for machines that are made without a channel.
func (boxes) Execute(ctx context.Context, ref provider.Ref, c provider.Command) (int, error) {
	cmd := exec.CommandContext(ctx, c.Argv[0], c.Argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = cmp.Or(c.Dir, ref.Settings.Dir), append(os.Environ(), c.Env...), c.Stdout, c.Stderr
	if c.Stdin != nil {
		stdin, _ := cmd.StdinPipe()
		go func() {
			_, _ = io.Copy(stdin, c.Stdin)
			_ = stdin.Close()
		}()
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

// tap writes down each method before the worker gets it.
func tap(dir string, q quirks) {
	worker := exec.Command(os.Args[0], "serve")
	worker.Env, worker.Stderr = append(os.Environ(), "TAPPED=1"), os.Stderr
	in, _ := worker.StdinPipe()
	out, _ := worker.StdoutPipe()
	calls, err := os.OpenFile(dir+"/calls", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if errors.Join(err, worker.Start(), os.WriteFile(dir+"/pid", fmt.Append(nil, worker.Process.Pid), 0o600)) != nil {
		syscall.Exit(9)
	}
	go func() {
		defer in.Close() //nolint:errcheck // a pipe
		for lines := bufio.NewReader(os.Stdin); ; {
			line, err := lines.ReadString('\n')
			_, method, _ := strings.Cut(line, `"method":"`)
			if method, _, _ = strings.Cut(method, `"`); err != nil {
				return
			} else if fmt.Fprintln(calls, method); method == q.Fatal {
				_ = worker.Process.Kill()
			}
			_, _ = io.WriteString(in, line)
		}
	}()
	answers := bufio.NewReader(out)
	greeted, _ := answers.ReadString('\n')
	fmt.Print(strings.Replace(greeted, `"`+q.Unlisted+`",`, "", 1))
	_, _ = io.Copy(os.Stdout, answers)
	_ = worker.Wait()
	syscall.Exit(worker.ProcessState.ExitCode() & 0xff)
}

// shop is a user who has the plugin.
type shop struct {
	*testing.T
	ctx     context.Context
	dir     string
	env     berth.Environment
	notices chan string
}

func newShop(t *testing.T) *shop {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	s := &shop{T: t, ctx: ctx, dir: testhost.Dir(t), notices: make(chan string, 100)}
	s.env = berth.Environment{Provider: "boxes", Settings: provider.Settings{Dir: s.dir + "/project"}}
	s.ok(errors.Join(os.MkdirAll(s.dir+"/home/berth", 0o755), os.Mkdir(s.dir+"/project", 0o755), testhost.InstallAsPlugin(s.dir+"/bin", "boxes")))
	t.Setenv("HOME", s.dir+"/home")
	t.Setenv("BERTH_HOME", s.dir+"/home/berth")
	t.Setenv("PATH", s.dir+"/bin:"+os.Getenv("PATH"))
	t.Chdir(s.dir + "/project")
	t.Cleanup(func() {
		f := s.fleet(quirks{})
		left, _ := f.List(ctx)
		for _, m := range left {
			s.ok(f.Discard(ctx, m.Name))
		}
		s.ok(f.Close())
		if log, _ := os.ReadFile(s.dir + "/home/berth/plugins/boxes.log"); strings.Contains(string(log), "DATA RACE") {
			t.Errorf("in the worker:\n%s", log)
		}
	})
	return s
}

// fleet is a new program, which finds the plugin with these quirks.
func (s *shop) fleet(q quirks) *berth.Fleet { return s.fleetWith(q, nil) }

func (s *shop) fleetWith(q quirks, own map[string]provider.Provider) *berth.Fleet {
	data, _ := json.Marshal(q)
	s.ok(os.WriteFile(s.dir+"/bin/quirks.json", data, 0o600))
	f := berth.NewFleet(berth.FleetOptions{Providers: own, Notify: func(line string) {
		if len(s.notices) < cap(s.notices) {
			s.notices <- line
		}
	}})
	s.Cleanup(func() { s.ok(f.Close()) })
	return f
}

// connected closes a machine with the test.
func (s *shop) connected(m *berth.Machine, err error) *berth.Machine {
	s.Helper()
	s.ok(err)
	s.Cleanup(func() { _ = m.Close() })
	return m
}

// calls returns the methods that workers have had.
func (s *shop) calls() []string {
	data, _ := os.ReadFile(s.dir + "/bin/calls")
	return strings.Fields(string(data))
}

func (s *shop) count(method string) int {
	return len(slices.DeleteFunc(s.calls(), func(called string) bool { return called != method }))
}

func (s *shop) info(f *berth.Fleet) berth.MachineInfo {
	s.Helper()
	machines, err := f.List(s.ctx)
	s.ok(err)
	same(s, "the number of machines", len(machines), 1)
	return machines[0]
}

func (s *shop) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *shop) fails(err, kind error, words string) {
	s.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), words) {
		s.Fatalf("got the error %v, want %v with %q", err, kind, words)
	}
}

func same[V comparable](s *shop, what string, got, want V) {
	s.Helper()
	if got != want {
		s.Fatalf("%s: got %.300s, want %.300s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}
