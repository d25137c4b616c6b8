package doctor

import (
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/internal/fspath"
	"github.com/berth-sh/berth/internal/sandbox"
)

// Cure is a way to get more from this host.
type Cure struct {
	Advice string `json:"advice"`
	// Command carries the advice out, if one can.
	Command string `json:"command,omitempty"`
}

// host is what explains a failure. It never decides what berth tries.
type host struct {
	os, kernel, executable string
	// sysctl returns a kernel setting, or "" if there is none.
	sysctl      func(name string) string
	inContainer bool
}

func readHost() host {
	var name unix.Utsname
	_ = unix.Uname(&name)
	executable, _ := os.Executable()
	return host{
		os:         runtime.GOOS,
		kernel:     unix.ByteSliceToString(name.Release[:]),
		executable: executable,
		sysctl: func(name string) string {
			value, _ := fspath.ReadFile("/proc/sys/"+strings.ReplaceAll(name, ".", "/"), 1<<10)
			return strings.TrimSpace(string(value))
		},
		inContainer: fspath.Exists("/.dockerenv") || fspath.Exists("/run/.containerenv") || os.Getenv("KUBERNETES_SERVICE_HOST") != "",
	}
}

func (h host) cures(d Diagnosis) []Cure {
	cures := []Cure{}
	if h.os != "linux" {
		return cures
	}
	if d.Tier != sandbox.Namespaces {
		cures = append(cures, h.namespacesCure(d.Problem))
	}
	if d.Landlock == 0 {
		cures = append(cures, Cure{Advice: `Use Linux 5.19 or later, with "landlock" in the lsm= list on the kernel's command line.`})
	}
	if scope := h.sysctl("kernel.yama.ptrace_scope"); scope == "3" || scope == "2" && d.Tier == sandbox.Landlock {
		cures = append(cures, Cure{Advice: "Yama forbids a parent to read its children's memory, so the calls that berth must check " +
			"(connect, and without namespaces chmod and its like) fail in the sandbox. Set kernel.yama.ptrace_scope to 1."})
	}
	if d.Tier == sandbox.Namespaces && !d.Overlays {
		cures = append(cures, Cure{Advice: "To let tools use the host's caches in place, set BERTH_HOME to a directory on ext4, XFS or btrfs."})
	}
	if d.Enforcement != None && (d.Memory != sandbox.Cgroup || d.Pids != sandbox.Cgroup) {
		cures = append(cures, Cure{
			Advice:  "To hold --memory and --pids for the sandbox as a whole, run berth in a cgroup that is delegated to you.",
			Command: "systemd-run --user --scope berth run --memory 2G -- make",
		})
	}
	return cures
}

func (h host) namespacesCure(problem string) Cure {
	switch {
	case strings.Contains(problem, "limit on namespaces") && (h.inContainer || h.sysctl("user.max_user_namespaces") != "0"):
		return Cure{Advice: "No more user namespaces are allowed here. Run berth outside the sandbox that limits them, " +
			"as `bwrap --disable-userns` does, or raise user.max_user_namespaces on the host."}
	case h.inContainer:
		return Cure{Advice: "berth is in a container, which is itself a boundary. That, or a sandbox inside it, forbids user namespaces. If it is Docker, " +
			"add --security-opt seccomp=unconfined --security-opt systempaths=unconfined, which weakens the container."}
	case h.sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1":
		return Cure{
			Advice: "AppArmor lets only listed programs use user namespaces. This profile lists berth. " +
				"It covers whatever is at that path, so prefer one that only root can write.",
			Command: "sudo tee /etc/apparmor.d/berth >/dev/null <<'PROFILE' && sudo apparmor_parser -r /etc/apparmor.d/berth\n" +
				appArmorProfile(h.executable) + "PROFILE",
		}
	case h.sysctl("kernel.unprivileged_userns_clone") == "0":
		return Cure{Advice: "User namespaces are switched off for ordinary users.", Command: "sudo sysctl -w kernel.unprivileged_userns_clone=1"}
	case h.sysctl("user.max_user_namespaces") == "0":
		return Cure{Advice: "User namespaces are switched off.", Command: "sudo sysctl -w user.max_user_namespaces=16384"}
	}
	return Cure{Advice: "Run berth outside the sandbox, container or security profile that keeps it from making user namespaces " +
		"and mounting in them. It needs Linux 5.12 or later."}
}

func appArmorProfile(executable string) string {
	var path strings.Builder
	for _, r := range executable {
		switch {
		case r < ' ':
			path.WriteByte('?')
		case strings.ContainsRune(`"\*?[]{}^@`, r):
			path.WriteString(`\` + string(r))
		default:
			path.WriteRune(r)
		}
	}
	return `abi <abi/4.0>,
include <tunables/global>

profile berth "` + path.String() + `" flags=(unconfined) {
  userns,
}
`
}
