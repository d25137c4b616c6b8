package kube_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/testhost"
	"github.com/berth-sh/berth/provider"
)

const (
	crowdVariable = "BERTH_TEST_CROWD"
	crowd         = 5
)

// acquireCrowd is a program that has many machines at once, and says a line for each.
func acquireCrowd() {
	ctx, fleet := context.Background(), berth.NewFleet(berth.FleetOptions{Notify: func(string) {}})
	env := berth.Environment{Provider: "kubernetes", Settings: provider.Settings{Image: testhost.BusyboxImage}}
	var acquired, released sync.WaitGroup
	acquired.Add(crowd)
	errs := make([]error, crowd)
	for i := range crowd {
		released.Go(func() {
			l, err := fleet.Acquire(ctx, env, berth.Claim{Run: fmt.Sprint(i)})
			if err == nil {
				err = l.Machine.Command(ctx, "true").Run()
				fmt.Println(l.MachineID)
			}
			acquired.Done()
			if acquired.Wait(); l != nil {
				err = errors.Join(err, l.Release(ctx))
			}
			errs[i] = err
		})
	}
	released.Wait()
	if err := errors.Join(errors.Join(errs...), fleet.Close()); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	os.Exit(0)
}

func TestManyPodsLeaveNothing(t *testing.T) {
	m := newTeam(t)
	m.watchPlugin()
	self, err := os.Executable()
	m.ok(err)
	m.env = append(m.env, crowdVariable+"=1")
	out, err := m.command(self).CombinedOutput()
	same(m, "the outcome, with "+string(out), fmt.Sprint(err, len(strings.Fields(string(out)))), fmt.Sprint(nil, crowd))
	m.leavesNothing()

	killed := m.command(self)
	lines, err := killed.StdoutPipe()
	m.ok(errors.Join(err, killed.Start()))
	_, err = bufio.NewReader(lines).ReadString('\n')
	m.ok(errors.Join(err, killed.Process.Kill()))
	_ = killed.Wait()
	same(m, "the objects when it is killed", len(m.objects()), 3*crowd)
	same(m, "what gc removes", strings.Count(m.berth("gc"), "removed "), crowd)
	m.leavesNothing()
}

func TestTheClusterCleansUpWithNoBerth(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	m.repository()
	m.berth(up("work", "--checkout", "--ttl", "25s")...)
	m.sh("work", "echo unsaved >b.txt")
	m.berth(up("brief", "--set", "lifetime=20s")...)
	pod := m.pod("brief")
	m.kubectl("wait", "--for=delete", "job/"+pod, "pod/"+pod, "networkpolicy/"+pod, "--timeout=3m")

	// A checkout's pod stays for its grace, and its work is saved.
	same(m, "the objects that are left", len(m.objects()), 3)
	if m.info("work").State != "expired" {
		m.hold("work")()
	}
	m.has(m.berth("gc"), "removed work", "removed brief")
	out, err := m.command("git", "show", "berth/work:b.txt").Output()
	m.ok(err)
	same(m, "the saved work", string(out), "unsaved\n")
	m.leavesNothing()
}

func TestAnotherComputerCollectsOrphans(t *testing.T) {
	t.Parallel()
	m := newTeam(t)
	m.kubectl("create", "job", "berth-lookalike", "--image", testhost.BusyboxImage)
	lost := m.elsewhere("lost")
	lost.berth(up("alive")...)
	lost.berth(up("late")...)
	m.berth(up("mine")...)
	m.kubectl("annotate", "--overwrite", "pod", lost.pod("late"), "berth.sh/end=2020-01-01T00:00:00Z")

	// A machine with this computer's labels and no record, as after a restore of berth's state.
	m.ok(m.command("cp", "-a", m.dir+"/home/berth/leases", m.dir+"/backup").Run())
	m.berth(up("forgotten")...)
	m.ok(errors.Join(os.RemoveAll(m.dir+"/home/berth/leases"), os.Rename(m.dir+"/backup", m.dir+"/home/berth/leases")))

	out, said, _ := m.try("gc")
	m.has(out, "removed late: its time to live has ended", "removed forgotten: its record is gone")
	m.has(said, "may still be using alive")
	same(m, "the other's machine", lost.sh("alive", "echo works"), "works")

	installation := regexp.MustCompile("--discard (\\w+)`").FindStringSubmatch(said)[1]
	same(m, "a discard", m.berth("gc", "--provider", "kubernetes", "--discard", installation), "removed alive: it was discarded")
	m.berth("rm", "mine")
	same(m, "the objects that are left", fmt.Sprint(m.objects()), "[job.batch/berth-lookalike]")
}
