package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berth-sh/berth"
	"github.com/berth-sh/berth/internal/testhost"
)

// hosts has a lasting machine of each provider, over one project, and their peers.
type hosts struct {
	*world
	project  string
	machines map[string]*berth.Machine
	// docker and ssh are the peers' commands, up to what they are to run.
	docker, ssh []string
	engine      *testhost.Docker
}

// startHosts needs root. The world closes all that it starts.
func (w *world) startHosts() (h *hosts, err error) {
	h = &hosts{world: w, machines: map[string]*berth.Machine{}}
	if h.project, err = w.repository("small", 100); err != nil {
		return nil, err
	}
	if h.engine, err = testhost.StartDocker(); err != nil {
		return nil, err
	}
	w.later(h.engine.Close)
	sshd, err := testhost.StartSSHD()
	if err != nil {
		return nil, err
	}
	w.later(sshd.Close)
	if err := w.furnishHome(sshd.Home); err != nil {
		return nil, err
	}
	w.env = append(slices.Clip(w.env), "DOCKER_HOST="+h.engine.Host)
	h.docker = []string{"docker", "exec", "-i", "peer"}
	h.ssh = []string{"ssh", "-F", sshd.Config, "-S", w.dir + "/master", sshd.Host}
	if err := errors.Join(
		w.run(h.project, "docker", "run", "-d", "--name", "peer", "--network", "none", testhost.BaseImage, "sleep", "infinity"),
		h.startMaster(),
	); err != nil {
		return nil, err
	}
	return h, h.attach(map[string][]string{
		"here":   nil,
		"docker": {"--image", testhost.BaseImage},
		"ssh":    {"--host", sshd.Host, "--ssh-config", sshd.Config, "--dir", h.project},
	})
}

func (h *hosts) startMaster() error {
	// It ends with the server. Its output is no pipe, which it would keep open.
	master := exec.Command("ssh", append([]string{"-fNM"}, h.ssh[1:]...)...)
	master.Env = h.env
	return master.Run()
}

// fleet returns the one that the world's commands use.
func (w *world) fleet(options berth.FleetOptions) (*berth.Fleet, error) {
	err := w.moveIn()
	fleet := berth.NewFleet(options)
	w.later(fleet.Close)
	return fleet, err
}

func (h *hosts) attach(flags map[string][]string) error {
	fleet, err := h.fleet(berth.FleetOptions{})
	if err != nil {
		return err
	}
	for name, flags := range flags {
		if err := h.run(h.project, append([]string{h.berth, "up", name}, flags...)...); err != nil {
			return err
		}
		h.later(func() error { return fleet.Remove(context.Background(), name) })
		m, err := fleet.Attach(context.Background(), name)
		if err != nil {
			return err
		}
		h.machines[name] = m
		h.later(m.Close)
	}
	return nil
}

func (h *hosts) throughSDK(title, machine string) entry {
	return timed(title, func() error { return h.machines[machine].Command(context.Background(), "true").Run() })
}

func machines(w *world) ([]race, error) {
	h, err := w.startHosts()
	if err != nil {
		return nil, err
	}
	dockerExec := w.command("docker exec", h.project, "docker", "exec", "peer", "true")
	fresh := entry{"berth up, and exec", func() (float64, error) {
		took, err := timed("", func() error {
			return errors.Join(w.run(h.project, w.berth, "up", "fresh"), w.run(h.project, w.berth, "exec", "fresh", "--", "true"))
		}).measure()
		return took, errors.Join(err, w.run(h.project, w.berth, "rm", "fresh"))
	}}
	return []race{{
		title:  "true in a lasting machine",
		rounds: 100,
		entries: []entry{
			h.throughSDK("SDK, local", "here"), h.throughSDK("SDK, Docker", "docker"), h.throughSDK("SDK, SSH", "ssh"),
			w.command("berth exec, local", h.project, w.berth, "exec", "here", "--", "true"),
			dockerExec, w.command("ssh with a master", h.project, append(slices.Clone(h.ssh), "true")...),
			w.command("unconfined", h.project, "true"),
		},
		ratios: []ratio{
			{of: "docker exec", to: "SDK, Docker", atLeast: 20},
			{of: "docker exec", to: "berth exec, local", atLeast: 10},
			{of: "ssh with a master", to: "SDK, SSH", atLeast: 5},
		},
	}, {
		title:   "true in a new machine",
		rounds:  30,
		entries: []entry{fresh, w.command("docker run --rm", h.project, "docker", "run", "--rm", testhost.BaseImage, "true")},
		ratios:  []ratio{{of: "docker run --rm", to: fresh.name, atLeast: 10}},
	}, {
		title: "private memory of an idle local machine, after twenty commands", rounds: 3, unit: "MiB", atMost: 10,
		entries: []entry{{"berth", h.idleMemory}},
	}}, nil
}

// idleMemory uses a berth of its own, so that no other process shares its pages.
func (h *hosts) idleMemory() (_ float64, err error) {
	own := h.dir + "/alone"
	if err := h.run(h.project, "sh", "-c", `cp "$0" "$1" && sync "$1" && "$1" up idle && for i in $(seq 20); do "$1" exec idle -- true; done`, h.berth, own); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, h.run(h.project, h.berth, "rm", "idle"), os.Remove(own)) }()
	time.Sleep(2 * time.Second)
	return privateMemory(own)
}

// privateMemory sums that of the processes that run program, in MiB.
func privateMemory(program string) (float64, error) {
	programs, _ := filepath.Glob("/proc/[0-9]*/exe")
	kib := 0
	for _, link := range programs {
		if target, _ := os.Readlink(link); target == program {
			rollup, _ := os.ReadFile(strings.TrimSuffix(link, "exe") + "smaps_rollup")
			kib += number(rollup, "Private_Clean") + number(rollup, "Private_Dirty")
		}
	}
	if kib == 0 {
		return 0, errors.New("the machine has no process")
	}
	return float64(kib) / 1024, nil
}

// syncs sends one tree to new directories, and to one that has it already.
func syncs(w *world) ([]race, error) {
	h, err := w.startHosts()
	if err != nil {
		return nil, err
	}
	tree, files := w.dir+"/tree", map[string]string{}
	for i := range 10_000 {
		files[fmt.Sprintf("%s/a%d/b%d/file%d.txt", tree, i/400, i/20%20, i)] = strings.Repeat("line of text\n", 20+i%300)
	}
	if err := w.write(files); err != nil {
		return nil, err
	}
	// Each copy goes to the same file system, where the machine's own /tmp is.
	remote := w.dir + "/copies"
	return []race{
		h.syncRace("on this host", "here", tree, remote, "sh", "-c"),
		h.syncRace("over SSH", "ssh", tree, remote, h.ssh...),
		h.syncRace("into Docker", "docker", tree, "/tmp", append(h.docker, "sh", "-c")...),
	}, nil
}

// syncRace pipes tar into a script that shell runs, which writes below dir.
func (h *hosts) syncRace(title, machine, tree, dir string, shell ...string) race {
	count := 0
	// Nothing is removed meanwhile, since ext4 is slow to reuse the inodes of fresh deletions.
	next := func(dir string) string {
		count++
		return dir + "/" + machine + strconv.Itoa(count)
	}
	settled := func(name string, work func() error) entry {
		return entry{name, func() (float64, error) {
			if err := h.run(h.dir, "sync", "-f", "."); err != nil {
				return 0, err
			}
			return timed(name, work).measure()
		}}
	}
	push := func(to string) error {
		_, err := h.machines[machine].Push(context.Background(), berth.Transfer{From: tree, To: to})
		return err
	}
	return race{
		title:  "10,000 files, 21 MiB, " + title,
		rounds: 11,
		entries: []entry{
			settled("berth", func() error { return push(next("/tmp")) }),
			settled("berth, unchanged", func() error { return push("/tmp/unchanged") }),
			settled("tar", func() error {
				script := fmt.Sprintf("mkdir -p %s && tar -C %[1]s -xf -", next(dir))
				return h.run(tree, slices.Concat([]string{"sh", "-c", `tar -cf - . | "$@"`, "sh"}, shell, []string{script})...)
			}),
		},
		ratios: []ratio{{of: "berth", to: "tar", atMost: 1}, {of: "tar", to: "berth, unchanged", atLeast: 5}},
	}
}
