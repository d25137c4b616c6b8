package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/testhost"
)

var realScenarios = scenarioNames()

func TestMain(m *testing.M) {
	scenarios = append(scenarios, scenario{name: "planted", run: planted})
	playRole()
	os.Exit(m.Run())
}

func needNamespaces(t *testing.T) {
	t.Helper()
	if out, err := exec.Command("unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "true").CombinedOutput(); err != nil {
		testhost.Missing(t, "user namespaces: %v: %s", err, out)
	}
}

func TestTheShortForm(t *testing.T) {
	needNamespaces(t)
	for tier, chosen := range map[string][]string{namespaces: realScenarios, landlock: {"commands", "kills"}} {
		t.Run(tier, func(t *testing.T) {
			t.Parallel()
			var out strings.Builder
			err := run(t.Context(), options{scenarios: chosen, tiers: []string{tier}, seed: 1, scale: 0.002}, &out)
			if t.Log(&out); err != nil {
				t.Fatal(err)
			}
		})
	}
}

// planted loses and leaves one of each thing that the checks look for.
func planted(w *world) error {
	w.settling = 0
	var l ledger
	l.acknowledge(w.Dir+"/missing", nil)
	l.acknowledge(w.Dir+"/changed", []byte("acknowledged"))
	if err := writeFile(w.Dir+"/changed", []byte("other")); err != nil {
		return err
	}
	w.check("the ledger", l.verifyOnHost())

	var memory float64
	m := &monitor{steps: samples, gauges: []*gauge{{name: "a leak", slack: 6, read: func() float64 { memory++; return memory }}}}
	for i := range samples {
		m.at(i)
	}
	w.checkFlat(m)

	before := takeCensus()
	dir, err := w.project("planted")
	err = errors.Join(err, step(func(ctx context.Context) error { return cli{dir: dir}.run(ctx, w.upArgs("forgotten", "local", dir)...) }))
	w.checkAtRest(before)

	go func() { select {} }()
	_, socketErr := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	return errors.Join(err, socketErr, writeFile("/tmp/litter", nil))
}

func TestPlantedLossesAndLeaksAreFound(t *testing.T) {
	needNamespaces(t)
	var out strings.Builder
	if err := run(t.Context(), options{scenarios: []string{"planted"}, tiers: []string{namespaces}, scale: 1}, &out); err == nil {
		t.Error("the run has succeeded")
	}
	for _, want := range []string{
		"/missing: open", "/changed: its 5 bytes are not what was written", "a leak: it has grown",
		"processes: berth-init: 1, from 0", "mounts of berth-init", "descriptors of berth-init",
		"descriptors of the driver: socket: 1, from 0", "planted: 1, from 0",
		"machine forgotten, running", "process berth-init", "file machines/", "temporary file litter",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
}

func TestAnInterruptedRunLeavesNothing(t *testing.T) {
	needNamespaces(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	p := plan{Scenario: "planted", Tier: namespaces, Bin: testhost.Dir(t) + "/bin", Dir: testhost.Dir(t) + "/world"}
	if err := install(p.Bin); err != nil {
		t.Fatal(err)
	}
	var guest string
	err := isolate(ctx, p, func(f finding) {
		if f.Name == "processes at rest" {
			guest = f.Text
			interrupt()
		}
	})
	if _, statErr := os.Stat(p.Dir); guest == "" || !errors.Is(statErr, os.ErrNotExist) {
		t.Errorf("the machine had the processes %q, and its directory gives %v: %v", guest, statErr, err)
	}
	for _, left := range processes() {
		if strings.Contains(left.args, p.Dir) {
			t.Errorf("left: %s", left.args)
		}
	}
}
