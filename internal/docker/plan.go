package docker

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"time"

	"github.com/moby/moby/api/types/container"

	"github.com/berth-sh/berth/internal/guestconfig"
	"github.com/berth-sh/berth/internal/project"
	"github.com/berth-sh/berth/policy"
	"github.com/berth-sh/berth/provider"
)

// guestDir is where the guest's volume is mounted.
const guestDir = "/.berth"

// The limits of a machine whose policy sets none.
const (
	defaultMemory = 4 << 30
	defaultPids   = 2048
	defaultCPUs   = 2
	sharedMemory  = 1 << 30
	cpuPeriod     = 100_000 // µs
)

// plan is all that a machine's container is made from, but its image. It is kept in
// a label, so it holds no variable's value.
type plan struct {
	Dir  string `json:"dir"`
	Root string `json:"root"`
	// OwnDir makes Dir a volume.
	OwnDir bool `json:"own_dir,omitempty"`
	// Deadline is by the caller's clock.
	Deadline time.Time          `json:"deadline,omitzero"`
	Policy   guestconfig.Policy `json:"policy"`
	// Share is what the container has, and First the mounts that the machine began with.
	Share   project.Share   `json:"share"`
	First   []project.Mount `json:"first"`
	Volumes []volume        `json:"volumes"`

	UID int `json:"uid"`
	GID int `json:"gid"`

	Online bool `json:"online,omitempty"`
	// A limit is zero if the engine cannot enforce it.
	Memory int64 `json:"memory,omitempty"`
	Pids   int64 `json:"pids,omitempty"`
	CPUs   int64 `json:"cpus,omitempty"`

	Podman  bool `json:"podman,omitempty"`
	SELinux bool `json:"selinux,omitempty"`

	// Owner has the machine's labels.
	Owner map[string]string `json:"owner"`
	// Generation counts the containers before this one.
	Generation int `json:"generation,omitempty"`
}

func planOf(c *container.InspectResponse) (*plan, error) {
	p := &plan{}
	if err := json.Unmarshal([]byte(c.Config.Labels[labelPlan]), p); err != nil {
		return nil, fmt.Errorf("the label %s of the machine's container cannot be read (%w); remove the machine and make it again", labelPlan, err)
	}
	return p, nil
}

func (p *plan) checkDeadline() error {
	return guestconfig.Config{Deadline: p.Deadline, OwnDir: p.OwnDir}.CheckDeadline()
}

// home is writable. An image may keep tools in root's.
func (p *plan) home() string {
	if p.UID == 0 {
		return "/root"
	}
	return "/home/berth"
}

// fit sets the user, the network and the limits, as far as the engine can hold them.
func (p *plan) fit(h host, rules policy.Policy, notify func(string)) error {
	if h.has("userns") && !h.has("rootless") {
		return fmt.Errorf("the engine remaps user IDs, so files in %s would not be yours; use one without userns-remap, or a rootless one", p.Root)
	}
	if h.has("rootless") {
		p.UID, p.GID = 0, 0 // the engine's root is the caller
	}
	p.Online, p.SELinux = rules.Network != policy.NoNetwork, h.has("selinux")
	for _, limit := range []struct {
		name          string
		field         *int64
		named, common int64
		enforced      bool
	}{
		{"memory", &p.Memory, rules.Memory, defaultMemory, h.MemoryLimit},
		{"processes", &p.Pids, int64(rules.Pids), defaultPids, h.PidsLimit},
		{"processor time", &p.CPUs, 0, int64(min(defaultCPUs, h.NCPU)), h.CPUCfsQuota},
	} {
		switch {
		case limit.enforced:
			*limit.field = cmp.Or(limit.named, limit.common)
		case limit.named != 0:
			return fmt.Errorf("the engine cannot limit %s; give it that cgroup controller, or drop the limit", limit.name)
		default:
			notify("the engine cannot limit the machine's " + limit.name)
		}
	}
	return nil
}

// container describes the machine's container, made from the image with the given ID.
func (p *plan) container(image string) container.CreateRequest {
	encoded, _ := json.Marshal(p) // it has only plain data
	labels := maps.Clone(p.Owner)
	labels[labelPlan], labels[labelImage] = string(encoded), image
	serve := provider.ServeArgs(guestDir)
	config := &container.Config{
		Image: image, Labels: labels, Hostname: "berth",
		Entrypoint: serve[:1], Cmd: serve[1:], WorkingDir: "/", StopSignal: "SIGTERM",
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		User:        fmt.Sprintf("%d:%d", p.UID, p.GID), Env: []string{"HOME=" + p.home()},
	}
	limits := &container.HostConfig{
		CapDrop: []string{"ALL"}, SecurityOpt: []string{"no-new-privileges"}, Init: new(true),
		NetworkMode: "none", IpcMode: container.IPCModePrivate, ShmSize: sharedMemory,
		RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyDisabled},
		LogConfig:     container.LogConfig{Type: "json-file", Config: map[string]string{"max-size": "1m"}},
		Resources:     container.Resources{Memory: p.Memory, MemorySwap: p.Memory},
	}
	if p.Online {
		limits.NetworkMode = "bridge" // the host's own namespace has its abstract sockets
	} else if limits.Sysctls = map[string]string{"net.ipv4.ip_unprivileged_port_start": "0"}; !p.Podman {
		// The guest answers there once hosts are allowed. Podman leaves the image's file alone.
		limits.DNS, limits.DNSSearch = []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1})}, []string{"."}
	}
	if p.Pids > 0 {
		limits.PidsLimit = &p.Pids
	}
	if p.CPUs > 0 {
		limits.CPUPeriod, limits.CPUQuota = cpuPeriod, p.CPUs*cpuPeriod
	}
	if p.SELinux {
		limits.SecurityOpt = append(limits.SecurityOpt, "label=disable") // the other way relabels the user's files
	}
	limits.Mounts, limits.Tmpfs = p.mounts()
	return container.CreateRequest{Config: config, HostConfig: limits}
}
