package plugin_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/lease"
	"github.com/berth-sh/berth/internal/local"
	"github.com/berth-sh/berth/provider"
	"github.com/berth-sh/berth/provider/providertest"
)

func TestAProviderConformsAsAPlugin(t *testing.T) {
	s := newShop(t)
	providertest.TestProvider(t, berth.FleetOptions{}, s.env)
	for _, verb := range []string{"acquire", "resume", "stop", "release", "destroy", "inspect", "duplexWrite", "ack"} {
		same(s, "the worker has had "+verb, s.count(verb) > 0, true)
	}
}

func TestAChannelThroughAPlugin(t *testing.T) {
	s := newShop(t)
	m := s.connected(s.fleet(quirks{}).Up(s.ctx, "dev", s.env))
	ch, err := m.OpenChannel(s.ctx, "printf", "[%s]", "a b", "$HOME; *", "")
	s.ok(err)
	got, err := io.ReadAll(ch)
	s.ok(errors.Join(err, ch.Wait(), ch.Close()))
	same(s, "the arguments", string(got), "[a b][$HOME; *][]")

	ch, err = m.OpenChannel(s.ctx, "sleep", "300")
	s.ok(err)
	s.ok(ch.Stop(s.ctx))
	exit, _ := errors.AsType[*berth.ExitError](ch.Wait())
	same(s, "it was killed", exit != nil && exit.Code == 137, true)
	s.ok(ch.Close())
}

func TestARefusedChannelNeverReachesTheWorker(t *testing.T) {
	plain := func(q quirks) func(*shop) *berth.Machine {
		return func(s *shop) *berth.Machine {
			s.env.Settings.Unconfined = true
			return s.connected(s.fleet(q).Up(s.ctx, "dev", s.env))
		}
	}
	for name, open := range map[string]func(*shop) *berth.Machine{
		"granted, as the control": func(s *shop) *berth.Machine { return s.connected(s.fleet(quirks{}).Up(s.ctx, "dev", s.env)) },
		"served but not declared": plain(quirks{Undeclared: "duplexCommandStream"}),
		"declared but not served": plain(quirks{Unlisted: "duplexOpen"}),
		"narrowed away": func(s *shop) *berth.Machine {
			l, err := s.fleet(quirks{}).Acquire(s.ctx, s.env, berth.Claim{NoDuplex: true, Policy: berth.ReuseByEnvironment})
			s.ok(err)
			same(s, "the capabilities", l.Machine.Capabilities(), provider.Capabilities{
				ReusableLeases: true, NativeSyncIn: true, NativeSyncOut: true, PersistentProcessSessions: true,
				IndependentControlCommands: true, IncrementalSessionOutput: true, ConcurrentSyncOperations: true,
			})
			return s.connected(l.Machine, nil)
		},
		"settings that no longer resolve": func(s *shop) *berth.Machine {
			s.ok(s.connected(s.fleet(quirks{}).Up(s.ctx, "dev", s.env)).Close())
			return s.connected(s.fleet(quirks{Unresolvable: true}).Attach(s.ctx, "dev"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			m := open(s)
			data := bytes.Repeat([]byte("0123456789"), 300_000)
			cat := m.Command(s.ctx, "cat")
			cat.Stdin = bytes.NewReader(data)
			out, err := cat.Output()
			s.ok(err)
			same(s, "a command works", bytes.Equal(out, data), true)

			// Housekeeping goes on beside this, so one quiet attempt is the proof.
			quiet := false
			for range 20 {
				before := len(s.calls())
				ch, err := m.OpenChannel(s.ctx, "true")
				if quiet = quiet || len(s.calls()) == before; err == nil {
					s.ok(ch.Close())
				}
				same(s, "the refusal", err == berth.ErrNotGranted, !strings.HasPrefix(name, "granted")) //nolint:errorlint // it is a fixed error
			}
			same(s, "the worker heard nothing", quiet, !strings.HasPrefix(name, "granted"))
			same(s, "a channel to the machine was opened", s.count("duplexOpen") > 0, !strings.Contains(name, "but not"))
		})
	}
}

func TestALeaseIsPinnedToItsPlugin(t *testing.T) {
	own := map[string]provider.Provider{"boxes": local.Provider{}}
	for name, makers := range map[string][2]func(*shop) *berth.Fleet{
		"another plugin has its name": {
			func(s *shop) *berth.Fleet { return s.fleet(quirks{}) },
			func(s *shop) *berth.Fleet { return s.fleet(quirks{ID: "rival/boxes"}) },
		},
		"it names a plugin, and none made it": {
			func(s *shop) *berth.Fleet { return s.fleetWith(quirks{}, own) },
			func(s *shop) *berth.Fleet { return s.fleet(quirks{ID: local.Provider{}.Describe().ID}) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			maker := makers[0](s)
			l, err := maker.Acquire(s.ctx, s.env, berth.Claim{Detached: true})
			s.ok(err)
			s.ok(errors.Join(l.Machine.Close(), maker.Close()))

			before, other := len(s.calls()), makers[1](s)
			info := s.info(other)
			same(s, "its state", info.State, "unreachable")
			same(s, "its capabilities", info.Capabilities, provider.Capabilities{})
			_, err = other.Attach(s.ctx, l.MachineID)
			s.fails(err, provider.InvalidProvider, "which this program does not have")
			s.fails(other.Remove(s.ctx, l.MachineID), provider.InvalidProvider, "")
			s.ok(other.Close())
			same(s, "what the other plugin has heard", fmt.Sprint(s.calls()[before:]), "[]")

			done, err := makers[0](s).Collect(s.ctx)
			s.ok(err)
			same(s, "its own provider removes it", len(done), 1)
		})
	}
}

func TestACrashFailsCommandsAndTheMachineLivesOn(t *testing.T) {
	s := newShop(t)
	m := s.connected(s.fleet(quirks{}).Up(s.ctx, "dev", s.env))
	cmd := m.Command(s.ctx, "sh", "-c", "echo kept >/tmp/note; echo started; sleep 300")
	out, err := cmd.StdoutPipe()
	s.ok(errors.Join(err, cmd.Start()))
	_, err = bufio.NewReader(out).ReadString('\n')
	s.ok(err)
	ch, err := m.OpenChannel(s.ctx, "sleep", "300")
	s.ok(err)

	text, err := os.ReadFile(s.dir + "/bin/pid")
	pid, _ := strconv.Atoi(string(text))
	same(s, "the worker is known", err == nil && pid > 1, true)
	s.ok(syscall.Kill(pid, syscall.SIGKILL))
	s.fails(cmd.Wait(), berth.ErrLost, "the plugin boxes has ended")
	s.fails(ch.Wait(), berth.ErrLost, "")
	_ = ch.Close()

	note, err := m.ReadFile(s.ctx, "/tmp/note")
	s.ok(err)
	same(s, "the file, through the next worker", string(note), "kept\n")
	same(s, "the handshakes", s.count("initialize"), 2)
}

func TestCleanupWaitsForAWorkerThatCanDoIt(t *testing.T) {
	for name, c := range map[string]struct {
		quirks
		attempts int
	}{"it crashes": {quirks{Fatal: "destroy"}, 0}, "it lacks the verb": {quirks{Unlisted: "destroy"}, 1}} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.ok(s.connected(s.fleet(quirks{}).Up(s.ctx, "dev", s.env)).Close())
			f := s.fleet(c.quirks)
			s.fails(f.Remove(s.ctx, "dev"), provider.CleanupFailed, "`berth gc` will try again")
			same(s, "its state", s.info(f).State, "pending_cleanup")
			leases, err := lease.Open(s.ctx, lease.Options{Dir: s.dir + "/home/berth/leases"})
			s.ok(err)
			r, err := leases.Get(lease.ByName("dev"))
			s.ok(errors.Join(err, leases.Close()))
			same(s, "the attempts that count", r.Cleanup.Attempts, c.attempts)

			done, err := s.fleet(quirks{}).Collect(s.ctx)
			s.ok(err)
			same(s, "a sound worker removes it", len(done), 1)
		})
	}
}

func TestASecretIsNeverRecordedAndEndsReuse(t *testing.T) {
	s := newShop(t)
	s.env.Reusable = true
	origin := func(run, token string) string {
		config := fmt.Sprintf("[providers.boxes]\nflavour = 'mint'\ntoken = %q\n", token)
		s.ok(os.WriteFile(s.dir+"/home/berth/config.toml", []byte(config), 0o600))
		f := s.fleet(quirks{})
		l, err := f.Acquire(s.ctx, s.env, berth.Claim{Run: run, Agent: "a", Task: "t", Policy: berth.ReuseByEnvironment})
		s.ok(err)
		same(s, "the settings", fmt.Sprint(s.info(f).Settings.Extra), "map[flavour:mint]")
		s.ok(errors.Join(l.Release(s.ctx), f.Close()))
		return l.Origin
	}
	same(s, "the first run", origin("1", "dummy-token-one"), "created")
	same(s, "the plugin says", <-s.notices, "made with a token of 15 bytes")
	same(s, "the same secret", origin("2", "dummy-token-one"), "resumed")
	same(s, "a new secret", origin("3", "dummy-token-two"), "replacement")

	found, _ := exec.Command("grep", "-rl", "dummy-token", s.dir+"/home").Output()
	same(s, "the files that have it", filepath.Base(strings.TrimSpace(string(found)))+fmt.Sprint(bytes.Count(found, []byte("\n"))), "config.toml1")
}
